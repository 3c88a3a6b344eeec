// Owns the node's endpoints, and runs their callbacks on a thread of its own, so that a busy container delays none.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "endpoints.hpp"

namespace image_to_tensor {

class Waiter {
public:
  explicit Waiter(RclNode node);
  ~Waiter();

  Endpoint* add(std::shared_ptr<Endpoint> endpoint);
  // On return, its callback is not running and never will again.
  void remove(Endpoint* endpoint);

private:
  void run();
  void wait_once(rcl_wait_set_t& set);
  void wake();

  RclNode node_;
  rcl_guard_condition_t changed_ = rcl_get_zero_initialized_guard_condition();
  std::mutex mutex_;
  std::vector<std::shared_ptr<Endpoint>> endpoints_;
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;
};

}  // namespace image_to_tensor
