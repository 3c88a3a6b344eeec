// The node's message on `tensor/shared`, as C++ has it. Only in that form can rclcpp pass it on within the process.
#pragma once

#include <algorithm>
#include <memory>

#include <image_to_tensor_msgs/msg/shared_tensor.h>

#include <image_to_tensor_msgs/msg/shared_tensor.hpp>

namespace image_to_tensor {

using image_to_tensor_msgs::msg::SharedTensor;

inline bool is_shared_tensor(const void* type_support) {
  return type_support == ROSIDL_GET_MSG_TYPE_SUPPORT(image_to_tensor_msgs, msg, SharedTensor);
}

inline void copy(const std_msgs__msg__Header& from, std_msgs::msg::Header& to) {
  to.stamp.sec = from.stamp.sec;
  to.stamp.nanosec = from.stamp.nanosec;
  to.frame_id = from.frame_id.data;
}

inline void copy(const image_to_tensor_msgs__msg__Letterbox& from, image_to_tensor_msgs::msg::Letterbox& to) {
  copy(from.header, to.header);
  to.source_width = from.source_width;
  to.source_height = from.source_height;
  to.content_width = from.content_width;
  to.content_height = from.content_height;
  to.pad_left = from.pad_left;
  to.pad_top = from.pad_top;
  to.scale_x = from.scale_x;
  to.scale_y = from.scale_y;
  std::copy_n(from.to_source, to.to_source.size(), to.to_source.begin());
}

inline void copy(const image_to_tensor_msgs__msg__TensorInfo& from, image_to_tensor_msgs::msg::TensorInfo& to) {
  to.dtype_code = from.dtype_code;
  to.dtype_bits = from.dtype_bits;
  to.shape.assign(from.shape.data, from.shape.data + from.shape.size);
  to.layout = from.layout.data;
  to.color_order = from.color_order.data;
  to.divide_by = from.divide_by;
  to.mean.assign(from.mean.data, from.mean.data + from.mean.size);
  to.std.assign(from.std.data, from.std.data + from.std.size);
  to.quant_scale = from.quant_scale;
  to.quant_zero_point = from.quant_zero_point;
  to.letterboxes.resize(from.letterboxes.size);
  for (std::size_t entry = 0; entry < from.letterboxes.size; ++entry) {
    copy(from.letterboxes.data[entry], to.letterboxes[entry]);
  }
}

inline std::unique_ptr<SharedTensor> copy_shared_tensor(const void* message) {
  const auto& from = *static_cast<const image_to_tensor_msgs__msg__SharedTensor*>(message);
  auto to = std::make_unique<SharedTensor>();
  copy(from.header, to->header);
  copy(from.info, to->info);
  to->protocol_version = from.protocol_version;
  to->device = from.device.data;
  to->endpoint = from.endpoint.data;
  to->slot = from.slot;
  to->sequence = from.sequence;
  return to;
}

}  // namespace image_to_tensor
