// The rclcpp component. The cameras' frames and `tensor/shared` go through rclcpp, since only it can pass them on within
// the process.

#include <rclcpp/rclcpp.hpp>
#include <rclcpp_components/register_node_macro.hpp>
#include <sensor_msgs/msg/compressed_image.hpp>
#include <sensor_msgs/msg/image.hpp>

#include "host.hpp"
#include "shared_tensor.hpp"

namespace image_to_tensor {
namespace {

// rclcpp refuses to pass messages on within the process under any other policies.
bool can_stay_in_process(const rmw_qos_profile_t& qos) {
  return qos.history == RMW_QOS_POLICY_HISTORY_KEEP_LAST && qos.depth > 0 &&
         qos.durability == RMW_QOS_POLICY_DURABILITY_VOLATILE;
}

rclcpp::QoS policies_of(const rmw_qos_profile_t& qos) {
  return rclcpp::QoS{rclcpp::QoSInitialization::from_rmw(qos), qos};
}

template <class Options>
Options options_for(const rmw_qos_profile_t& qos, rclcpp::CallbackGroup::SharedPtr group) {
  Options options;
  options.callback_group = std::move(group);
  options.use_intra_process_comm =
    can_stay_in_process(qos) ? rclcpp::IntraProcessSetting::Enable : rclcpp::IntraProcessSetting::Disable;
  // The node itself says when policies do not fit.
  options.use_default_callbacks = false;
  return options;
}

// No executor serves this subscription. A frame from within the process goes to the node at once, on its publisher's
// thread, which spares it the wait for another thread to wake. One from outside is taken by the waiter.
template <class Message>
class Camera : public Endpoint {
public:
  Camera(rclcpp::Node& node, rclcpp::CallbackGroup::SharedPtr group, const char* topic, rmw_qos_profile_t qos,
         IttOnFrame on_frame) {
    const auto options = options_for<rclcpp::SubscriptionOptions>(qos, std::move(group));
    const auto callback = [gate = gate, on_frame](
                            std::shared_ptr<const Message> message, const rclcpp::MessageInfo& info) {
      gate->pass([&] { lend(std::move(message), origin_of(info.get_rmw_message_info()), on_frame); });
    };
    subscription_ = node.create_subscription<Message>(topic, policies_of(qos), callback, options);
    if (can_stay_in_process(qos)) receive_at_once();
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

class SharedTensorPublisher : public Endpoint {
public:
  SharedTensorPublisher(
    rclcpp::Node& node, rclcpp::CallbackGroup::SharedPtr group, const char* topic, rmw_qos_profile_t qos)
  : publisher_{node.create_publisher<SharedTensor>(
      topic, policies_of(qos), options_for<rclcpp::PublisherOptions>(qos, std::move(group)))} {}

  void send(const void* message) override { publisher_->publish(copy_shared_tensor(message)); }
  std::size_t count_subscribers() override { return subscribers_of(*publisher_->get_publisher_handle()); }

private:
  rclcpp::Publisher<SharedTensor>::SharedPtr publisher_;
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

  std::shared_ptr<Endpoint> advertise_shared_tensors(const char* topic, rmw_qos_profile_t qos) override {
    return std::make_shared<SharedTensorPublisher>(*node_, without_executor_, topic, qos);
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
