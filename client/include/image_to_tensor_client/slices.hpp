// Gives a model with a fixed batch all the entries of one tensor, a few at a time and without a copy.
//
//   for (const auto& slice : slices(message.info, 1)) {
//     context->setTensorAddress("images", static_cast<char*>(tensor.device_data()) + slice.offset);
//     context->enqueueV3(stream);
//   }
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include <image_to_tensor_msgs/msg/tensor_info.hpp>

namespace image_to_tensor_client {

struct Slice {
  // Bytes from the start of the tensor.
  std::size_t offset;
  // The slice's own shape and letterboxes. A row that only fills the batch has an empty letterbox, as padding has.
  image_to_tensor_msgs::msg::TensorInfo info;
  // For each row, its entry's number in the whole tensor. A row that only fills the batch has none.
  std::vector<std::optional<std::size_t>> entries;
};

// Every slice has `batch_size` rows, so the last may begin with entries that the one before had.
// Throws std::invalid_argument if the tensor has some entries, but too few for one slice.
inline std::vector<Slice> slices(const image_to_tensor_msgs::msg::TensorInfo& info, std::size_t batch_size) {
  const std::size_t count = info.letterboxes.size();
  if (batch_size == 0) throw std::invalid_argument("a slice needs at least one entry: give the model's batch size");
  if (info.shape.size() != 4 || static_cast<std::size_t>(info.shape[0]) != count) {
    throw std::invalid_argument("the info's shape does not fit its letterboxes: give message.info");
  }
  if (count > 0 && count < batch_size) {
    const std::string wanted = std::to_string(batch_size);
    throw std::invalid_argument("the tensor has " + std::to_string(count) + " entries, and the model takes " + wanted +
                                ": if there are never more than that, set the node's `batch_size: " + wanted +
                                "`, which pads the tensor. Otherwise export the model with a batch of 1");
  }
  const std::size_t entry_bytes = info.shape[1] * info.shape[2] * info.shape[3] * info.dtype_bits / 8;
  auto blank = info;
  blank.shape[0] = batch_size;
  blank.letterboxes.assign(batch_size, image_to_tensor_msgs::msg::Letterbox());

  std::vector<Slice> found;
  for (std::size_t first_new = 0; first_new < count; first_new += batch_size) {
    const std::size_t first = std::min(first_new, count - batch_size);
    Slice slice{first * entry_bytes, blank, std::vector<std::optional<std::size_t>>(batch_size)};
    for (std::size_t entry = first_new; entry < first + batch_size; ++entry) {
      slice.info.letterboxes[entry - first] = info.letterboxes[entry];
      slice.entries[entry - first] = entry;
    }
    found.push_back(std::move(slice));
  }
  return found;
}

}  // namespace image_to_tensor_client
