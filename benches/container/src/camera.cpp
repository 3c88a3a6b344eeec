// A camera driver, which publishes from a thread of its own: frames to warm up, to time, and to check.

#include <algorithm>
#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <ctime>
#include <random>
#include <thread>
#include <vector>

#include <rclcpp_components/register_node_macro.hpp>
#include <sensor_msgs/msg/image.hpp>

#include "frames.hpp"

namespace container_bench {

class Camera : public rclcpp::Node {
public:
  explicit Camera(const rclcpp::NodeOptions& options)
      : Node("camera", options),
        timed_frames_(declare_parameter<int>("frames")),
        publisher_(create_publisher<Image>("image", declare_image_qos(*this))) {
    std::generate(noise_.begin(), noise_.end(), std::mt19937());
    thread_ = std::thread([this] { run(); });
  }

  ~Camera() override {
    is_stopping_ = true;
    thread_.join();
  }

private:
  using Image = sensor_msgs::msg::Image;

  static constexpr int kWarmUpFrames = 30;
  // There are several because a middleware may lose some.
  static constexpr int kCheckedFrames = 5;
  static constexpr std::chrono::nanoseconds kPeriod{1'000'000'000 / 30};

  bool is_running() const { return !is_stopping_ && rclcpp::ok(); }

  static std::int64_t nanoseconds_on(clockid_t clock) {
    timespec time{};
    clock_gettime(clock, &time);
    return time.tv_sec * 1'000'000'000 + time.tv_nsec;
  }

  // The container's CPU time, without what the camera has spent on making its frames.
  std::int64_t cpu_of_the_rest() const { return nanoseconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu_for_pixels_; }

  void run() {
    while (is_running() && publisher_->get_subscription_count() == 0) std::this_thread::sleep_for(kPeriod);
    due_ = std::chrono::steady_clock::now();
    std::size_t offset = 0;
    for (int i = 0; i < kWarmUpFrames; ++i) publish(kWarmUp, ++offset);
    const std::int64_t cpu_at_start = cpu_of_the_rest();
    for (int i = 0; i < timed_frames_; ++i) publish(kTimed, ++offset);
    std::printf("cpu %" PRId64 "\n", (cpu_of_the_rest() - cpu_at_start) / timed_frames_);
    for (int i = 0; i < kCheckedFrames; ++i) publish(kChecked, 0);
    std::puts("finished");
    std::fflush(stdout);
  }

  // Each offset into the noise gives other pixels.
  void publish(const char* purpose, std::size_t offset) {
    if (!is_running()) return;
    std::this_thread::sleep_until(due_ += kPeriod);
    const std::int64_t cpu_at_start = nanoseconds_on(CLOCK_THREAD_CPUTIME_ID);
    auto image = std::make_unique<Image>();
    image->header.frame_id = purpose;
    image->width = kFrameWidth;
    image->height = kFrameHeight;
    image->step = kFrameWidth * 3;
    image->encoding = "bgr8";
    const std::uint8_t* pixels = noise_.data() + offset % kFrameBytes;
    image->data.assign(pixels, pixels + kFrameBytes);
    cpu_for_pixels_ += nanoseconds_on(CLOCK_THREAD_CPUTIME_ID) - cpu_at_start;
    image->header.stamp = rclcpp::Time(nanoseconds_now());
    publisher_->publish(std::move(image));
  }

  const int timed_frames_;
  const rclcpp::Publisher<Image>::SharedPtr publisher_;
  std::vector<std::uint8_t> noise_ = std::vector<std::uint8_t>(2 * kFrameBytes);
  std::chrono::steady_clock::time_point due_;
  std::int64_t cpu_for_pixels_ = 0;
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;
};

}  // namespace container_bench

RCLCPP_COMPONENTS_REGISTER_NODE(container_bench::Camera)
