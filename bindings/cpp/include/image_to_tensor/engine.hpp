// Turns a camera's frame into a network's input, in your own process, buffer and stream.
//
//   image_to_tensor::Engine engine{image_to_tensor::Recipe::load("robot.yaml")};
//   auto tensor = engine.convert(*image, image_to_tensor::on_device(binding, binding_bytes, stream));
//   context->enqueueV3(stream);
//   auto box = image_to_tensor::box_to_source({x1, y1, x2, y2}, tensor.letterboxes[0]);
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <locale>
#include <memory>
#include <optional>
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

// From Lyrical on, a message's `data` is a rosidl::Buffer, whose bytes need not be in CPU memory.
template <class Data, class = void>
constexpr bool kHasBackends = false;
template <class Data>
constexpr bool kHasBackends<Data, std::void_t<decltype(std::declval<const Data&>().get_backend_type())>> = true;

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

using Point = std::array<double, 2>;  // x, y. Pixel (0, 0) spans 0..1.
using Box = std::array<double, 4>;    // x1, y1, x2, y2

// A camera's calibration, for `rectify`. It is cheap to copy.
class Calibration {
public:
  // From a sensor_msgs/CameraInfo.
  template <class CameraInfo, decltype(&CameraInfo::distortion_model) = nullptr>
  Calibration(const CameraInfo& message) {
    const auto& roi = message.roi;
    IttCameraInfo info{message.width, message.height, message.distortion_model.c_str(), message.d.data(), message.d.size(),
                       {}, {}, {}, {message.binning_x, message.binning_y}, {roi.x_offset, roi.y_offset, roi.width, roi.height}};
    std::copy(message.k.begin(), message.k.end(), info.k);
    std::copy(message.r.begin(), message.r.end(), info.r);
    std::copy(message.p.begin(), message.p.end(), info.p);
    make(itt_calibration_new, &info);
  }

  // From a file, named as in `camera_info_url`.
  static Calibration read(const std::string& url) {
    Calibration calibration;
    calibration.make(itt_calibration_read, url.c_str());
    return calibration;
  }

  // From the rectified image's pixels to the raw frame's.
  Point point_to_raw(const Point& point) const {
    double values[2]{point[0], point[1]};
    itt_point_to_raw(get(), &values);
    return {values[0], values[1]};
  }

  // The smallest box in the raw frame around this one, whose edges the lens bends.
  Box box_to_raw(const Box& box) const {
    double values[4]{box[0], box[1], box[2], box[3]};
    itt_box_to_raw(get(), &values);
    return {values[0], values[1], values[2], values[3]};
  }

  // For the C interface.
  const IttCalibration* get() const {
    if (!checked_) throw Error{"this calibration has been moved from"};
    return checked_.get();
  }

private:
  Calibration() = default;

  template <class Function, class Argument>
  void make(Function function, Argument argument) {
    IttCalibration* made = nullptr;
    detail::throw_if_failed(function(argument, &made));
    checked_.reset(made, itt_calibration_free);
  }

  std::shared_ptr<IttCalibration> checked_;
};

enum class Memory { ordinary = IttMemory_Ordinary, pinned = IttMemory_Pinned, device = IttMemory_Device };

// A view of pixels, which it does not copy. Ordinary and pinned memory is free again when `convert` returns. Device
// memory must stay unchanged until the tensor is complete.
class Frame {
public:
  // From a sensor_msgs/Image. Its `data` is copied only if that is not in CPU memory.
  template <class Image, decltype(&Image::encoding) = nullptr>
  Frame(const Image& image) : Frame{nullptr, 0, image.width, image.height, image.step, image.encoding} {
    view(image.data);
    pixels_.is_big_endian = image.is_bigendian;
    frame_id_ = image.header.frame_id;
  }

  // From a sensor_msgs/CompressedImage.
  template <class CompressedImage, decltype(&CompressedImage::format) = nullptr>
  Frame(const CompressedImage& image) : Frame{compressed(nullptr, 0)} {
    view(image.data);
    label_ = image.format;
    frame_id_ = image.header.frame_id;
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

  // Stands for a camera that sent nothing. Its entry is all padding.
  static Frame missing() {
    Frame frame{nullptr, 0, 0, 0, 0, {}};
    frame.is_missing_ = true;
    return frame;
  }

  // Says which of the parameter file's cameras this is from. Otherwise its place in the batch does.
  [[nodiscard]] Frame of_camera(std::uint16_t number) const {
    Frame copy = *this;
    copy.camera_ = number;
    return copy;
  }

  // By this, a stack tells whether depth is aligned to colour. A frame from a message has its own.
  [[nodiscard]] Frame with_frame_id(std::string frame_id) const {
    Frame copy = *this;
    copy.frame_id_ = std::move(frame_id);
    return copy;
  }

  // Gives `rectify` its calibration, where `camera_info_url` does not.
  [[nodiscard]] Frame with_calibration(Calibration calibration) const {
    Frame copy = *this;
    copy.calibration_ = std::move(calibration);
    return copy;
  }

  // Makes an entry of each box. The destination may then have room for more entries than there are.
  [[nodiscard]] Frame with_boxes(const std::vector<Box>& boxes) const {
    Frame copy = *this;
    copy.corners_.emplace();
    for (const Box& box : boxes) copy.corners_->insert(copy.corners_->end(), box.begin(), box.end());
    return copy;
  }

  // For the C interface. The result points into this frame.
  IttPixels pixels() const {
    IttPixels pixels = pixels_;
    pixels.label = label_.c_str();
    return pixels;
  }

private:
  friend class Engine;
  friend class VideoDecoder;

  explicit Frame(std::shared_ptr<IttVideoPicture> picture) : Frame{picture.get(), 0, 0, 0, 0, {}} {
    pixels_.memory = IttMemory_VideoPicture;
    owner_ = std::move(picture);
  }

  template <class Data>
  void view(const Data& data) {
    pixels_.bytes = data.size();
    if constexpr (detail::kHasBackends<Data>) {
      if (data.get_backend_type() != "cpu") {
        const auto copy = std::make_shared<const std::vector<std::uint8_t>>(data.to_vector());
        pixels_.data = copy->data();
        pixels_.bytes = copy->size();
        owner_ = copy;
        return;
      }
    }
    pixels_.data = data.data();
  }

  IttInput input(const IttPixels* pixels) const {
    return {is_missing_ ? nullptr : pixels, camera_, calibration_ ? calibration_->get() : nullptr, corners_.has_value(),
            corners_ ? corners_->data() : nullptr, corners_ ? corners_->size() / 4 : 0, frame_id_.c_str()};
  }

  IttPixels pixels_;
  std::string label_;
  std::string frame_id_;
  std::shared_ptr<const void> owner_;  // Of the pixels, where they are not the caller's.
  bool is_missing_ = false;
  std::int32_t camera_ = -1;
  std::optional<Calibration> calibration_;
  std::optional<std::vector<double>> corners_;
};

// Its size must be the tensor's, since a binding of another size means that the recipe does not fit the model. With
// boxes, it may have room for more entries.
using Destination = IttTarget;

// The tensor is complete when `convert` returns.
inline Destination on_host(void* data, std::size_t bytes) { return {data, bytes, false, false, nullptr}; }

// The tensor is complete when `convert` returns.
inline Destination on_device(void* data, std::size_t bytes) { return {data, bytes, true, false, nullptr}; }

// Work that you queue on the stream after `convert` sees the complete tensor. `convert` does not wait for the stream,
// unless a frame is in pinned memory. Such a frame is read after the work that is on the stream now.
inline Destination on_device(void* data, std::size_t bytes, CUstream_st* stream) {
  return {data, bytes, true, true, stream};
}

using Letterbox = IttLetterbox;

// The tensor's shape, type and size in bytes, and what each of its entries shows.
struct TensorInfo : IttDescription {
  std::vector<Letterbox> letterboxes;
  std::vector<int> frames;  // The place of each entry's frame among those that were given, or -1 for padding.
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

  // One of the tensors that `batch_size` splits the entries into. Each result's `parts` says how many there are.
  TensorInfo convert_part(const std::vector<Frame>& frames, std::size_t part, const Destination& destination) {
    return run(frames, &destination, &part);
  }

  // What `convert` would return, for sizing a buffer.
  TensorInfo describe(const Frame& frame) { return run({frame}, nullptr); }
  TensorInfo describe(const std::vector<Frame>& frames) { return run(frames, nullptr); }

  bool is_on_gpu() const { return itt_converter_is_on_gpu(converter()); }

private:
  friend class VideoDecoder;

  IttConverter* converter() const {
    if (!converter_) throw Error{"this engine has been moved from"};
    return converter_.get();
  }

  TensorInfo run(const std::vector<Frame>& frames, const Destination* destination, const std::size_t* part = nullptr) {
    std::vector<IttPixels> pixels(frames.size());
    std::vector<IttInput> inputs;
    for (std::size_t n = 0; n < frames.size(); ++n) {
      pixels[n] = frames[n].pixels();
      inputs.push_back(frames[n].input(&pixels[n]));
    }
    TensorInfo info{};
    const IttPlaced* entries = nullptr;
    detail::throw_if_failed(itt_convert(converter(), inputs.data(), inputs.size(), part, destination, &info, &entries));
    for (std::int64_t n = 0; n < info.shape[0]; ++n) {
      info.letterboxes.push_back(entries[n].letterbox);
      info.frames.push_back(entries[n].frame);
    }
    return info;
  }

  std::unique_ptr<IttConverter, void (*)(IttConverter*)> converter_{nullptr, itt_converter_free};
};

}  // namespace image_to_tensor
