// What the camera and the detectors agree on.
#pragma once

#include <chrono>
#include <cstdint>

#include <rclcpp/node.hpp>

namespace container_bench {

constexpr int kFrameWidth = 1920;
constexpr int kFrameHeight = 1080;
constexpr std::size_t kFrameBytes = kFrameWidth * kFrameHeight * 3;

// A frame's `frame_id` says what it is for, because the header reaches every kind of detector.
constexpr char kWarmUp[] = "warm_up";
constexpr char kTimed[] = "timed";
constexpr char kChecked[] = "checked";

// This is the clock that cameras stamp with, and it is the same in every process.
inline std::int64_t nanoseconds_now() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

inline rclcpp::QoS declare_image_qos(rclcpp::Node& node) {
  rclcpp::QoS qos = rclcpp::SensorDataQoS();
  return node.declare_parameter<bool>("reliable") ? qos.reliable() : qos;
}

}  // namespace container_bench
