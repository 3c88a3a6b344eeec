#include "gpu_work.hpp"

#include <cstdio>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "fork.hpp"
#include "image_to_tensor_client/tensor_reader.hpp"

namespace image_to_tensor_client::cuda {
namespace {

constexpr int kNotCapturing = 0, kCapturing = 1;
constexpr unsigned kNoDestructorSync = 1, kMoveReference = 1;

// The handles 0, 1 and 2 stand for a default stream of whichever context is current.
bool is_default(CUstream_st* stream) { return reinterpret_cast<uintptr_t>(stream) <= 2; }

// The legacy stream waits for every thread's default stream, so it serves on whichever thread a tensor ends.
CUstream_st* for_any_thread(CUstream_st* stream) { return is_default(stream) ? nullptr : stream; }

struct Waiting {
  std::shared_ptr<const PrimaryContext> context;
  Share share;
};

struct WaitingList {
  std::mutex mutex;
  std::vector<Waiting> entries;
};

// It is never destroyed, because CUDA's threads may add to it while the process exits.
PerProcess<WaitingList>& waiting_list = *new PerProcess<WaitingList>();

void set_aside(Waiting waiting) {
  WaitingList& list = waiting_list.get();
  const std::lock_guard lock(list.mutex);
  list.entries.push_back(std::move(waiting));
}

bool is_in_other_context(const PrimaryContext& primary) {
  void* current = nullptr;
  int gpu = -1;
  if (call("cuCtxGetCurrent", &current) != kSuccess || !current || current == primary.handle()) return false;
  return call("cuCtxGetDevice", &gpu) == kSuccess && gpu == primary.gpu();
}

// A capture forbids the wait, and so does a stream's callback. Any other error means that the context is dead,
// and so is its work.
bool wait_until_idle(const PrimaryContext& context) {
  if (is_in_other_context(context)) call("cuCtxSynchronize");
  const InContext scope(context);
  const int status = scope.status == kSuccess ? call("cuCtxSynchronize") : scope.status;
  if (status < kCaptureUnsupported || status > kCaptureWrongThread) return status != kNotPermitted;
  std::fputs(
      "image_to_tensor_client: a shared tensor was released during the capture of a CUDA graph, which makes that "
      "capture fail. Release tensors before a capture begins or after it ends.\n",
      stderr);
  return false;
}

}  // namespace

void refuse_capture(CUstream_st* stream) {
  int capture = kNotCapturing;
  const int status = call("cuStreamIsCapturing", stream, &capture);
  if (status == kCaptureImplicit || (status == kSuccess && capture != kNotCapturing)) {
    throw BorrowError(
        "a CUDA graph is being captured, and its later launches would read other frames from this tensor's slot: "
        "capture the graph on a buffer of your own, and copy each tensor into that before the launch");
  }
}

void refuse_other_context(const PrimaryContext& context, CUstream_st* stream) {
  if (is_default(stream)) {
    if (!is_in_other_context(context)) return;
  } else {
    const InContext scope(context);
    void* owner = nullptr;
    require("cuStreamGetCtx", stream, &owner);
    if (owner == context.handle()) return;
  }
  throw BorrowError("the tensor is for the primary context of GPU " + std::to_string(context.gpu()) +
                    ", and this thread or stream uses another CUDA context: use cuDevicePrimaryCtxRetain in place of "
                    "cuCtxCreate (PyCUDA: pycuda.autoprimaryctx), or set the node's `shared_memory: host`");
}

void keep_until_idle(std::shared_ptr<const PrimaryContext> context, Share share) noexcept {
  if (context && !wait_until_idle(*context)) set_aside({std::move(context), std::move(share)});
}

void drop_idle_shares() noexcept {
  WaitingList& list = waiting_list.get();
  std::unique_lock lock(list.mutex);
  std::vector<Waiting> entries = std::exchange(list.entries, {});
  lock.unlock();
  for (Waiting& waiting : entries) keep_until_idle(std::move(waiting.context), std::move(waiting.share));
}

// Unlike a host function, a callback runs exactly once: after an error too, and never as part of a graph.
bool keep_behind(const PrimaryContext& context, CUstream_st* stream, Share share) noexcept {
  const InContext scope(context);
  const auto drop = +[](CUstream_st*, int, void* queued) { delete static_cast<Share*>(queued); };
  auto* queued = new Share(std::move(share));
  const int status = call("cuStreamAddCallback", for_any_thread(stream), drop, static_cast<void*>(queued), 0u);
  if (status != kSuccess) delete queued;
  return status == kSuccess;
}

bool keep_with_graph(std::shared_ptr<const PrimaryContext> context, CUstream_st* stream, Share share) noexcept {
  std::optional<InContext> scope;
  if (context) scope.emplace(*context);
  int capture = kNotCapturing;
  uint64_t capture_id = 0;
  void* graph = nullptr;
  const int status = call("cuStreamGetCaptureInfo_v2", stream, &capture, &capture_id, &graph, nullptr, nullptr);
  if (status != kSuccess || capture != kCapturing) return false;

  // CUDA calls this on a thread of its own, which may not use CUDA.
  const auto on_last_graph_gone = +[](void* kept) {
    const std::unique_ptr<Waiting> waiting(static_cast<Waiting*>(kept));
    set_aside(std::move(*waiting));
  };
  auto* kept = new Waiting{context, std::move(share)};
  void* object = nullptr;
  if (call("cuUserObjectCreate", &object, static_cast<void*>(kept), on_last_graph_gone, 1u, kNoDestructorSync)) {
    delete kept;
    return false;
  }
  if (call("cuGraphRetainUserObject", graph, object, 1u, kMoveReference) == kSuccess) return true;
  call("cuUserObjectRelease", object, 1u);
  return false;
}

void wait_for(CUstream_st* stream) noexcept { call("cuStreamSynchronize", for_any_thread(stream)); }

}  // namespace image_to_tensor_client::cuda
