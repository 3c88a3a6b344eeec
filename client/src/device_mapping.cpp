#include "device_mapping.hpp"

#include "gpu_work.hpp"

namespace image_to_tensor_client::cuda {
namespace {

constexpr int kPosixDescriptor = 1, kOnDevice = 1, kReadOnly = 1, kRelaxed = 2;

// CUmemAccessDesc.
struct Access {
  int location_type, gpu, flags;
};

// By default a graph's capture forbids calls such as ours on every thread, and fails if one is made.
class RelaxedCaptureGuard {
public:
  RelaxedCaptureGuard() { exchange_mode(); }
  RelaxedCaptureGuard(const RelaxedCaptureGuard&) = delete;
  ~RelaxedCaptureGuard() { exchange_mode(); }

private:
  void exchange_mode() { call("cuThreadExchangeStreamCaptureMode", &mode_); }
  int mode_ = kRelaxed;
};

void delete_when_idle(const DeviceMapping* mapping) {
  keep_until_idle(mapping->context(), std::shared_ptr<const DeviceMapping>(mapping));
}

}  // namespace

DeviceMapping::DeviceMapping(const Reply& reply)
    : context_(std::make_shared<PrimaryContext>(reply.gpu)), bytes_(reply.mapping_bytes) {}

std::shared_ptr<const DeviceMapping> DeviceMapping::import(const Reply& reply, const Descriptor& descriptor) {
  std::unique_ptr<DeviceMapping> view(new DeviceMapping(reply));
  const ContextGuard scope(*view->context_);
  const RelaxedCaptureGuard relaxed;
  const Access access = {kOnDevice, view->context_->gpu(), kReadOnly};
  require("cuMemImportFromShareableHandle", &view->handle_, intptr_t{descriptor.get()}, kPosixDescriptor);
  require("cuMemAddressReserve", &view->address_, view->bytes_, std::size_t{0}, uint64_t{0}, uint64_t{0});
  require("cuMemMap", view->address_, view->bytes_, std::size_t{0}, view->handle_, uint64_t{0});
  require("cuMemSetAccess", view->address_, view->bytes_, &access, std::size_t{1});
  return {view.release(), delete_when_idle};
}

DeviceMapping::~DeviceMapping() {
  const ContextGuard scope(*context_);
  call("cuMemUnmap", address_, bytes_);
  call("cuMemAddressFree", address_, bytes_);
  call("cuMemRelease", handle_);
}

}  // namespace image_to_tensor_client::cuda
