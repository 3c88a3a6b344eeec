// Converts serialised messages with the C++ API, as one batch if there are several.
// Usage: convert_messages PARAMS_FILE BACKEND MEMORY OUTPUT MESSAGE...
// MEMORY is host, device, stream or resident (the frames too), or a mistake: small, large, misplaced or null (the
// frames), or inside (the destination is within the frame).
// With "parts" it joins the tensors of a split batch. A file's extension is its message's type, and a CameraInfo or
// Regions is for the frame before it. It prints the shape, and the whole tensor's box in the last frame.

#include <dlfcn.h>

#include <fstream>
#include <iostream>
#include <list>

#include <image_to_tensor/engine.hpp>
#include <image_to_tensor_msgs/msg/regions.hpp>
#include <sensor_msgs/msg/camera_info.hpp>
#include <sensor_msgs/msg/compressed_image.hpp>
#include <sensor_msgs/msg/image.hpp>

#include "read_message.hpp"

namespace {

using namespace image_to_tensor;

template <class... Arguments>
void cuda(const char* name, Arguments... arguments) {
  void* function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  if (!function || reinterpret_cast<int (*)(Arguments...)>(function)(arguments...)) throw std::logic_error{name};
}

void* allocate_on_device(std::size_t bytes) {
  void *context = nullptr, *memory = nullptr;
  cuda("cuDevicePrimaryCtxRetain", &context, 0);
  cuda("cuCtxSetCurrent", context);
  cuda("cuMemAlloc_v2", &memory, (bytes + 3) / 4 * 4);
  return memory;
}

Frame uploaded(const sensor_msgs::msg::Image& image) {
  void* pixels = allocate_on_device(image.data.size());
  cuda("cuMemcpyHtoD_v2", pixels, image.data.data(), image.data.size());
  cuda("cuCtxSynchronize");
  return {pixels, image.data.size(), image.width, image.height, image.step, image.encoding, Memory::device};
}

TensorInfo convert(Engine& engine, const std::vector<Frame>& frames, const std::string& memory, std::string& tensor) {
  if (memory == "host") return engine.convert(frames, on_host(tensor.data(), tensor.size()));
  if (memory == "parts") {
    const TensorInfo info = engine.describe(frames);
    tensor.resize(info.parts * info.bytes);
    for (std::size_t n = 0; n < info.parts; ++n) engine.convert_part(frames, n, on_host(&tensor[n * info.bytes], info.bytes));
    return info;
  }
  if (memory == "null") return engine.convert(Frame{nullptr, 192, 8, 8, 24, "rgb8"}, on_host(tensor.data(), tensor.size()));
  if (memory == "inside") {
    return engine.convert(Frame{&tensor[100], 192, 8, 8, 24, "rgb8"}, on_host(tensor.data(), tensor.size()));
  }
  if (memory == "small") return engine.convert(frames, on_host(tensor.data(), tensor.size() - 4));
  if (memory == "large") {
    tensor.resize(tensor.size() * 2);
    return engine.convert(frames, on_host(tensor.data(), tensor.size()));
  }
  constexpr unsigned kNonBlocking = 1;
  void* binding = allocate_on_device(tensor.size());
  CUstream_st* stream = nullptr;
  cuda("cuStreamCreate", &stream, kNonBlocking);
  const auto info = engine.convert(
    frames, memory == "device" ? on_device(binding, tensor.size()) : on_device(binding, tensor.size(), stream));
  cuda("cuMemcpyDtoHAsync_v2", tensor.data(), binding, tensor.size(), stream);
  cuda("cuStreamSynchronize", stream);
  return info;
}

}  // namespace

int main(int count, char** arguments) try {
  Engine engine{Recipe::load(arguments[1]).set("backend", arguments[2])};
  const std::string memory = arguments[3];
  std::list<sensor_msgs::msg::Image> images;
  std::list<sensor_msgs::msg::CompressedImage> files;
  std::vector<Frame> frames;
  for (const std::string& path : std::vector<std::string>{arguments + 5, arguments + count}) {
    const std::string type = path.substr(path.rfind('.') + 1);
    if (type == "CameraInfo") {
      frames.back() = frames.back().with_calibration(read<sensor_msgs::msg::CameraInfo>(path));
    } else if (type == "Regions") {
      std::vector<Box> boxes;
      for (const auto& box : read<image_to_tensor_msgs::msg::Regions>(path).boxes) boxes.push_back({box.x1, box.y1, box.x2, box.y2});
      frames.back() = frames.back().with_boxes(boxes);
    } else if (type == "CompressedImage") {
      frames.emplace_back(files.emplace_back(read<sensor_msgs::msg::CompressedImage>(path)));
    } else {
      const auto& image = images.emplace_back(read<sensor_msgs::msg::Image>(path));
      const Frame misplaced{
        image.data.data(), image.data.size(), image.width, image.height, image.step, image.encoding, Memory::device};
      frames.push_back(memory == "resident" ? uploaded(image) : memory == "misplaced" ? misplaced : Frame{image});
    }
  }

  std::string tensor(engine.describe(frames).bytes, '\x7f');
  const TensorInfo info = convert(engine, frames, memory, tensor);
  std::ofstream{arguments[4], std::ios::binary} << tensor;
  for (const auto side : info.shape) std::cout << side << ' ';
  for (const double corner : box_to_source({0, 0, 1e4, 1e4}, info.letterboxes.back())) std::cout << corner << ' ';
} catch (const Error& error) {
  std::cout << "Error: " << error.what();
  return 2;
}
