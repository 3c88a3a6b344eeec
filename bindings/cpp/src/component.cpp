// The rclcpp component. Only the cameras' frames go through rclcpp, since only it can pass them on without a copy.

#include <atomic>
#include <chrono>
#include <thread>

#include <rclcpp/rclcpp.hpp>
#include <rclcpp_components/register_node_macro.hpp>
#include <sensor_msgs/msg/compressed_image.hpp>
#include <sensor_msgs/msg/image.hpp>

#include "host.hpp"

namespace image_to_tensor {
namespace {

struct Camera : Endpoint {
  rclcpp::SubscriptionBase::SharedPtr subscription;
};

// It has an executor of its own, so that frames are received while the container's runs a detector.
class Container : public Host {
public:
  explicit Container(rclcpp::Node::SharedPtr node)
  : Host{node->get_node_base_interface()->get_shared_rcl_node_handle()},
    node_{std::move(node)},
    cameras_{node_->create_callback_group(rclcpp::CallbackGroupType::MutuallyExclusive, false)},
    executor_{executor_options()} {
    executor_.add_callback_group(cameras_, node_->get_node_base_interface());
    thread_ = std::thread{&Container::receive, this};
  }

  ~Container() override {
    is_stopping_ = true;
    executor_.cancel();
    thread_.join();
  }

  std::vector<rcl_interfaces::msg::Parameter> parameter_overrides() override {
    std::vector<rcl_interfaces::msg::Parameter> parameters;
    for (const auto& [name, value] : node_->get_node_parameters_interface()->get_parameter_overrides()) {
      parameters.push_back(rclcpp::Parameter{name, value}.to_parameter_msg());
    }
    return parameters;
  }

  std::shared_ptr<Endpoint> subscribe_to_camera(
    const char* topic, bool is_compressed, rmw_qos_profile_t qos, IttOnFrame on_frame) override {
    return is_compressed ? subscribe<sensor_msgs::msg::CompressedImage>(topic, qos, on_frame)
                         : subscribe<sensor_msgs::msg::Image>(topic, qos, on_frame);
  }

private:
  rclcpp::ExecutorOptions executor_options() const {
    rclcpp::ExecutorOptions options;
    options.context = node_->get_node_base_interface()->get_context();
    return options;
  }

  template <class Message>
  std::shared_ptr<Endpoint> subscribe(const char* topic, rmw_qos_profile_t qos, IttOnFrame on_frame) {
    // rclcpp refuses to pass messages on within the process under any other policies.
    const bool can_share = qos.history == RMW_QOS_POLICY_HISTORY_KEEP_LAST && qos.depth > 0 &&
                           qos.durability == RMW_QOS_POLICY_DURABILITY_VOLATILE;
    rclcpp::SubscriptionOptions options;
    options.callback_group = cameras_;
    options.use_intra_process_comm =
      can_share ? rclcpp::IntraProcessSetting::Enable : rclcpp::IntraProcessSetting::Disable;
    // The node itself says when a camera's policies do not fit.
    options.use_default_callbacks = false;

    auto camera = std::make_shared<Camera>();
    const auto callback = [gate = camera->gate, on_frame](
                            std::shared_ptr<const Message> message, const rclcpp::MessageInfo& info) {
      gate->pass([&] { lend(std::move(message), origin_of(info.get_rmw_message_info()), on_frame); });
    };
    const rclcpp::QoS policies{rclcpp::QoSInitialization::from_rmw(qos), qos};
    camera->subscription = node_->create_subscription<Message>(topic, policies, callback, options);
    return camera;
  }

  void receive() {
    const auto context = node_->get_node_base_interface()->get_context();
    while (!is_stopping_ && context->is_valid()) {
      try {
        // The limit is for a `cancel` that comes just before the wait begins.
        executor_.spin_once(std::chrono::milliseconds{100});
      } catch (const std::exception& error) {
        rclcpp::Clock clock;
        if (context->is_valid()) RCLCPP_ERROR_THROTTLE(node_->get_logger(), clock, 5000, "%s", error.what());
      }
    }
  }

  rclcpp::Node::SharedPtr node_;
  rclcpp::CallbackGroup::SharedPtr cameras_;
  rclcpp::executors::SingleThreadedExecutor executor_;
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;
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
