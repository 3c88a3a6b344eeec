// Decodes a camera's H.264 or H.265, and gives no picture that depends on a missing packet.
//
//   image_to_tensor::VideoDecoder decoder{engine};
//   for (const auto& picture : decoder.decode(*message)) engine.convert(picture.frame, destination);
#pragma once

#include <image_to_tensor/engine.hpp>

namespace image_to_tensor {

// A view of one picture's bytes, in Annex B form.
class Packet {
public:
  // `stamp` is in nanoseconds. Give it where there is one, since some losses show only in the stamps.
  Packet(const void* data, std::size_t bytes, std::int64_t stamp = 0)
  : fields_{IttPacketKind_CompressedVideo, nullptr, 0, stamp, nullptr, static_cast<const std::uint8_t*>(data), bytes} {}

  // From an ffmpeg_image_transport_msgs/FFMPEGPacket.
  template <class Message, decltype(&Message::pts) = nullptr>
  Packet(const Message& message) : Packet{message.data, message.header.stamp, message.header.frame_id, message.encoding} {
    fields_.kind = IttPacketKind_FfmpegPacket;
    fields_.pts = message.pts;
  }

  // From a foxglove_msgs/CompressedVideo.
  template <class Message, decltype(&Message::timestamp) = nullptr>
  Packet(const Message& message) : Packet{message.data, message.timestamp, message.frame_id, message.format} {}

  // From a sensor_msgs/CompressedImage.
  template <class Message, decltype(&Message::header) = nullptr, decltype(&Message::format) = nullptr>
  Packet(const Message& message) : Packet{message.data, message.header.stamp, message.header.frame_id, message.format} {
    fields_.kind = IttPacketKind_CompressedImage;
  }

private:
  friend class VideoDecoder;

  template <class Data, class Time>
  Packet(const Data& data, const Time& time, const std::string& frame_id, const std::string& label)
  : Packet{data.data(), data.size(), time.sec * std::int64_t{1'000'000'000} + time.nanosec} {
    fields_.frame_id = frame_id.c_str();
    fields_.label = label.c_str();
  }

  IttPacket fields_;
};

// The frame owns its pixels, and may outlive the decoder. The stamp and `frame_id` are those of its own packet.
struct VideoPicture {
  Frame frame;
  std::int64_t stamp;
  std::string frame_id;
  bool is_on_gpu;  // Then only an engine on that GPU can convert it.
};

// Make one for each camera, and use it from one thread at a time.
class VideoDecoder {
public:
  // It uses the NVDEC of the engine's GPU where it can, and may outlive the engine.
  explicit VideoDecoder(const Engine& engine) : decoder_{itt_video_new(engine.converter()), itt_video_free} {}

  // It decodes on the CPU, and any engine takes its pictures.
  VideoDecoder() : decoder_{itt_video_new(nullptr), itt_video_free} {}

  // The pictures that are ready, in the order of showing. With B-frames, a packet's own comes some packets later.
  // It throws if it needs FFmpeg and that is missing, or the stream is of a kind that cannot be read.
  std::vector<VideoPicture> decode(const Packet& packet) { return push(&packet.fields_); }

  // Ends the stream, and gives its last pictures.
  std::vector<VideoPicture> finish() { return push(nullptr); }

  // How many packets have given no picture, and why the last of them gave none.
  std::uint64_t skipped() const { return skipped_; }
  const std::string& why_skipped() const { return why_skipped_; }

private:
  std::vector<VideoPicture> push(const IttPacket* packet) {
    if (!decoder_) throw Error{"this decoder has been moved from"};
    detail::throw_if_failed(itt_video_push(decoder_.get(), packet));
    // Those that are ready before an error wait for the next call.
    while (const std::shared_ptr<IttVideoPicture> picture = pop()) {
      std::int64_t stamp = 0;
      const char* frame_id = nullptr;
      if (const char* cause = itt_picture_describe(picture.get(), &stamp, &frame_id)) {
        ++skipped_;
        why_skipped_ = cause;
      } else {
        ready_.push_back({Frame{picture}.with_frame_id(frame_id), stamp, frame_id, itt_picture_is_on_gpu(picture.get())});
      }
    }
    return std::exchange(ready_, {});
  }

  std::shared_ptr<IttVideoPicture> pop() {
    IttVideoPicture* picture = nullptr;
    detail::throw_if_failed(itt_video_pop(decoder_.get(), &picture));
    return {picture, itt_picture_free};
  }

  std::unique_ptr<IttVideoDecoder, void (*)(IttVideoDecoder*)> decoder_;
  std::vector<VideoPicture> ready_;
  std::uint64_t skipped_ = 0;
  std::string why_skipped_;
};

}  // namespace image_to_tensor
