// A detector that calls the C++ API in its image callback, with its own memory and stream.

#include <image_to_tensor/engine.hpp>
#include <rclcpp_components/register_node_macro.hpp>
#include <sensor_msgs/msg/image.hpp>

#include "detector.hpp"

namespace container_bench {

class EngineDetector : public Detector {
public:
  explicit EngineDetector(const rclcpp::NodeOptions& options)
      : Detector(options),
        engine_(image_to_tensor::Recipe::preset("yolox")
                    .set("backend", gpu_ ? "cuda" : "cpu")
                    .set("threads", declare_parameter<int>("threads"))) {
    subscription_ = create_subscription<Image>(
        "image", declare_image_qos(*this), [this](Image::ConstSharedPtr image) { on_image(*image); });
  }

private:
  using Image = sensor_msgs::msg::Image;

  void on_image(const Image& image) {
    if (gpu_) {
      engine_.convert(image, image_to_tensor::on_device(input_.get(), kTensorBytes, gpu_->stream()));
      gpu_->synchronize();
    } else {
      engine_.convert(image, image_to_tensor::on_host(input_.get(), kTensorBytes));
    }
    report(image.header, input_.get());
  }

  const std::shared_ptr<float[]> input_ = new_network_input();
  image_to_tensor::Engine engine_;
  rclcpp::Subscription<Image>::SharedPtr subscription_;
};

}  // namespace container_bench

RCLCPP_COMPONENTS_REGISTER_NODE(container_bench::EngineDetector)
