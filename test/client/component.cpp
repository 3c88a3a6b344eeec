// Needs the same symbols as an rclcpp component that subscribes to `tensor/shared` and borrows.

#include <image_to_tensor_client/tensor_reader.hpp>
#include <rosidl_runtime_c/message_type_support_struct.h>
#include <rosidl_typesupport_cpp/message_type_support.hpp>

extern "C" const char* type_support_name() {
  const image_to_tensor_client::TensorReader reader;
  using image_to_tensor_msgs::msg::SharedTensor;
  return rosidl_typesupport_cpp::get_message_type_support_handle<SharedTensor>()->typesupport_identifier;
}
