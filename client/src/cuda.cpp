#include "cuda.hpp"

#include <dlfcn.h>

#include <string>

#include "image_to_tensor_client/tensor_reader.hpp"

namespace image_to_tensor_client {
namespace {

// From cuda.h, whose numbers are part of the driver's stable interface.
constexpr int kNotFound = 500;
constexpr int kPosixDescriptor = 1;

struct Access {
  int location_type = 1;  // A device.
  int gpu;
  int flags = 1;  // Read only.
};

void* driver() {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  return library;
}

// The arguments must have exactly the types that cuda.h gives the function.
template <class... Arguments>
int call(const char* name, Arguments... arguments) noexcept {
  void* function = driver() ? dlsym(driver(), name) : nullptr;
  return function ? reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) : kNotFound;
}

[[noreturn]] void cannot_map(const std::string& cause) {
  throw BorrowError("the tensor's GPU memory cannot be mapped (" + cause +
                    "): give this process the GPU (Docker: --gpus all), set the node's `shared_memory: host`, "
                    "or subscribe to `tensor` instead");
}

template <class... Arguments>
void require(const char* name, Arguments... arguments) {
  if (!driver()) cannot_map("there is no NVIDIA driver");
  if (const int status = call(name, arguments...)) {
    const char* text = "an unknown error";
    call("cuGetErrorString", status, &text);
    cannot_map(std::string(name) + ": " + (text ? text : "an unknown error"));
  }
}

// Leaves the caller's own context as it was.
struct InContext {
  explicit InContext(void* context) : is_pushed(call("cuCtxPushCurrent_v2", context) == 0) {}
  ~InContext() {
    void* popped = nullptr;
    if (is_pushed) call("cuCtxPopCurrent_v2", &popped);
  }
  const bool is_pushed;
};

int find_gpu(const Uuid& wanted) {
  int count = 0;
  require("cuInit", 0u);
  require("cuDeviceGetCount", &count);
  for (int gpu = 0; gpu < count; ++gpu) {
    Uuid uuid = {};
    require("cuDeviceGetUuid", uuid.data(), gpu);
    if (uuid == wanted) return gpu;
  }
  cannot_map("its GPU is hidden from this process");
}

}  // namespace

DeviceMapping::DeviceMapping(const Uuid& gpu, const Descriptor& descriptor, std::size_t bytes)
    : gpu_(find_gpu(gpu)), bytes_(bytes) {
  require("cuDevicePrimaryCtxRetain", &context_, gpu_);
  try {
    const InContext scope(context_);
    Access access;
    access.gpu = gpu_;
    require("cuMemImportFromShareableHandle", &handle_, intptr_t{descriptor.get()}, kPosixDescriptor);
    require("cuMemAddressReserve", &address_, bytes_, std::size_t{0}, uint64_t{0}, uint64_t{0});
    require("cuMemMap", address_, bytes_, std::size_t{0}, handle_, uint64_t{0});
    require("cuMemSetAccess", address_, bytes_, &access, std::size_t{1});
  } catch (...) {
    unmap();
    throw;
  }
}

DeviceMapping::~DeviceMapping() {
  // A stream may still be reading a tensor whose owner is gone.
  synchronize();
  unmap();
}

void DeviceMapping::unmap() noexcept {
  {
    const InContext scope(context_);
    call("cuMemUnmap", address_, bytes_);
    call("cuMemAddressFree", address_, bytes_);
    call("cuMemRelease", handle_);
  }
  call("cuDevicePrimaryCtxRelease_v2", gpu_);
}

// An error means that the context is dead, and so is its work.
void DeviceMapping::synchronize() const noexcept {
  const InContext scope(context_);
  call("cuCtxSynchronize");
}

bool DeviceMapping::call_after(CUstream_st* stream, void (*function)(void*), void* argument) const noexcept {
  const InContext scope(context_);
  return call("cuLaunchHostFunc", stream, function, argument) == 0;
}

void synchronize_stream(CUstream_st* stream) noexcept { call("cuStreamSynchronize", stream); }

}  // namespace image_to_tensor_client
