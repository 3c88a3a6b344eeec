// Detectors that preprocess for themselves, in the two ways of benches/peers. Both reuse their buffers, upload from
// pinned memory, and never write the padding after the start.

#include <stdexcept>
#include <vector>

#include <opencv2/imgproc.hpp>
#include <rclcpp_components/register_node_macro.hpp>
#include <sensor_msgs/msg/image.hpp>

#include "detector.hpp"
#include "peers.hpp"

namespace container_bench {

class CarefulDetector : public Detector {
protected:
  using Image = sensor_msgs::msg::Image;

  static constexpr int kContentRows = kTensorSide * kFrameHeight / kFrameWidth;

  explicit CarefulDetector(const rclcpp::NodeOptions& options) : Detector(options) {
    const std::vector<float> padding(kTensorElements, 114);
    gpu_.value().queue_upload(input_.get(), padding.data(), kTensorBytes);
    gpu_->synchronize();
    subscription_ = create_subscription<Image>("image", declare_image_qos(*this), [this](Image::ConstSharedPtr image) {
      if (queue(*image) != 0) throw std::runtime_error("the peer has failed");
      gpu_->synchronize();
      report(image->header, input_.get());
    });
  }

  virtual int queue(const Image& image) = 0;

  // For a picture of this size, which becomes the tensor's content.
  static Work work_for(int width, int height) {
    return {kBgr, width, height, width * height * 3, 1, kTensorSide, kTensorSide, kTensorSide, kContentRows, sizeof(float),
            false, false, {0, 0, float(width), float(height)}, {1, 1, 1}, {}};
  }

  unsigned char* pinned() const { return reinterpret_cast<unsigned char*>(pinned_.get()); }
  unsigned char* uploaded() const { return reinterpret_cast<unsigned char*>(uploaded_.get()); }

  const int threads_ = declare_parameter<int>("threads");
  const std::shared_ptr<float[]> input_ = new_network_input();

private:
  const std::shared_ptr<float[]> pinned_ = gpu_.value().pinned_memory(kFrameBytes);
  const std::shared_ptr<float[]> uploaded_ = gpu_.value().device_memory(kFrameBytes);
  rclcpp::Subscription<Image>::SharedPtr subscription_;
};

// Stages the whole frame, and resizes it on the GPU.
class StagingDetector : public CarefulDetector {
public:
  explicit StagingDetector(const rclcpp::NodeOptions& options) : CarefulDetector(options) {}

private:
  int queue(const Image& image) override {
    const int status = stage(image.data.data(), kFrameBytes, threads_, pinned(), uploaded(), gpu_->stream());
    return status | plain_kernel(work_for(kFrameWidth, kFrameHeight), uploaded(), input_.get(), nullptr, gpu_->stream());
  }
};

// Resizes on the CPU, uploads the bytes, and makes floats of them on the GPU.
class OpenCvDetector : public CarefulDetector {
public:
  explicit OpenCvDetector(const rclcpp::NodeOptions& options) : CarefulDetector(options) { cv::setNumThreads(threads_); }

private:
  int queue(const Image& image) override {
    const cv::Mat frame(image.height, image.width, CV_8UC3, const_cast<std::uint8_t*>(image.data.data()), image.step);
    cv::Mat resized(kContentRows, kTensorSide, CV_8UC3, pinned());
    cv::resize(frame, resized, resized.size(), 0, 0, cv::INTER_LINEAR);
    gpu_->queue_upload(uploaded(), pinned(), resized.total() * 3);
    return cut_tiles(work_for(kTensorSide, kContentRows), kTensorSide, uploaded(), input_.get(), gpu_->stream());
  }
};

}  // namespace container_bench

RCLCPP_COMPONENTS_REGISTER_NODE(container_bench::StagingDetector)
RCLCPP_COMPONENTS_REGISTER_NODE(container_bench::OpenCvDetector)
