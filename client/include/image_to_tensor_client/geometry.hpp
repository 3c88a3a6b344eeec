// Maps a network's results back to the camera image.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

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

// A box that was found in one entry of a batch, such as a tile.
struct EntryBox {
  std::size_t entry;
  Box box;
};

// Each box in its entry's whole frame. An entry that the batch does not have throws std::out_of_range.
inline std::vector<Box> batch_boxes_to_source(const std::vector<EntryBox>& found,
                                              const std::vector<image_to_tensor_msgs::msg::Letterbox>& letterboxes) {
  std::vector<Box> boxes;
  for (const auto& [entry, box] : found) boxes.push_back(box_to_source(box, letterboxes.at(entry)));
  return boxes;
}

}  // namespace image_to_tensor_client
