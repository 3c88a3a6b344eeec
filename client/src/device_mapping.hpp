// A read-only view of another process's GPU memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "connection.hpp"
#include "driver.hpp"
#include "gpu_work.hpp"

namespace image_to_tensor_client::cuda {

// By default a graph's capture forbids calls such as ours on every thread, and fails if one is made.
struct RelaxedCaptureGuard {
  RelaxedCaptureGuard() { call("cuThreadExchangeStreamCaptureMode", &mode); }
  RelaxedCaptureGuard(const RelaxedCaptureGuard&) = delete;
  ~RelaxedCaptureGuard() { call("cuThreadExchangeStreamCaptureMode", &mode); }
  int mode = 2;  // CU_STREAM_CAPTURE_MODE_RELAXED
};

struct DeviceMapping {
  explicit DeviceMapping(const Reply& reply)
      : context(std::make_shared<PrimaryContext>(reply.gpu)), bytes(reply.mapping_bytes) {}
  DeviceMapping(const DeviceMapping&) = delete;
  ~DeviceMapping() {
    const ContextGuard guard(*context);
    call("cuMemUnmap", address, bytes);
    call("cuMemAddressFree", address, bytes);
    call("cuMemRelease", handle);
  }

  const std::shared_ptr<const PrimaryContext> context;
  const std::size_t bytes;
  uint64_t handle = 0, address = 0;
};

inline void delete_when_idle(const DeviceMapping* mapping) {
  keep_until_idle(mapping->context, std::shared_ptr<const DeviceMapping>(mapping));
}

// The mapping outlives its last owner until the GPU is idle, since a stream may still be reading it.
inline std::shared_ptr<const DeviceMapping> map_device_memory(const Reply& reply, const Descriptor& descriptor) {
  constexpr int kPosixDescriptor = 1, kOnDevice = 1, kReadOnly = 1;
  auto mapping = std::make_unique<DeviceMapping>(reply);
  const ContextGuard guard(*mapping->context);
  const RelaxedCaptureGuard relaxed;
  const int access[] = {kOnDevice, mapping->context->gpu, kReadOnly};  // CUmemAccessDesc
  require("cuMemImportFromShareableHandle", &mapping->handle, intptr_t{descriptor.get()}, kPosixDescriptor);
  require("cuMemAddressReserve", &mapping->address, mapping->bytes, std::size_t{0}, uint64_t{0}, uint64_t{0});
  require("cuMemMap", mapping->address, mapping->bytes, std::size_t{0}, mapping->handle, uint64_t{0});
  require("cuMemSetAccess", mapping->address, mapping->bytes, &access, std::size_t{1});
  return {mapping.release(), delete_when_idle};
}

}  // namespace image_to_tensor_client::cuda
