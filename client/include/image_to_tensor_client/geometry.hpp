// Maps a network's results back to the camera image.
#pragma once

#include <algorithm>
#include <array>

#include <image_to_tensor_msgs/msg/letterbox.hpp>

namespace image_to_tensor_client {

using Point = std::array<double, 2>;  // x, y. Pixel (0, 0) spans 0..1.
using Box = std::array<double, 4>;    // x1, y1, x2, y2

inline Point point_to_source(const Point& point, const image_to_tensor_msgs::msg::Letterbox& letterbox) {
  const auto& m = letterbox.to_source;
  return {m[0] * point[0] + m[1] * point[1] + m[2], m[3] * point[0] + m[4] * point[1] + m[5]};
}

// The corners are sorted again, since a rotation or flip swaps them, and clipped to the frame.
inline Box box_to_source(const Box& box, const image_to_tensor_msgs::msg::Letterbox& letterbox) {
  const Point a = point_to_source({box[0], box[1]}, letterbox), b = point_to_source({box[2], box[3]}, letterbox);
  const auto clip_x = [&](double x) { return std::clamp<double>(x, 0, letterbox.source_width); };
  const auto clip_y = [&](double y) { return std::clamp<double>(y, 0, letterbox.source_height); };
  return {clip_x(std::min(a[0], b[0])), clip_y(std::min(a[1], b[1])), clip_x(std::max(a[0], b[0])),
          clip_y(std::max(a[1], b[1]))};
}

}  // namespace image_to_tensor_client
