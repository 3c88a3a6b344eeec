#include "endpoints.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace image_to_tensor {

bool worked(rcl_ret_t result) {
  if (result != RCL_RET_OK) rcl_reset_error();
  return result == RCL_RET_OK;
}

void check(rcl_ret_t result) {
  if (result == RCL_RET_OK) return;
  const std::string message = rcl_get_error_string().str;
  rcl_reset_error();
  throw std::runtime_error{message};
}

std::size_t subscribers_of(const rcl_publisher_t& publisher) {
  std::size_t count = 0;
  return worked(rcl_publisher_get_subscription_count(&publisher, &count)) ? count : 0;
}

IttOrigin origin_of(const rmw_message_info_t& info) {
  IttOrigin origin{};
  origin.is_within_process = info.from_intra_process;
  // rclcpp leaves the other fields of such a message's info unset.
  if (origin.is_within_process) return origin;
  std::copy_n(info.publisher_gid.data, sizeof origin.publisher, origin.publisher);
  origin.sequence_number = info.publication_sequence_number;
  return origin;
}

std::shared_ptr<Endpoint> make_locked(const std::function<std::shared_ptr<Endpoint>()>& make) {
  // It is never destroyed, since a node may outlive the process's static objects.
  static auto& mutex = *new std::mutex;
  std::unique_lock lock{mutex};
  std::shared_ptr<Endpoint> made = make();
  lock.unlock();
  Endpoint* const endpoint = made.get();
  return {endpoint, [made = std::move(made)](Endpoint*) mutable {
            const std::lock_guard lock{mutex};
            made.reset();
          }};
}

}  // namespace image_to_tensor
