// Aborts if two threads make or destroy publishers at once, which rcl does not allow. The linker sends the calls here.

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include <rcl/rcl.h>

namespace {

template <class Call>
rcl_ret_t alone(const Call& call) {
  static std::atomic<int> calls{0};
  // A call that lingers is sure to meet any other that nothing holds back.
  static const bool lingers = std::getenv("LINGER_IN_RCL");
  if (++calls > 1) {
    std::fputs("two threads are in rcl's init and fini at once\n", stderr);
    std::abort();
  }
  if (lingers) std::this_thread::sleep_for(std::chrono::milliseconds{50});
  const rcl_ret_t result = call();
  --calls;
  return result;
}

}  // namespace

extern "C" {

decltype(rcl_publisher_init) __real_rcl_publisher_init;
decltype(rcl_publisher_fini) __real_rcl_publisher_fini;

rcl_ret_t __wrap_rcl_publisher_init(rcl_publisher_t* publisher, const rcl_node_t* node,
                                    const rosidl_message_type_support_t* type, const char* topic,
                                    const rcl_publisher_options_t* options) {
  return alone([&] { return __real_rcl_publisher_init(publisher, node, type, topic, options); });
}

rcl_ret_t __wrap_rcl_publisher_fini(rcl_publisher_t* publisher, rcl_node_t* node) {
  return alone([&] { return __real_rcl_publisher_fini(publisher, node); });
}

}  // extern "C"
