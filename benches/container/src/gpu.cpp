#include "gpu.hpp"

#include <dlfcn.h>

#include <stdexcept>
#include <string>

namespace container_bench {
namespace {

constexpr int kFirstGpu = 0;
constexpr unsigned kNonBlocking = 1;

template <class... Arguments>
int try_cuda(const char* name, Arguments... arguments) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  void* const function = driver ? dlsym(driver, name) : nullptr;
  if (!function) throw std::runtime_error(std::string("there is no CUDA driver with ") + name);
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

template <class... Arguments>
void cuda(const char* name, Arguments... arguments) {
  if (const int status = try_cuda(name, arguments...)) {
    throw std::runtime_error(std::string(name) + " gave " + std::to_string(status));
  }
}

std::shared_ptr<float[]> allocate(const char* allocator, const char* deallocator, std::size_t bytes) {
  float* memory = nullptr;
  cuda(allocator, &memory, bytes);
  return {memory, [deallocator](float* memory) { try_cuda(deallocator, memory); }};
}

}  // namespace

Gpu::Gpu() {
  void* context = nullptr;
  cuda("cuInit", 0u);
  cuda("cuDevicePrimaryCtxRetain", &context, kFirstGpu);
  cuda("cuCtxSetCurrent", context);
  cuda("cuStreamCreate", &stream_, kNonBlocking);
}

// The context stays until the process ends, as the CUDA runtime's does.
Gpu::~Gpu() { try_cuda("cuStreamDestroy_v2", stream_); }

std::shared_ptr<float[]> Gpu::device_memory(std::size_t bytes) const {
  return allocate("cuMemAlloc_v2", "cuMemFree_v2", bytes);
}

std::shared_ptr<float[]> Gpu::pinned_memory(std::size_t bytes) const {
  return allocate("cuMemAllocHost_v2", "cuMemFreeHost", bytes);
}

void Gpu::queue_upload(void* to, const void* from, std::size_t bytes) const {
  cuda("cuMemcpyHtoDAsync_v2", to, from, bytes, stream_);
}

void Gpu::queue_download(void* to, const void* from, std::size_t bytes) const {
  cuda("cuMemcpyDtoHAsync_v2", to, from, bytes, stream_);
}

void Gpu::synchronize() const { cuda("cuStreamSynchronize", stream_); }

}  // namespace container_bench
