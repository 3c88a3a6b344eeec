// A camera and a detector for ROS's own container, which pass their messages on within the process.

#include <image_to_tensor/engine.hpp>
#include <image_to_tensor_client/tensor_reader.hpp>
#include <rclcpp/rclcpp.hpp>
#include <rclcpp_components/register_node_macro.hpp>
#include <sensor_msgs/msg/image.hpp>

namespace in_process {

using image_to_tensor_msgs::msg::SharedTensor;
using sensor_msgs::msg::Image;
using Bytes = std::vector<std::uint8_t>;

#if __has_include(<rosidl_buffer/buffer.hpp>)
// Memory that rosidl::Buffer gives no pointer to, as it gives none to a GPU's.
class Elsewhere : public rosidl::BufferImplBase<std::uint8_t> {
public:
  explicit Elsewhere(Bytes bytes) : bytes_{std::move(bytes)} {}
  std::string get_backend_type() const override { return "elsewhere"; }
  std::size_t size() const override { return bytes_.size(); }
  std::unique_ptr<BufferImplBase> clone() const override { return std::make_unique<Elsewhere>(bytes_); }

  std::unique_ptr<BufferImplBase> to_cpu() const override {
    auto copy = std::make_unique<rosidl::CpuBufferImpl<std::uint8_t>>();
    copy->get_storage() = bytes_;
    return copy;
  }

private:
  Bytes bytes_;
};

void put_elsewhere(Image& image) {
  image.data = rosidl::Buffer<std::uint8_t>{std::make_unique<Elsewhere>(image.data.to_vector())};
}
#else
void put_elsewhere(Image&) { throw std::logic_error{"this ROS keeps every message in CPU memory"}; }
#endif

// Each frame is one grey level, which is the last byte of its stamp.
class Camera : public rclcpp::Node {
public:
  explicit Camera(rclcpp::NodeOptions options)
  : Node{"camera", options.use_intra_process_comms(true)}, is_elsewhere_{declare_parameter("is_elsewhere", false)} {
    image_to_tensor::Engine engine{image_to_tensor::Recipe{}.set("backend", "cpu").set("width", 1).set("height", 1)};
    std::array<float, 3> pixel{};
    engine.convert(*frame(77), image_to_tensor::on_host(pixel.data(), sizeof pixel));
    RCLCPP_INFO(get_logger(), "the C++ API gave %.0f", pixel[0]);
  }

private:
  std::unique_ptr<Image> frame(int number) const {
    auto image = std::make_unique<Image>();
    image->header.stamp.sec = number;
    image->width = image->height = image->step = 16;
    image->encoding = "mono8";
    image->data = Bytes(16 * 16, static_cast<std::uint8_t>(number));
    if (is_elsewhere_) put_elsewhere(*image);
    return image;
  }

  const bool is_elsewhere_;
  int sent_ = 0;
  rclcpp::Publisher<Image>::SharedPtr frames_ = create_publisher<Image>("image", 1);
  rclcpp::TimerBase::SharedPtr timer_ =
    create_wall_timer(std::chrono::milliseconds{10}, [this] { frames_->publish(frame(++sent_)); });
};

class Detector : public rclcpp::Node {
public:
  explicit Detector(rclcpp::NodeOptions options) : Node{"detector", options.use_intra_process_comms(true)} {}

private:
  void detect(const SharedTensor& message, const rclcpp::MessageInfo& info) try {
    const auto tensor = reader_.borrow(message);
    const float level = *static_cast<const float*>(tensor.host_data());
    const char* way = info.get_rmw_message_info().from_intra_process ? "within the process" : "by the middleware";
    RCLCPP_INFO(get_logger(), "frame %d is %.0f, and came %s", message.header.stamp.sec, level, way);
  } catch (const image_to_tensor_client::Expired& error) {
    RCLCPP_INFO(get_logger(), "%s", error.what());
  }

  image_to_tensor_client::TensorReader reader_;
  rclcpp::Subscription<SharedTensor>::SharedPtr tensors_ = create_subscription<SharedTensor>(
    "tensor/shared", 1, [this](const SharedTensor& message, const rclcpp::MessageInfo& info) { detect(message, info); });
};

}  // namespace in_process

RCLCPP_COMPONENTS_REGISTER_NODE(in_process::Camera)
RCLCPP_COMPONENTS_REGISTER_NODE(in_process::Detector)
