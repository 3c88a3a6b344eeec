// Decodes serialised packets with the C++ API, and joins the tensors of their pictures.
// Usage: decode_video BACKEND OUTPUT MESSAGE...
// A file's extension is its message's type. It prints each picture's stamp, frame_id and place, and then what was
// skipped.

#include <iostream>

#include <ffmpeg_image_transport_msgs/msg/ffmpeg_packet.hpp>
#include <foxglove_msgs/msg/compressed_video.hpp>
#include <image_to_tensor/video.hpp>
#include <sensor_msgs/msg/compressed_image.hpp>

#include "read_message.hpp"

using namespace image_to_tensor;

std::vector<VideoPicture> decode(VideoDecoder& decoder, const std::string& path) {
  const std::string type = path.substr(path.rfind('.') + 1);
  if (type == "FFMPEGPacket") return decoder.decode(read<ffmpeg_image_transport_msgs::msg::FFMPEGPacket>(path));
  if (type == "CompressedVideo") return decoder.decode(read<foxglove_msgs::msg::CompressedVideo>(path));
  return decoder.decode(read<sensor_msgs::msg::CompressedImage>(path));
}

int main(int count, char** arguments) {
  const Recipe recipe = Recipe{}.set("backend", arguments[1]).set("width", 48).set("height", 32);
  std::vector<VideoPicture> pictures;
  std::string skipped;
  {
    // The pictures outlive their decoder and their messages, and the decoder outlives its engine.
    VideoDecoder decoder{Engine{recipe}};
    for (int n = 3; n <= count; ++n) {
      for (auto& picture : n < count ? decode(decoder, arguments[n]) : decoder.finish()) pictures.push_back(picture);
    }
    skipped = std::to_string(decoder.skipped()) + " skipped: " + decoder.why_skipped();
  }
  Engine engine{recipe};
  std::ofstream output{arguments[2], std::ios::binary};
  for (const VideoPicture& picture : pictures) {
    std::string tensor(engine.describe(picture.frame).bytes, '\x7f');
    engine.convert(picture.frame, on_host(tensor.data(), tensor.size()));
    output << tensor;
    std::cout << picture.stamp << ' ' << picture.frame_id << (picture.is_on_gpu ? " cuda\n" : " cpu\n");
  }
  std::cout << skipped << '\n';
}
