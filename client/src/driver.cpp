#include "driver.hpp"

#include <dlfcn.h>

#include <atomic>
#include <string>

#include "fork.hpp"
#include "image_to_tensor_client/tensor_reader.hpp"

namespace image_to_tensor_client::cuda {
namespace {

// These are not static locals, whose guards a fork could leave locked.
std::atomic<void*> loaded_library = nullptr;
std::atomic<bool> has_tried_loading = false;
std::atomic<Process> started_by = 0;

void* library() noexcept {
  if (!has_tried_loading) {
    loaded_library = dlopen("libcuda.so.1", RTLD_NOW);
    has_tried_loading = true;
  }
  return loaded_library;
}

bool was_started_by_an_ancestor() noexcept {
  const Process starter = started_by;
  return starter != 0 && starter != this_process();
}

[[noreturn]] void throw_cannot_map(const std::string& cause) {
  throw BorrowError("the tensor's GPU memory cannot be mapped (" + cause +
                    "): give this process the GPU (Docker: --gpus all, or on Jetson --runtime nvidia), set the "
                    "node's `shared_memory: host`, or subscribe to `tensor` instead");
}

[[noreturn]] void throw_forked() {
  throw BorrowError(
      "the tensor is in GPU memory, and CUDA does not work in a process that was forked after CUDA had started: "
      "fork before the first use of CUDA, start workers with `spawn`, or set the node's `shared_memory: host`");
}

void start_cuda() {
  refuse_after_fork();
  if (!library()) throw_cannot_map("there is no NVIDIA driver");
  started_by = this_process();
  const int status = call("cuInit", 0u);
  // This is the driver's answer when another library started it before the fork.
  if (status == kNotInitialized) throw_forked();
  if (status != kSuccess) throw_driver_error("cuInit", status);
}

int find_gpu(const Uuid& wanted) {
  start_cuda();
  int count = 0;
  require("cuDeviceGetCount", &count);
  for (int gpu = 0; gpu < count; ++gpu) {
    Uuid uuid = {};
    require("cuDeviceGetUuid", uuid.data(), gpu);
    if (uuid == wanted) return gpu;
  }
  throw_cannot_map("its GPU is hidden from this process");
}

}  // namespace

void* find_function(const char* name) noexcept {
  if (was_started_by_an_ancestor()) return nullptr;
  void* driver = library();
  return driver ? dlsym(driver, name) : nullptr;
}

void throw_driver_error(const char* name, int status) {
  const char* text = nullptr;
  call("cuGetErrorString", status, &text);
  throw_cannot_map(std::string(name) + ": " + (text ? text : "an unknown error"));
}

void refuse_after_fork() {
  if (was_started_by_an_ancestor()) throw_forked();
}

PrimaryContext::PrimaryContext(const Uuid& uuid) : gpu(find_gpu(uuid)) {
  require("cuDevicePrimaryCtxRetain", &handle, gpu);
}

}  // namespace image_to_tensor_client::cuda
