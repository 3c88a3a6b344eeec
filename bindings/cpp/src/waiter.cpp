#include "waiter.hpp"

#include <algorithm>

#include <rcutils/logging_macros.h>

namespace image_to_tensor {

Waiter::Waiter(RclNode node) : node_{std::move(node)} {
  check(rcl_guard_condition_init(&changed_, node_->context, rcl_guard_condition_get_default_options()));
  thread_ = std::thread{&Waiter::run, this};
}

Waiter::~Waiter() {
  is_stopping_ = true;
  wake();
  thread_.join();
  worked(rcl_guard_condition_fini(&changed_));
}

Endpoint* Waiter::add(std::shared_ptr<Endpoint> endpoint) {
  const std::lock_guard lock{mutex_};
  endpoints_.push_back(std::move(endpoint));
  wake();
  return endpoints_.back().get();
}

void Waiter::remove(Endpoint* endpoint) {
  endpoint->gate->close();
  // It is destroyed after the list is unlocked, since that may wait for another thread's endpoint.
  std::shared_ptr<Endpoint> removed;
  const std::lock_guard lock{mutex_};
  const auto place = std::find_if(endpoints_.begin(), endpoints_.end(), [&](auto& it) { return it.get() == endpoint; });
  removed = std::move(*place);
  endpoints_.erase(place);
  wake();
}

void Waiter::wake() { worked(rcl_trigger_guard_condition(&changed_)); }

void Waiter::run() {
  auto set = rcl_get_zero_initialized_wait_set();
  try {
    check(rcl_wait_set_init(&set, 0, 1, 0, 0, 0, 0, node_->context, rcl_get_default_allocator()));
    while (!is_stopping_) wait_once(set);
  } catch (const std::exception& error) {
    if (rcl_context_is_valid(node_->context)) {
      RCUTILS_LOG_ERROR_NAMED(rcl_node_get_logger_name(node_.get()), "cannot wait for messages: %s", error.what());
    }
  }
  worked(rcl_wait_set_fini(&set));
}

void Waiter::wait_once(rcl_wait_set_t& set) {
  // The copy keeps an endpoint alive for as long as it is waited on.
  std::unique_lock lock{mutex_};
  const auto endpoints = endpoints_;
  lock.unlock();

  check(rcl_wait_set_resize(&set, endpoints.size(), 1, 0, 0, endpoints.size(), 0));
  check(rcl_wait_set_add_guard_condition(&set, &changed_, nullptr));
  for (const auto& endpoint : endpoints) endpoint->add_to(set);
  const rcl_ret_t result = rcl_wait(&set, -1);
  if (result == RCL_RET_TIMEOUT) return;
  check(result);
  for (const auto& endpoint : endpoints) {
    try {
      endpoint->dispatch(set);
    } catch (const std::exception& error) {
      RCUTILS_LOG_ERROR_NAMED(rcl_node_get_logger_name(node_.get()), "cannot take a message: %s", error.what());
    }
  }
}

}  // namespace image_to_tensor
