// The node's publishers, subscriptions and services. They are made with rcl, which needs no C++ message types.
#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include <rcl/error_handling.h>
#include <rcl/rcl.h>

#include "node.h"

namespace image_to_tensor {

using RclNode = std::shared_ptr<rcl_node_t>;
using MessageType = rosidl_message_type_support_t;
using ServiceType = rosidl_service_type_support_t;

// Throws rcl's message unless the call worked.
void check(rcl_ret_t result);
// For calls whose failure needs no answer. A message left in rcl would be blamed on the thread's next call.
bool worked(rcl_ret_t result);

std::size_t subscribers_of(const rcl_publisher_t& publisher);
IttOrigin origin_of(const rmw_message_info_t& info);

// Lets callbacks through until it is closed. Closing waits for the one that is running.
class Gate {
public:
  template <class Callback>
  void pass(const Callback& callback) {
    const std::lock_guard lock{mutex_};
    if (is_open_) callback();
  }

  void close() {
    const std::lock_guard lock{mutex_};
    is_open_ = false;
  }

private:
  std::mutex mutex_;
  bool is_open_ = true;
};

// Each kind overrides what it can do.
struct Endpoint {
  virtual ~Endpoint() = default;
  virtual void add_to(rcl_wait_set_t&) {}
  // Calls back if the wait that has just ended found something here.
  virtual void dispatch(const rcl_wait_set_t&) {}
  virtual bool take(void* /*message*/, IttOrigin&) { return false; }
  virtual void send(const void* /*message*/) {}
  virtual std::size_t count_subscribers() { return 0; }

  // A callback may hold it for longer than the endpoint lives.
  const std::shared_ptr<Gate> gate = std::make_shared<Gate>();
};

// rcl's init and fini functions are not thread-safe. So every endpoint in the process is made, and later destroyed, under
// one lock.
std::shared_ptr<Endpoint> make_locked(const std::function<std::shared_ptr<Endpoint>()>& make);

class Publisher : public Endpoint {
public:
  Publisher(RclNode node, const char* topic, const void* type, rmw_qos_profile_t qos)
  : node_{std::move(node)} {
    auto options = rcl_publisher_get_default_options();
    options.qos = qos;
    check(rcl_publisher_init(&handle_, node_.get(), static_cast<const MessageType*>(type), topic, &options));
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
  Subscription(RclNode node, const char* topic, const void* type, rmw_qos_profile_t qos, IttOnReady ready)
  : node_{std::move(node)}, on_ready_{ready} {
    auto options = rcl_subscription_get_default_options();
    options.qos = qos;
    check(rcl_subscription_init(&handle_, node_.get(), static_cast<const MessageType*>(type), topic, &options));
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
  Service(RclNode node, const char* name, const void* type, rmw_qos_profile_t qos, IttOnReady ready)
  : node_{std::move(node)}, on_ready_{ready} {
    auto options = rcl_service_get_default_options();
    options.qos = qos;
    check(rcl_service_init(&handle_, node_.get(), static_cast<const ServiceType*>(type), name, &options));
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

}  // namespace image_to_tensor
