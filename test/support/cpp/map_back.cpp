// Maps points and boxes back to the camera, with the C++ API or with the client's headers.
// Usage: map_back engine|client letterbox|lens
// It reads a letterbox or a camera_info, as `read_letterbox` and `read_camera_info` have them. Then it answers each
// "point X Y" and "box X1 Y1 X2 Y2" with a line of numbers.

#include <iomanip>
#include <iostream>

#include <image_to_tensor/engine.hpp>
#include <image_to_tensor_client/geometry.hpp>
#include <image_to_tensor_client/lens.hpp>
#include <sensor_msgs/msg/camera_info.hpp>

namespace {

namespace engine = image_to_tensor;
namespace client = image_to_tensor_client;

template <class Numbers>
void read(Numbers& numbers) {
  for (auto& number : numbers) std::cin >> number;
}

template <class Letterbox>
Letterbox read_letterbox() {
  Letterbox letterbox{};
  std::cin >> letterbox.source_width >> letterbox.source_height;
  read(letterbox.to_source);
  return letterbox;
}

sensor_msgs::msg::CameraInfo read_camera_info() {
  sensor_msgs::msg::CameraInfo info;
  std::size_t coefficients = 0;
  std::cin >> std::quoted(info.distortion_model) >> info.width >> info.height >> info.binning_x >> info.binning_y;
  std::cin >> info.roi.x_offset >> info.roi.y_offset >> info.roi.width >> info.roi.height >> coefficients;
  info.d.resize(coefficients);
  read(info.d);
  read(info.k);
  read(info.r);
  read(info.p);
  return info;
}

template <class Numbers, class Map>
void answer(Map map) {
  Numbers given;
  read(given);
  for (const double number : map(given)) std::cout << std::setprecision(17) << number << ' ';
  std::cout << '\n';
}

template <class MapPoint, class MapBox>
void answer_all(MapPoint map_point, MapBox map_box) {
  for (std::string kind; std::cin >> kind;) {
    if (kind == "point") answer<client::Point>(map_point);
    if (kind == "box") answer<client::Box>(map_box);
  }
}

}  // namespace

int main(int, char** arguments) {
  const std::string job = std::string{arguments[1]} + ' ' + arguments[2];
  if (job == "engine letterbox") {
    const auto letterbox = read_letterbox<engine::Letterbox>();
    answer_all([&](auto point) { return engine::point_to_source(point, letterbox); },
               [&](auto box) { return engine::box_to_source(box, letterbox); });
  } else if (job == "client letterbox") {
    const auto letterbox = read_letterbox<image_to_tensor_msgs::msg::Letterbox>();
    answer_all([&](auto point) { return client::point_to_source(point, letterbox); },
               [&](auto box) { return client::box_to_source(box, letterbox); });
  } else if (job == "engine lens") {
    const engine::Calibration calibration{read_camera_info()};
    answer_all([&](auto point) { return calibration.point_to_raw(point); },
               [&](auto box) { return calibration.box_to_raw(box); });
  } else if (job == "client lens") {
    const auto info = read_camera_info();
    answer_all([&](auto point) { return client::point_to_raw(point, info); },
               [&](auto box) { return client::box_to_raw(box, info); });
  }
}
