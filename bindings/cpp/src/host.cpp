#include "host.hpp"

#include <string>

#include <rcl/graph.h>
#include <rcl_interfaces/msg/parameter_event.hpp>
#include <rcutils/logging.h>
#include <rmw/rmw.h>
#include <rosidl_typesupport_cpp/message_type_support.hpp>

#include "shared_tensor.hpp"

namespace image_to_tensor {
namespace {

// A C structure that rcl fills, with the function that frees it.
template <class Value, class Free>
struct Owned {
  Value value;
  Free free;
  ~Owned() { static_cast<void>(free(&value)); }
};

template <class Value, class Free>
Owned(Value, Free) -> Owned<Value, Free>;

Host& host_of(void* state) { return *static_cast<Host*>(state); }

// Turns an exception into a problem, so that none reaches Rust.
template <class Action>
IttProblem attempt(const Action& action) noexcept {
  thread_local std::string problem;
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    problem = error.what();
    return problem.c_str();
  }
}

rmw_qos_profile_t profile_of(const IttQos& qos) {
  rmw_qos_profile_t profile = rmw_qos_profile_default;
  profile.history = qos.is_keep_all ? RMW_QOS_POLICY_HISTORY_KEEP_ALL : RMW_QOS_POLICY_HISTORY_KEEP_LAST;
  profile.depth = qos.depth;
  profile.reliability = static_cast<rmw_qos_reliability_policy_t>(qos.reliability);
  profile.durability = static_cast<rmw_qos_durability_policy_t>(qos.durability);
  profile.liveliness = static_cast<rmw_qos_liveliness_policy_t>(qos.liveliness);
  profile.deadline = rmw_time_from_nsec(qos.deadline);
  profile.lifespan = rmw_time_from_nsec(qos.lifespan);
  profile.liveliness_lease_duration = rmw_time_from_nsec(qos.liveliness_lease);
  return profile;
}

void log(void* state, std::int32_t severity, const char* text) noexcept {
  static const rcutils_log_location_t location{__func__, __FILE__, __LINE__};
  rcutils_log(&location, severity, host_of(state).logger_name.c_str(), "%s", text);
}

// The C++ message becomes the node's C message by way of its bytes.
IttProblem read_parameters(void* state, const void* type_support, void* event) noexcept {
  return attempt([&] {
    using rcl_interfaces::msg::ParameterEvent;
    ParameterEvent overrides;
    overrides.new_parameters = host_of(state).parameter_overrides();
    const auto allocator = rcl_get_default_allocator();
    Owned bytes{rmw_get_zero_initialized_serialized_message(), rcutils_uint8_array_fini};
    check(rmw_serialized_message_init(&bytes.value, 0, &allocator));
    const auto* cpp_support = rosidl_typesupport_cpp::get_message_type_support_handle<ParameterEvent>();
    check(rmw_serialize(&overrides, cpp_support, &bytes.value));
    check(rmw_deserialize(&bytes.value, static_cast<const MessageType*>(type_support), event));
  });
}

IttProblem resolve(void* state, const char* topic, const char** resolved) noexcept {
  return attempt([&] {
    thread_local std::string name;
    const auto allocator = rcl_get_default_allocator();
    char* text = nullptr;
    check(rcl_node_resolve_name(host_of(state).node.get(), topic, allocator, false, false, &text));
    name = text;
    allocator.deallocate(text, allocator.state);
    *resolved = name.c_str();
  });
}

void list_publishers_of(const rcl_node_t* node, const char* topic, IttOnPeer on_peer) {
  auto allocator = rcl_get_default_allocator();
  const auto free = [&](auto* array) { return rmw_topic_endpoint_info_array_fini(array, &allocator); };
  Owned publishers{rmw_get_zero_initialized_topic_endpoint_info_array(), free};
  check(rcl_get_publishers_info_by_topic(node, &allocator, topic, false, &publishers.value));
  for (std::size_t index = 0; index < publishers.value.size; ++index) {
    const auto& it = publishers.value.info_array[index];
    const IttPeer peer{
      it.node_name, it.node_namespace, topic, it.topic_type,
      it.qos_profile.reliability == RMW_QOS_POLICY_RELIABILITY_BEST_EFFORT,
      it.qos_profile.durability == RMW_QOS_POLICY_DURABILITY_TRANSIENT_LOCAL};
    on_peer.call(on_peer.state, &peer);
  }
}

IttProblem list_publishers(void* state, const char* topic, IttOnPeer on_peer) noexcept {
  const rcl_node_t* node = host_of(state).node.get();
  const IttProblem problem = attempt([&] {
    if (topic) return list_publishers_of(node, topic, on_peer);
    auto allocator = rcl_get_default_allocator();
    Owned topics{rmw_get_zero_initialized_names_and_types(), rcl_names_and_types_fini};
    check(rcl_get_topic_names_and_types(node, &allocator, false, &topics.value));
    for (std::size_t index = 0; index < topics.value.names.size; ++index) {
      list_publishers_of(node, topics.value.names.data[index], on_peer);
    }
  });
  // A container shuts ROS down before it unloads its nodes, and that is no fault of theirs.
  return rcl_context_is_valid(node->context) ? problem : nullptr;
}

template <class Make>
IttProblem add_endpoint(void* state, const IttQos& qos, void** endpoint, const Make& make) noexcept {
  Host& host = host_of(state);
  const auto make_here = [&] { return make(host, profile_of(qos)); };
  const IttProblem problem = attempt([&] { *endpoint = host.waiter.add(make_locked(make_here)); });
  if (!problem || rcl_context_is_valid(host.node->context)) return problem;
  // After the shutdown nothing can be made, and an endpoint that does nothing serves as well.
  return attempt([&] { *endpoint = host.waiter.add(std::make_shared<Endpoint>()); });
}

IttProblem advertise(void* state, IttEndpointSpec spec, void** endpoint) noexcept {
  return add_endpoint(state, spec.qos, endpoint, [&](Host& host, rmw_qos_profile_t qos) -> std::shared_ptr<Endpoint> {
    if (is_shared_tensor(spec.type_support)) return host.advertise_shared_tensors(spec.name, qos);
    return std::make_shared<Publisher>(host.node, spec.name, spec.type_support, qos);
  });
}

// Makes a subscription or a service.
template <class Listener>
IttProblem add_listener(void* state, IttEndpointSpec spec, IttOnReady on_ready, void** endpoint) noexcept {
  return add_endpoint(state, spec.qos, endpoint, [&](Host& host, rmw_qos_profile_t qos) {
    return std::make_shared<Listener>(host.node, spec.name, spec.type_support, qos, on_ready);
  });
}

IttProblem subscribe_to_camera(
  void* state, IttEndpointSpec spec, bool is_compressed, IttOnFrame on_frame, void** endpoint) noexcept {
  return add_endpoint(state, spec.qos, endpoint, [&](Host& host, rmw_qos_profile_t qos) {
    return host.subscribe_to_camera(spec.name, is_compressed, qos, on_frame);
  });
}

bool take(void* endpoint, void* message, IttOrigin* origin) noexcept {
  return static_cast<Endpoint*>(endpoint)->take(message, *origin);
}

IttProblem send(void* endpoint, const void* message) noexcept {
  return attempt([&] { static_cast<Endpoint*>(endpoint)->send(message); });
}

std::size_t count_subscribers(void* endpoint) noexcept { return static_cast<Endpoint*>(endpoint)->count_subscribers(); }

void destroy(void* state, void* endpoint) noexcept { host_of(state).waiter.remove(static_cast<Endpoint*>(endpoint)); }

void release(void* state) noexcept { delete &host_of(state); }

}  // namespace

RunningNode start_node(std::unique_ptr<Host> host) {
  const rcl_node_t* node = host->node.get();
  const IttHostFunctions functions{
    host.release(), rcl_node_get_name(node), rcl_node_get_namespace(node), release, log, read_parameters, resolve,
    list_publishers, advertise, add_listener<Subscription>, subscribe_to_camera, add_listener<Service>,
    take, send, count_subscribers, destroy};
  IttComponent* started = nullptr;
  detail::throw_if_failed(itt_node_start(functions, &started));
  return {started, itt_node_stop};
}

}  // namespace image_to_tensor
