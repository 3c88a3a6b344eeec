// The rclcpp component. Only the cameras' frames go through rclcpp, since only it can pass them on without a copy.

#include <rclcpp/rclcpp.hpp>
#include <rclcpp_components/register_node_macro.hpp>
#include <sensor_msgs/msg/compressed_image.hpp>
#include <sensor_msgs/msg/image.hpp>

#include "host.hpp"

namespace image_to_tensor {
namespace {

// No executor serves this subscription. A frame from within the process goes to the node at once, on its publisher's
// thread, which spares it the wait for another thread to wake. One from outside is taken by the waiter.
template <class Message>
class Camera : public Endpoint {
public:
  Camera(rclcpp::Node& node, rclcpp::CallbackGroup::SharedPtr group, const char* topic, rmw_qos_profile_t qos,
         IttOnFrame on_frame) {
    // rclcpp refuses to pass messages on within the process under any other policies.
    const bool can_share = qos.history == RMW_QOS_POLICY_HISTORY_KEEP_LAST && qos.depth > 0 &&
                           qos.durability == RMW_QOS_POLICY_DURABILITY_VOLATILE;
    rclcpp::SubscriptionOptions options;
    options.callback_group = std::move(group);
    options.use_intra_process_comm =
      can_share ? rclcpp::IntraProcessSetting::Enable : rclcpp::IntraProcessSetting::Disable;
    // The node itself says when a camera's policies do not fit.
    options.use_default_callbacks = false;
    const auto callback = [gate = gate, on_frame](
                            std::shared_ptr<const Message> message, const rclcpp::MessageInfo& info) {
      gate->pass([&] { lend(std::move(message), origin_of(info.get_rmw_message_info()), on_frame); });
    };
    const rclcpp::QoS policies{rclcpp::QoSInitialization::from_rmw(qos), qos};
    subscription_ = node.create_subscription<Message>(topic, policies, callback, options);
    if (can_share) receive_at_once();
  }

  void add_to(rcl_wait_set_t& set) override {
    check(rcl_wait_set_add_subscription(&set, subscription_->get_subscription_handle().get(), &index_));
  }

  void dispatch(const rcl_wait_set_t& set) override {
    if (!set.subscriptions[index_]) return;
    auto message = subscription_->create_message();
    rclcpp::MessageInfo info{rmw_get_zero_initialized_message_info()};
    if (subscription_->take_type_erased(message.get(), info)) subscription_->handle_message(message, info);
  }

private:
  void receive_at_once() {
    // The queue owns this callback, and so outlives it.
    auto* queue = subscription_->get_intra_process_waitable().get();
    subscription_->set_on_new_intra_process_message_callback([queue](std::size_t count) {
      for (; count > 0; --count) {
        if (auto message = queue->take_data()) queue->execute(message);
      }
    });
  }

  rclcpp::SubscriptionBase::SharedPtr subscription_;
  std::size_t index_ = 0;
};

class Container : public Host {
public:
  explicit Container(rclcpp::Node::SharedPtr node)
  : Host{node->get_node_base_interface()->get_shared_rcl_node_handle()},
    node_{std::move(node)},
    without_executor_{node_->create_callback_group(rclcpp::CallbackGroupType::MutuallyExclusive, false)} {}

  std::vector<rcl_interfaces::msg::Parameter> parameter_overrides() override {
    std::vector<rcl_interfaces::msg::Parameter> parameters;
    for (const auto& [name, value] : node_->get_node_parameters_interface()->get_parameter_overrides()) {
      parameters.push_back(rclcpp::Parameter{name, value}.to_parameter_msg());
    }
    return parameters;
  }

  std::shared_ptr<Endpoint> subscribe_to_camera(
    const char* topic, bool is_compressed, rmw_qos_profile_t qos, IttOnFrame on_frame) override {
    using namespace sensor_msgs::msg;
    if (is_compressed) return std::make_shared<Camera<CompressedImage>>(*node_, without_executor_, topic, qos, on_frame);
    return std::make_shared<Camera<Image>>(*node_, without_executor_, topic, qos, on_frame);
  }

private:
  rclcpp::Node::SharedPtr node_;
  rclcpp::CallbackGroup::SharedPtr without_executor_;
};

// The Rust node serves its parameters itself.
rclcpp::NodeOptions without_parameter_services(rclcpp::NodeOptions options) {
  return options.start_parameter_services(false).start_parameter_event_publisher(false);
}

}  // namespace

class ImageToTensorNode {
public:
  explicit ImageToTensorNode(const rclcpp::NodeOptions& options)
  : node_{std::make_shared<rclcpp::Node>("image_to_tensor", without_parameter_services(options))},
    running_{start_node(std::make_unique<Container>(node_))} {}

  rclcpp::node_interfaces::NodeBaseInterface::SharedPtr get_node_base_interface() const {
    return node_->get_node_base_interface();
  }

private:
  rclcpp::Node::SharedPtr node_;
  RunningNode running_;
};

}  // namespace image_to_tensor

RCLCPP_COMPONENTS_REGISTER_NODE(image_to_tensor::ImageToTensorNode)
