// What every detector does with a usable tensor: it prints a line for run.py, and runs no network.
#pragma once

#include <cinttypes>
#include <cstdio>
#include <optional>
#include <string>

#include <std_msgs/msg/header.hpp>

#include "frames.hpp"
#include "gpu.hpp"

namespace container_bench {

constexpr int kTensorSide = 640;
constexpr std::size_t kTensorElements = 3 * kTensorSide * kTensorSide;
constexpr std::size_t kTensorBytes = kTensorElements * sizeof(float);

class Detector : public rclcpp::Node {
protected:
  explicit Detector(const rclcpp::NodeOptions& options) : Node("detector", options) {
    if (declare_parameter<std::string>("backend") == "cuda") gpu_.emplace();
  }

  // The network's input is on the GPU if there is one.
  std::shared_ptr<float[]> new_network_input() const {
    return gpu_ ? gpu_->device_memory(kTensorBytes) : std::shared_ptr<float[]>(new float[kTensorElements]);
  }

  // This stops the frame's clock, so `tensor` must be complete.
  void report(const std_msgs::msg::Header& header, const void* tensor) const {
    const std::int64_t now = nanoseconds_now();
    if (header.frame_id == kTimed) std::printf("latency %" PRId64 "\n", now - rclcpp::Time(header.stamp).nanoseconds());
    if (header.frame_id == kChecked) std::printf("hash %016zx\n", std::hash<std::string>()(bytes_of(tensor)));
    std::fflush(stdout);
  }

  std::optional<Gpu> gpu_;

private:
  std::string bytes_of(const void* tensor) const {
    if (!gpu_) return {static_cast<const char*>(tensor), kTensorBytes};
    std::string bytes(kTensorBytes, '\0');
    gpu_->queue_download(bytes.data(), tensor, kTensorBytes);
    gpu_->synchronize();
    return bytes;
  }
};

}  // namespace container_bench
