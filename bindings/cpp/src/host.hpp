// Runs the Rust node on an rcl node that somebody else has made. All of the node's behaviour is in Rust.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include <image_to_tensor/engine.hpp>
#include <rcl_interfaces/msg/parameter.hpp>

#include "waiter.hpp"

namespace image_to_tensor {

// What differs between hosts: how they come by their parameters, and how messages travel within the process.
class Host {
public:
  explicit Host(RclNode rcl_node)
  : node{std::move(rcl_node)}, logger_name{rcl_node_get_logger_name(node.get())}, waiter{node} {}
  virtual ~Host() = default;

  virtual std::vector<rcl_interfaces::msg::Parameter> parameter_overrides() = 0;
  virtual std::shared_ptr<Endpoint> advertise_shared_tensors(const char* topic, rmw_qos_profile_t qos) = 0;
  virtual std::shared_ptr<Endpoint> subscribe_to_camera(
    const char* topic, bool is_compressed, rmw_qos_profile_t qos, IttOnFrame on_frame) = 0;

  const RclNode node;
  const std::string logger_name;
  Waiter waiter;
};

using RunningNode = std::unique_ptr<IttComponent, void (*)(IttComponent*)>;

// Throws if the node cannot start. The node keeps the host for as long as it needs it.
RunningNode start_node(std::unique_ptr<Host> host);

// Hands an Image or a CompressedImage to the node, which reads pixels in CPU memory where they lie.
template <class Message>
void lend(std::shared_ptr<const Message> message, IttOrigin origin, IttOnFrame on_frame) {
  struct Loan {
    std::shared_ptr<const Message> message;
    Frame view;
  };
  auto* loan = new Loan{message, Frame{*message}};
  const auto& header = message->header;
  const IttLentFrame frame{
    header.stamp.sec, header.stamp.nanosec, header.frame_id.c_str(), loan->view.pixels(), origin,
    loan, [](void* owner) { delete static_cast<Loan*>(owner); }};
  on_frame.call(on_frame.state, &frame);
}

}  // namespace image_to_tensor
