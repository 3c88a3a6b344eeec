// A detector that letterboxes for itself with OpenCV. It reuses its buffers, uploads from pinned memory, and neither
// writes nor uploads the padding after the start.

#include <algorithm>

#include <opencv2/imgproc.hpp>
#include <rclcpp_components/register_node_macro.hpp>
#include <sensor_msgs/msg/image.hpp>

#include "detector.hpp"

namespace container_bench {

class OpenCvDetector : public Detector {
public:
  explicit OpenCvDetector(const rclcpp::NodeOptions& options) : Detector(options) {
    cv::setNumThreads(declare_parameter<int>("threads"));
    for (cv::Mat& channel : channels_) channel.create(resized_.size(), CV_8UC1);
    std::fill_n(blob_.get(), kTensorElements, kPadding);
    if (gpu_) upload(kTensorSide);
    subscription_ = create_subscription<Image>(
        "image", declare_image_qos(*this), [this](Image::ConstSharedPtr image) { on_image(*image); });
  }

private:
  using Image = sensor_msgs::msg::Image;

  static constexpr float kPadding = 114;
  static constexpr int kContentRows = kTensorSide * kFrameHeight / kFrameWidth;
  static constexpr std::size_t kPlaneElements = kTensorSide * kTensorSide;

  void on_image(const Image& image) {
    const cv::Mat frame(image.height, image.width, CV_8UC3, const_cast<std::uint8_t*>(image.data.data()), image.step);
    cv::resize(frame, resized_, resized_.size(), 0, 0, cv::INTER_LINEAR);
    // OpenCV spreads `resize` over its threads, but not `split` or `convertTo`.
    cv::parallel_for_({0, kContentRows}, [this](const cv::Range& rows) { store(rows); }, cv::getNumThreads());
    if (gpu_) upload(kContentRows);
    report(image.header, input_.get());
  }

  void store(const cv::Range& rows) {
    cv::Mat channels[] = {channels_[0].rowRange(rows), channels_[1].rowRange(rows), channels_[2].rowRange(rows)};
    cv::split(resized_.rowRange(rows), channels);
    for (int i = 0; i < 3; ++i) {
      const cv::Mat plane(kTensorSide, kTensorSide, CV_32FC1, blob_.get() + i * kPlaneElements);
      channels[i].convertTo(plane.rowRange(rows), CV_32F);
    }
  }

  void upload(int rows) {
    for (std::size_t start = 0; start < kTensorElements; start += kPlaneElements) {
      gpu_->queue_upload(input_.get() + start, blob_.get() + start, rows * kTensorSide * sizeof(float));
    }
    gpu_->synchronize();
  }

  const std::shared_ptr<float[]> input_ = new_network_input();
  const std::shared_ptr<float[]> blob_ = gpu_ ? gpu_->pinned_memory(kTensorBytes) : input_;
  cv::Mat resized_ = cv::Mat(kContentRows, kTensorSide, CV_8UC3);
  cv::Mat channels_[3];
  rclcpp::Subscription<Image>::SharedPtr subscription_;
};

}  // namespace container_bench

RCLCPP_COMPONENTS_REGISTER_NODE(container_bench::OpenCvDetector)
