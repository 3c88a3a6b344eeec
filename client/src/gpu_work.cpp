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

struct DeferredHold {
  std::shared_ptr<const PrimaryContext> context;
  Hold hold;
};

struct DeferredHolds {
  std::mutex mutex;
  std::vector<DeferredHold> entries;
};

// It is never destroyed, because CUDA's threads may add to it while the process exits.
PerProcess<DeferredHolds>& deferred_holds = *new PerProcess<DeferredHolds>();

void defer(DeferredHold deferred) {
  DeferredHolds& list = deferred_holds.get();
  const std::lock_guard lock(list.mutex);
  list.entries.push_back(std::move(deferred));
}

bool is_in_other_context(const PrimaryContext& primary) {
  void* current = nullptr;
  int gpu = -1;
  if (call("cuCtxGetCurrent", &current) != kSuccess || !current || current == primary.handle) return false;
  return call("cuCtxGetDevice", &gpu) == kSuccess && gpu == primary.gpu;
}

// Returns false if the wait is forbidden, as it is during a capture and in a stream's callback. Any other error means
// that the context is dead, and so is its work.
bool wait_until_idle(const PrimaryContext& context) {
  if (is_in_other_context(context)) call("cuCtxSynchronize");
  const ContextGuard guard(context);
  const int status = guard.status == kSuccess ? call("cuCtxSynchronize") : guard.status;
  const bool is_capturing = status >= kCaptureUnsupported && status <= kCaptureWrongThread;
  if (!is_capturing) return status != kNotPermitted;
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
    const ContextGuard guard(context);
    void* owner = nullptr;
    require("cuStreamGetCtx", stream, &owner);
    if (owner == context.handle) return;
  }
  throw BorrowError("the tensor is for the primary context of GPU " + std::to_string(context.gpu) +
                    ", and this thread or stream uses another CUDA context: use cuDevicePrimaryCtxRetain in place of "
                    "cuCtxCreate (PyCUDA: pycuda.autoprimaryctx), or set the node's `shared_memory: host`");
}

void keep_until_idle(std::shared_ptr<const PrimaryContext> context, Hold hold) noexcept {
  if (context && !wait_until_idle(*context)) defer({std::move(context), std::move(hold)});
}

void drop_deferred_holds() noexcept {
  DeferredHolds& list = deferred_holds.get();
  std::unique_lock lock(list.mutex);
  std::vector<DeferredHold> entries = std::exchange(list.entries, {});
  lock.unlock();
  for (DeferredHold& deferred : entries) keep_until_idle(std::move(deferred.context), std::move(deferred.hold));
}

// Unlike a host function, a callback runs exactly once: after an error too, and never as part of a graph.
bool keep_until_stream_is_done(const PrimaryContext& context, CUstream_st* stream, Hold hold) noexcept {
  const ContextGuard guard(context);
  const auto drop = +[](CUstream_st*, int, void* queued) { delete static_cast<Hold*>(queued); };
  auto* queued = new Hold(std::move(hold));
  const int status = call("cuStreamAddCallback", for_any_thread(stream), drop, static_cast<void*>(queued), 0u);
  if (status != kSuccess) delete queued;
  return status == kSuccess;
}

bool keep_with_graph(std::shared_ptr<const PrimaryContext> context, CUstream_st* stream, Hold hold) noexcept {
  std::optional<ContextGuard> guard;
  if (context) guard.emplace(*context);
  int capture = kNotCapturing;
  uint64_t capture_id = 0;
  void* graph = nullptr;
  const int status = call("cuStreamGetCaptureInfo_v2", stream, &capture, &capture_id, &graph, nullptr, nullptr);
  if (status != kSuccess || capture != kCapturing) return false;

  // CUDA calls this on a thread of its own, which may not use CUDA.
  const auto on_last_graph_gone = +[](void* kept) {
    const std::unique_ptr<DeferredHold> deferred(static_cast<DeferredHold*>(kept));
    defer(std::move(*deferred));
  };
  auto* kept = new DeferredHold{context, std::move(hold)};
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
