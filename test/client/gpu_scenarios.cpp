// Scenarios for tensors in GPU memory.

#include <dlfcn.h>

#include <chrono>
#include <cstring>
#include <future>
#include <thread>

#include "scenario.hpp"

namespace {

constexpr unsigned kNonBlocking = 1;
constexpr int kGlobalCapture = 0;

template <class... Arguments>
int try_cuda(const char* name, Arguments... arguments) {
  void* function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  CHECK(function);
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

template <class... Arguments>
void cuda(const char* name, Arguments... arguments) {
  if (const int status = try_cuda(name, arguments...)) {
    throw std::runtime_error(std::string(name) + " gave " + std::to_string(status));
  }
}

CUstream_st* new_stream() {
  CUstream_st* stream = nullptr;
  cuda("cuStreamCreate", &stream, kNonBlocking);
  return stream;
}

// A detector in the primary context, with one message, a stream and pinned memory to download into.
struct Detector {
  Detector() {
    void* primary = nullptr;
    cuda("cuDevicePrimaryCtxRetain", &primary, gpu);
    cuda("cuCtxSetCurrent", primary);
    stream = new_stream();
    cuda("cuMemAllocHost_v2", &downloaded, kBytes);
  }

  void queue_download(void* address) const { cuda("cuMemcpyDtoHAsync_v2", downloaded, address, kBytes, stream); }

  bool has_downloaded_the_tensor() const {
    cuda("cuStreamSynchronize", stream);
    const bool is_right = shows(downloaded, message);
    std::memset(downloaded, 0xff, kBytes);
    return is_right;
  }

  void* push_new_context() const {
    void* context = nullptr;
    cuda("cuCtxCreate_v2", &context, 0u, gpu);
    return context;
  }

  TensorReader reader;
  const Message message = next_message();
  const int gpu = reader.borrow(message).gpu().value();
  CUstream_st* stream;
  void* downloaded = nullptr;
};

void queued_work_keeps_the_slot() {
  Detector detector;
  BorrowedTensor tensor = detector.reader.borrow(detector.message, detector.stream);
  CHECK(is_refused([&] { tensor.host_data(); }, "use device_data()"));
  void* const address = tensor.device_data();
  std::promise<void> gate;
  std::future<void> opened = gate.get_future();
  const auto wait = +[](void* future) { static_cast<std::future<void>*>(future)->wait(); };
  cuda("cuLaunchHostFunc", detector.stream, wait, &opened);
  detector.queue_download(address);
  tensor = {};
  advance();
  gate.set_value();
  CHECK(detector.has_downloaded_the_tensor());
  advance_until_expired(detector.reader, detector.message);
}

void another_context_is_refused() {
  Detector detector;
  const BorrowedTensor tensor = detector.reader.borrow(detector.message);
  void* other = detector.push_new_context();
  CUstream_st* const others_stream = new_stream();
  CHECK(is_refused([&] { tensor.device_data(); }, "primary context"));
  CHECK(is_refused([&] { detector.reader.borrow(detector.message); }, "primary context"));
  CHECK(is_refused([&] { detector.reader.borrow(detector.message, nullptr); }, "primary context"));
  cuda("cuCtxPopCurrent_v2", &other);
  CHECK(is_refused([&] { detector.reader.borrow(detector.message, others_stream); }, "primary context"));
  detector.queue_download(tensor.device_data());
  CHECK(detector.has_downloaded_the_tensor());
}

void a_release_in_another_context_waits_for_it() {
  Detector detector;
  BorrowedTensor tensor = detector.reader.borrow(detector.message);
  tensor.device_data();
  detector.push_new_context();
  CUstream_st* const others_stream = new_stream();
  // This gives the release time to be wrong; the outcome does not depend on it.
  const auto linger = +[](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(200)); };
  cuda("cuLaunchHostFunc", others_stream, linger, nullptr);
  tensor = {};
  CHECK(try_cuda("cuStreamQuery", others_stream) == 0);
}

void a_capture_is_refused_and_survives() {
  Detector detector;
  const BorrowedTensor tensor = detector.reader.borrow(detector.message, detector.stream);
  cuda("cuStreamBeginCapture_v2", detector.stream, kGlobalCapture);
  CHECK(is_refused([&] { tensor.device_data(); }, "graph is being captured"));
  CHECK(is_refused([&] { detector.reader.borrow(detector.message, detector.stream); }, "graph is being captured"));
  void* graph = nullptr;
  cuda("cuStreamEndCapture", detector.stream, &graph);
  detector.queue_download(tensor.device_data());
  CHECK(detector.has_downloaded_the_tensor());
}

void a_graph_keeps_a_tensor_that_ends_during_its_capture() {
  Detector detector;
  BorrowedTensor tensor = detector.reader.borrow(detector.message, detector.stream);
  void* const address = tensor.device_data();
  void *graph = nullptr, *executable = nullptr;
  cuda("cuStreamBeginCapture_v2", detector.stream, kGlobalCapture);
  detector.queue_download(address);
  tensor = {};
  cuda("cuStreamEndCapture", detector.stream, &graph);
  cuda("cuGraphInstantiateWithFlags", &executable, graph, 0ull);
  cuda("cuGraphDestroy", graph);
  for (int launch = 0; launch < 2; ++launch) {
    detector.reader.borrow(next_message());
    advance();
    cuda("cuGraphLaunch", executable, detector.stream);
    CHECK(detector.has_downloaded_the_tensor());
  }
  cuda("cuGraphExecDestroy", executable);
  cuda("cuCtxSynchronize");
  advance_until_expired(detector.reader, detector.message);
}

void a_wait_that_a_capture_forbids_keeps_the_slot() {
  Detector detector;
  BorrowedTensor tensor = detector.reader.borrow(detector.message);
  void* const address = tensor.device_data();
  CUstream_st* const capturing = new_stream();
  void* graph = nullptr;
  cuda("cuStreamBeginCapture_v2", capturing, kGlobalCapture);
  tensor = {};
  CHECK(try_cuda("cuStreamEndCapture", capturing, &graph) != 0);
  advance();
  detector.queue_download(address);
  CHECK(detector.has_downloaded_the_tensor());
  advance_until_expired(detector.reader, detector.message);
}

void a_child_is_refused_and_leaves_the_parents_loan() {
  Detector detector;
  BorrowedTensor tensor = detector.reader.borrow(detector.message, detector.stream);
  const auto refuse_and_destroy = [&] {
    CHECK(is_refused([&] { tensor.device_data(); }, "forked after CUDA"));
    CHECK(is_refused([&] { detector.reader.borrow(detector.message, detector.stream); }, "forked after CUDA"));
    tensor = {};
  };
  CHECK(fork_child(refuse_and_destroy)());
  advance();
  detector.queue_download(tensor.device_data());
  CHECK(detector.has_downloaded_the_tensor());
}

}  // namespace

Scenarios gpu_scenarios() {
  return {
      SCENARIO(queued_work_keeps_the_slot),
      SCENARIO(another_context_is_refused),
      SCENARIO(a_release_in_another_context_waits_for_it),
      SCENARIO(a_capture_is_refused_and_survives),
      SCENARIO(a_graph_keeps_a_tensor_that_ends_during_its_capture),
      SCENARIO(a_wait_that_a_capture_forbids_keeps_the_slot),
      SCENARIO(a_child_is_refused_and_leaves_the_parents_loan),
  };
}
