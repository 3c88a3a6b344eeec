// The little that a reader needs of CUDA. The driver is loaded on first use.
#pragma once

#include <cstddef>
#include <cstdint>

#include "connection.hpp"

struct CUstream_st;

namespace image_to_tensor_client {

// A read-only view of another process's GPU memory, in that GPU's primary context.
class DeviceMapping {
public:
  DeviceMapping(const Uuid& gpu, const Descriptor& descriptor, std::size_t bytes);
  DeviceMapping(const DeviceMapping&) = delete;
  ~DeviceMapping();

  void* data() const { return reinterpret_cast<void*>(address_); }
  int gpu() const { return gpu_; }

  // Waits for all of this process's work on the GPU.
  void synchronize() const noexcept;
  // Queues a call behind the stream's work, if that can be done. The call may not use CUDA.
  bool call_after(CUstream_st* stream, void (*function)(void*), void* argument) const noexcept;

private:
  void unmap() noexcept;

  int gpu_ = 0;
  void* context_ = nullptr;
  uint64_t handle_ = 0, address_ = 0;
  std::size_t bytes_;
};

// Waits for a stream of the caller's.
void synchronize_stream(CUstream_st* stream) noexcept;

}  // namespace image_to_tensor_client
