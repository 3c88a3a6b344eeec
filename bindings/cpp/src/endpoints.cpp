#include "endpoints.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

#include <rcl/error_handling.h>

namespace image_to_tensor {
namespace {

class Publisher : public Endpoint {
public:
  Publisher(RclNode node, const char* topic, const rosidl_message_type_support_t* type, rmw_qos_profile_t qos)
  : node_{std::move(node)} {
    auto options = rcl_publisher_get_default_options();
    options.qos = qos;
    check(rcl_publisher_init(&handle_, node_.get(), type, topic, &options));
  }

  ~Publisher() override { worked(rcl_publisher_fini(&handle_, node_.get())); }

  void send(const void* message) override {
    const rcl_ret_t result = rcl_publish(&handle_, message, nullptr);
    // A container shuts ROS down before it unloads its nodes, and that is no fault of theirs.
    if (rcl_context_is_valid(node_->context)) check(result);
    rcl_reset_error();
  }

  std::size_t count_subscribers() override { return subscribers_of(handle_); }

private:
  RclNode node_;
  rcl_publisher_t handle_ = rcl_get_zero_initialized_publisher();
};

class Subscription : public Endpoint {
public:
  Subscription(
    RclNode node, const char* topic, const rosidl_message_type_support_t* type, rmw_qos_profile_t qos, IttOnReady ready)
  : node_{std::move(node)}, on_ready_{ready} {
    auto options = rcl_subscription_get_default_options();
    options.qos = qos;
    check(rcl_subscription_init(&handle_, node_.get(), type, topic, &options));
  }

  ~Subscription() override { worked(rcl_subscription_fini(&handle_, node_.get())); }

  void add_to(rcl_wait_set_t& set) override { check(rcl_wait_set_add_subscription(&set, &handle_, &index_)); }

  void dispatch(const rcl_wait_set_t& set) override {
    if (set.subscriptions[index_]) gate->pass([&] { on_ready_.call(on_ready_.state, static_cast<Endpoint*>(this)); });
  }

  bool take(void* message, IttOrigin& origin) override {
    auto info = rmw_get_zero_initialized_message_info();
    if (!worked(rcl_take(&handle_, message, &info, nullptr))) return false;
    origin = origin_of(info);
    return true;
  }

private:
  RclNode node_;
  IttOnReady on_ready_;
  rcl_subscription_t handle_ = rcl_get_zero_initialized_subscription();
  std::size_t index_ = 0;
};

class Service : public Endpoint {
public:
  Service(
    RclNode node, const char* name, const rosidl_service_type_support_t* type, rmw_qos_profile_t qos, IttOnReady ready)
  : node_{std::move(node)}, on_ready_{ready} {
    auto options = rcl_service_get_default_options();
    options.qos = qos;
    check(rcl_service_init(&handle_, node_.get(), type, name, &options));
  }

  ~Service() override { worked(rcl_service_fini(&handle_, node_.get())); }

  void add_to(rcl_wait_set_t& set) override { check(rcl_wait_set_add_service(&set, &handle_, &index_)); }

  void dispatch(const rcl_wait_set_t& set) override {
    if (set.services[index_]) gate->pass([&] { on_ready_.call(on_ready_.state, static_cast<Endpoint*>(this)); });
  }

  bool take(void* request, IttOrigin&) override { return worked(rcl_take_request(&handle_, &last_request_, request)); }

  void send(const void* response) override {
    // rcl only reads it.
    check(rcl_send_response(&handle_, &last_request_, const_cast<void*>(response)));
  }

private:
  RclNode node_;
  IttOnReady on_ready_;
  rcl_service_t handle_ = rcl_get_zero_initialized_service();
  rmw_request_id_t last_request_{};
  std::size_t index_ = 0;
};

}  // namespace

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

std::shared_ptr<Endpoint> make_publisher(RclNode node, const char* topic, const void* type, rmw_qos_profile_t qos) {
  const auto* support = static_cast<const rosidl_message_type_support_t*>(type);
  return std::make_shared<Publisher>(std::move(node), topic, support, qos);
}

std::shared_ptr<Endpoint> make_subscription(
  RclNode node, const char* topic, const void* type, rmw_qos_profile_t qos, IttOnReady on_ready) {
  const auto* support = static_cast<const rosidl_message_type_support_t*>(type);
  return std::make_shared<Subscription>(std::move(node), topic, support, qos, on_ready);
}

std::shared_ptr<Endpoint> make_service(
  RclNode node, const char* name, const void* type, rmw_qos_profile_t qos, IttOnReady on_ready) {
  const auto* support = static_cast<const rosidl_service_type_support_t*>(type);
  return std::make_shared<Service>(std::move(node), name, support, qos, on_ready);
}

}  // namespace image_to_tensor
