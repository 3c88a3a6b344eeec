// Reads a file that holds one serialised message.
#pragma once

#include <fstream>
#include <iterator>
#include <stdexcept>
#include <string>
#include <vector>

#include <rmw/rmw.h>
#include <rosidl_typesupport_cpp/message_type_support.hpp>

template <class Message>
Message read(const std::string& path) {
  std::ifstream file{path, std::ios::binary};
  std::vector<std::uint8_t> bytes{std::istreambuf_iterator<char>{file}, {}};
  const rmw_serialized_message_t view{bytes.data(), bytes.size(), bytes.size(), rcutils_get_default_allocator()};
  Message message;
  if (rmw_deserialize(&view, rosidl_typesupport_cpp::get_message_type_support_handle<Message>(), &message)) {
    throw std::logic_error{path};
  }
  return message;
}
