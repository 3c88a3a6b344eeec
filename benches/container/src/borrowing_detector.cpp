// A detector that borrows its tensors from `tensor/shared`.

#include <image_to_tensor_client/tensor_reader.hpp>
#include <rclcpp_components/register_node_macro.hpp>

#include "detector.hpp"

namespace container_bench {

class BorrowingDetector : public Detector {
public:
  explicit BorrowingDetector(const rclcpp::NodeOptions& options) : Detector(options) {
    subscription_ = create_subscription<SharedTensor>(
        "tensor/shared", 5, [this](SharedTensor::ConstSharedPtr message) { on_tensor(*message); });
  }

private:
  using SharedTensor = image_to_tensor_msgs::msg::SharedTensor;

  void on_tensor(const SharedTensor& message) {
    try {
      const auto tensor = gpu_ ? reader_.borrow(message, gpu_->stream()) : reader_.borrow(message);
      report(message.header, gpu_ ? tensor.device_data() : tensor.host_data());
    } catch (const image_to_tensor_client::Expired&) {
      // The frame counts as one that did not arrive.
    }
  }

  image_to_tensor_client::TensorReader reader_;
  rclcpp::Subscription<SharedTensor>::SharedPtr subscription_;
};

}  // namespace container_bench

RCLCPP_COMPONENTS_REGISTER_NODE(container_bench::BorrowingDetector)
