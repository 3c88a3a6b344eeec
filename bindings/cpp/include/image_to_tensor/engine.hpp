// Turns a camera's frame into a network's input, in your own process, buffer and stream.
//
//   image_to_tensor::Engine engine{image_to_tensor::Recipe::load("robot.yaml")};
//   auto tensor = engine.convert(*image, image_to_tensor::on_device(binding, binding_bytes, stream));
//   context->enqueueV3(stream);
//   auto box = image_to_tensor::box_to_source({x1, y1, x2, y2}, tensor.letterboxes[0]);
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <locale>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <image_to_tensor/engine.h>

struct CUstream_st;  // A pointer to it is a cudaStream_t, and a CUstream.

namespace image_to_tensor {

// Its message names the cause and the fix. An engine stays usable after one.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

namespace detail {

inline void throw_if_failed(IttFailure* failure) {
  const std::unique_ptr<IttFailure, void (*)(IttFailure*)> owner{failure, itt_failure_free};
  if (failure) throw Error{itt_failure_message(failure)};
}

}  // namespace detail

// The node's parameters. They are read and checked when an engine is made from them.
class Recipe {
public:
  static Recipe preset(std::string name) { return Recipe{}.with(IttSettingKind_Preset, std::move(name)); }

  // `node` is a full name, such as "/front/image_to_tensor". It is needed only for a file with several nodes.
  static Recipe load(std::string path, std::string node = {}) {
    Recipe recipe = Recipe{}.with(IttSettingKind_File, std::move(path));
    recipe.node_ = std::move(node);
    return recipe;
  }

  // A copy with one parameter changed. The value is YAML, as after `-p name:=`.
  [[nodiscard]] Recipe set(const std::string& name, const std::string& value) const {
    return with(IttSettingKind_Override, name + ":=" + value);
  }

  template <class Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>
  [[nodiscard]] Recipe set(const std::string& name, Number value) const {
    std::ostringstream text;
    text.imbue(std::locale::classic());
    text.precision(17);
    if constexpr (std::is_same_v<Number, bool>) text << std::boolalpha << value;
    else text << +value;
    return set(name, text.str());
  }

private:
  friend class Engine;

  Recipe with(IttSettingKind kind, std::string text) const {
    Recipe copy = *this;
    copy.settings_.emplace_back(kind, std::move(text));
    return copy;
  }

  std::vector<std::pair<IttSettingKind, std::string>> settings_;
  std::string node_;
};

enum class Memory { ordinary = IttMemory_Ordinary, pinned = IttMemory_Pinned, device = IttMemory_Device };

// A view of pixels, which it does not copy. Ordinary memory is free again when `convert` returns. Pinned and device
// memory must stay unchanged until the tensor is complete.
class Frame {
public:
  // From a sensor_msgs/Image.
  template <class Image, decltype(&Image::encoding) = nullptr>
  Frame(const Image& image)
  : Frame{image.data.data(), image.data.size(), image.width, image.height, image.step, image.encoding} {
    pixels_.is_big_endian = image.is_bigendian;
  }

  // From a sensor_msgs/CompressedImage.
  template <class CompressedImage, decltype(&CompressedImage::format) = nullptr>
  Frame(const CompressedImage& image) : Frame{compressed(image.data.data(), image.data.size())} {
    label_ = image.format;
  }

  // `step` is the number of bytes from one row to the next. `encoding` is ROS's name, such as "bgr8".
  Frame(const void* data, std::size_t bytes, std::uint32_t width, std::uint32_t height, std::uint32_t step,
        std::string encoding, Memory memory = Memory::ordinary)
  : pixels_{false, width, height, step, false, nullptr, static_cast<const std::uint8_t*>(data), bytes,
            static_cast<IttMemory>(memory)},
    label_{std::move(encoding)} {}

  // The bytes of a JPEG or PNG file.
  static Frame compressed(const void* data, std::size_t bytes) {
    Frame frame{data, bytes, 0, 0, 0, {}};
    frame.pixels_.is_compressed = true;
    return frame;
  }

  // For the C interface. The result points into this frame.
  IttPixels pixels() const {
    IttPixels pixels = pixels_;
    pixels.label = label_.c_str();
    return pixels;
  }

private:
  IttPixels pixels_;
  std::string label_;
};

// Its size must be the tensor's, since a binding of another size means that the recipe does not fit the model.
using Destination = IttTarget;

// The tensor is complete when `convert` returns.
inline Destination on_host(void* data, std::size_t bytes) { return {data, bytes, false, false, nullptr}; }

// The tensor is complete when `convert` returns.
inline Destination on_device(void* data, std::size_t bytes) { return {data, bytes, true, false, nullptr}; }

// `convert` does not wait for the GPU. Work that you queue on the stream after it sees the complete tensor.
inline Destination on_device(void* data, std::size_t bytes, CUstream_st* stream) {
  return {data, bytes, true, true, stream};
}

using Letterbox = IttLetterbox;
using Point = std::array<double, 2>;  // x, y. Pixel (0, 0) spans 0..1.
using Box = std::array<double, 4>;    // x1, y1, x2, y2

// The tensor's shape, type and size in bytes, and where each frame lies in it.
struct TensorInfo : IttDescription {
  std::vector<Letterbox> letterboxes;
};

inline Point point_to_source(const Point& point, const Letterbox& letterbox) {
  double values[2]{point[0], point[1]};
  itt_point_to_source(&letterbox, &values);
  return {values[0], values[1]};
}

// The corners are sorted, and clipped to the frame.
inline Box box_to_source(const Box& box, const Letterbox& letterbox) {
  double values[4]{box[0], box[1], box[2], box[3]};
  itt_box_to_source(&letterbox, &values);
  return {values[0], values[1], values[2], values[3]};
}

// Make one at start-up, and use it from one thread at a time.
class Engine {
public:
  explicit Engine(const Recipe& recipe) {
    std::vector<IttSetting> settings;
    for (const auto& [kind, text] : recipe.settings_) settings.push_back({kind, text.c_str()});
    IttConverter* made = nullptr;
    detail::throw_if_failed(itt_converter_new(settings.data(), settings.size(), recipe.node_.c_str(), &made));
    converter_.reset(made);
  }

  TensorInfo convert(const Frame& frame, const Destination& destination) { return run({frame}, &destination); }

  // The frames become one batch.
  TensorInfo convert(const std::vector<Frame>& frames, const Destination& destination) {
    return run(frames, &destination);
  }

  // What `convert` would return, for sizing a buffer.
  TensorInfo describe(const Frame& frame) { return run({frame}, nullptr); }
  TensorInfo describe(const std::vector<Frame>& frames) { return run(frames, nullptr); }

  bool is_on_gpu() const { return itt_converter_is_on_gpu(converter()); }

private:
  IttConverter* converter() const {
    if (!converter_) throw Error{"this engine has been moved from"};
    return converter_.get();
  }

  TensorInfo run(const std::vector<Frame>& frames, const Destination* destination) {
    std::vector<IttPixels> pixels;
    for (const Frame& frame : frames) pixels.push_back(frame.pixels());
    TensorInfo info{};
    info.letterboxes.resize(frames.size());
    detail::throw_if_failed(
      itt_convert(converter(), pixels.data(), pixels.size(), destination, &info, info.letterboxes.data()));
    return info;
  }

  std::unique_ptr<IttConverter, void (*)(IttConverter*)> converter_{nullptr, itt_converter_free};
};

}  // namespace image_to_tensor
