// A read-only view of another process's GPU memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "connection.hpp"
#include "driver.hpp"

namespace image_to_tensor_client::cuda {

class DeviceMapping {
public:
  // The view outlives its last owner until the GPU is idle, since a stream may still be reading it.
  static std::shared_ptr<const DeviceMapping> import(const Reply& reply, const Descriptor& descriptor);

  DeviceMapping(const DeviceMapping&) = delete;
  ~DeviceMapping();

  void* data() const noexcept { return reinterpret_cast<void*>(address_); }
  const std::shared_ptr<const PrimaryContext>& context() const noexcept { return context_; }

private:
  explicit DeviceMapping(const Reply& reply);

  std::shared_ptr<const PrimaryContext> context_;
  std::size_t bytes_;
  uint64_t handle_ = 0, address_ = 0;
};

}  // namespace image_to_tensor_client::cuda
