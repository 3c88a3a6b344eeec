// Maps results in a rectified image back to the raw frame.
// `CameraInfo` is sensor_msgs/CameraInfo: the camera's own message, and not the one on `tensor/camera_info`.
#pragma once

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <initializer_list>
#include <stdexcept>
#include <string>

#include <image_to_tensor_client/geometry.hpp>

namespace image_to_tensor_client {
namespace detail {

// Where a pixel of the rectified sensor looks, as x and y at a depth of one in the camera's own axes.
template <class CameraInfo>
Point ray(const Point& pixel, const CameraInfo& info) {
  const auto& p = info.p;
  const auto& r = info.r;
  const double y = (pixel[1] - p[6]) / p[5], x = (pixel[0] - p[2] - p[1] * y) / p[0];
  const double depth = r[2] * x + r[5] * y + r[8];
  return {(r[0] * x + r[3] * y + r[6]) / depth, (r[1] * x + r[4] * y + r[7]) / depth};
}

// Whether a distortion model has one of these names, however it is spelt.
inline bool is_one_of(const std::string& model, std::initializer_list<const char*> names) {
  std::string plain;
  for (const unsigned char letter : model) {
    if (std::isalpha(letter)) plain += static_cast<char>(std::tolower(letter));
  }
  return std::find(names.begin(), names.end(), plain) != names.end();
}

template <class CameraInfo>
Point distort(const Point& ray, const CameraInfo& info) {
  std::array<double, 14> d{};
  std::copy_n(info.d.begin(), std::min(info.d.size(), d.size()), d.begin());
  const std::string& model = info.distortion_model;
  const double x = ray[0], y = ray[1], r2 = x * x + y * y;
  if (is_one_of(model, {"equidistant", "fisheye", "equi", "kannalabrandt"})) {
    const double radius = std::sqrt(r2), angle = std::atan(radius), a2 = angle * angle;
    const double scale = radius > 0 ? angle * (1 + (((d[3] * a2 + d[2]) * a2 + d[1]) * a2 + d[0]) * a2) / radius : 1;
    return {x * scale, y * scale};
  }
  if (!is_one_of(model, {"plumbbob", "rationalpolynomial", "radtan", "radialtangential", "brownconrady"})) {
    throw std::invalid_argument("the node cannot have rectified by the distortion model " + model);
  }
  const auto [k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4, tilt_x, tilt_y] = d;
  const double radial = (1 + ((k3 * r2 + k2) * r2 + k1) * r2) / (1 + ((k6 * r2 + k5) * r2 + k4) * r2);
  const double across = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x) + s1 * r2 + s2 * r2 * r2;
  const double down = y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y + s3 * r2 + s4 * r2 * r2;
  // The sensor may be tilted against the optical axis.
  const double sin_x = std::sin(tilt_x), cos_x = std::cos(tilt_x), sin_y = std::sin(tilt_y), cos_y = std::cos(tilt_y);
  const double depth = sin_y * across - cos_y * sin_x * down + cos_y * cos_x;
  return {cos_x * across / depth, (cos_y * down - sin_x * sin_y * across) / depth};
}

}  // namespace detail

template <class CameraInfo>
Point point_to_raw(const Point& point, const CameraInfo& info) {
  if (info.k[0] == 0) throw std::invalid_argument("the camera_info's K is zero, so the camera is not calibrated");
  if (std::all_of(info.d.begin(), info.d.end(), [](double coefficient) { return coefficient == 0; })) return point;
  // The matrices count between the centres of the sensor's pixels.
  const auto across = std::max(info.binning_x, 1u), down = std::max(info.binning_y, 1u);
  const double left = info.roi.x_offset / across - 0.5, top = info.roi.y_offset / down - 0.5;
  const auto [x, y] = detail::distort(detail::ray({(point[0] + left) * across, (point[1] + top) * down}, info), info);
  return {(info.k[0] * x + info.k[2]) / across - left, (info.k[4] * y + info.k[5]) / down - top};
}

// The smallest box in the raw frame around this one, whose edges the lens bends.
template <class CameraInfo>
Box box_to_raw(const Box& box, const CameraInfo& info) {
  constexpr int kSteps = 32;
  const double width = (info.roi.width ? info.roi.width : info.width) / std::max(info.binning_x, 1u);
  const double height = (info.roi.height ? info.roi.height : info.height) / std::max(info.binning_y, 1u);
  Box around{width, height, 0, 0};
  for (int step = 0; step <= kSteps; ++step) {
    const double x = box[0] + (box[2] - box[0]) * step / kSteps, y = box[1] + (box[3] - box[1]) * step / kSteps;
    for (const Point& edge : {Point{x, box[1]}, Point{x, box[3]}, Point{box[0], y}, Point{box[2], y}}) {
      const Point raw = point_to_raw(edge, info);
      const double u = std::clamp(raw[0], 0.0, width), v = std::clamp(raw[1], 0.0, height);
      around = {std::min(around[0], u), std::min(around[1], v), std::max(around[2], u), std::max(around[3], v)};
    }
  }
  return around;
}

}  // namespace image_to_tensor_client
