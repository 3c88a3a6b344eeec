// nvJPEG by itself, through the quickest of its interfaces.

#include <nvjpeg.h>

#include "peers.hpp"

namespace {

struct Decoder {
  Decoder() {
    has_hardware = nvjpegCreateEx(NVJPEG_BACKEND_HARDWARE, nullptr, nullptr, 0, &handle) == NVJPEG_STATUS_SUCCESS;
    if (!has_hardware) nvjpegCreateSimple(&handle);
    nvjpegJpegStateCreate(handle, &state);
    if (has_hardware) nvjpegDecodeBatchedInitialize(handle, state, 1, 1, NVJPEG_OUTPUT_BGRI);
  }

  bool has_hardware;
  nvjpegHandle_t handle = nullptr;
  nvjpegJpegState_t state = nullptr;
};

}  // namespace

int nvjpeg(const Work& work, const unsigned char* file, std::size_t bytes, unsigned char* frame, cudaStream_t stream) {
  static const Decoder decoder;
  nvjpegImage_t image = {{frame}, {std::size_t(work.width) * 3}};
  if (decoder.has_hardware) return nvjpegDecodeBatched(decoder.handle, decoder.state, &file, &bytes, &image, stream);
  return nvjpegDecode(decoder.handle, decoder.state, file, bytes, NVJPEG_OUTPUT_BGRI, &image, stream);
}
