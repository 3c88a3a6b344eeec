// The node's publishers, subscriptions and services. They are made with rcl, which needs no C++ message types.
#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include <rcl/rcl.h>

#include "node.h"

namespace image_to_tensor {

using RclNode = std::shared_ptr<rcl_node_t>;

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

std::shared_ptr<Endpoint> make_publisher(RclNode, const char* topic, const void* type_support, rmw_qos_profile_t);
std::shared_ptr<Endpoint> make_subscription(
  RclNode, const char* topic, const void* type_support, rmw_qos_profile_t, IttOnReady);
std::shared_ptr<Endpoint> make_service(
  RclNode, const char* name, const void* type_support, rmw_qos_profile_t, IttOnReady);

}  // namespace image_to_tensor
