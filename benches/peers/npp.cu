// Chains of NPP calls.

#include <npp.h>

#include <algorithm>

#include "peers.hpp"

namespace {

NppStreamContext npp_context(cudaStream_t stream) {
  static const cudaDeviceProp gpu = [] {
    cudaDeviceProp properties;
    cudaGetDeviceProperties(&properties, 0);
    return properties;
  }();
  return {stream, 0, gpu.multiProcessorCount, gpu.maxThreadsPerMultiProcessor, gpu.maxThreadsPerBlock,
          gpu.sharedMemPerBlock, gpu.major, gpu.minor, cudaStreamNonBlocking, 0};
}

}  // namespace

int npp(const Work& work, const unsigned char* frames, void* tensor, unsigned char* scratch, cudaStream_t stream) {
  const NppStreamContext context = npp_context(stream);
  const NppiSize size = {work.width, work.height}, content = {work.content_width, work.content_height};
  const NppiRect whole = {0, 0, size.width, size.height}, content_area = {0, 0, content.width, content.height};
  const NppiRect region = {int(work.region[0] + 0.5f), int(work.region[1] + 0.5f), int(work.region[2] + 0.5f),
                           int(work.region[3] + 0.5f)};
  const int pixels = content.width * content.height, plane = work.tensor_width * work.tensor_height;
  auto* const floats = reinterpret_cast<float*>(scratch);
  unsigned char *const resized = scratch + pixels * 12, *const planes = resized + pixels * 3, *const decoded = planes + pixels * 3;
  int status = 0;
  const auto check = [&](NppStatus result) { status = std::min(status, int(result)); };

  for (int n = 0; n < work.batch; ++n) {
    const unsigned char* frame = frames + size_t(n) * work.frame_bytes;
    auto* const entry = static_cast<unsigned char*>(tensor) + size_t(n) * plane * 3 * work.element_bytes;
    const unsigned char* const nv12[] = {frame, frame + size.width * size.height};
    const int step = size.width * 3;
    if (work.encoding == kYuyv) check(nppiYCbCr422ToBGR_8u_C2C3R_Ctx(frame, size.width * 2, decoded, step, size, context));
    if (work.encoding == kNv12) check(nppiNV12ToBGR_8u_P2C3R_Ctx(nv12, size.width, decoded, step, size, context));
    if (work.encoding == kBayer) {
      // The opposite pattern gives BGR.
      check(nppiCFAToRGB_8u_C1C3R_Ctx(frame, size.width, size, whole, decoded, step, NPPI_BAYER_BGGR, NPPI_INTER_UNDEFINED, context));
    }
    check(nppiResize_8u_C3R_Ctx(work.encoding == kBgr ? frame : decoded, step, size, region,
                                work.element_bytes == 1 ? entry : resized, content.width * 3, content, content_area,
                                work.is_antialiased ? NPPI_INTER_SUPER : NPPI_INTER_LINEAR, context));
    if (work.element_bytes == 1) continue;

    unsigned char* const split[] = {planes + (work.to_rgb ? 2 * pixels : 0), planes + pixels, planes + (work.to_rgb ? 0 : 2 * pixels)};
    check(nppiCopy_8u_C3P3R_Ctx(resized, content.width * 3, split, content.width, content, context));
    for (int c = 0; c < 3; ++c) {
      unsigned char* const out = entry + c * plane * work.element_bytes;
      float* const converted = work.element_bytes == 4 ? reinterpret_cast<float*>(out) : floats;
      const int float_step = (work.element_bytes == 4 ? work.tensor_width : content.width) * 4;
      if (work.is_antialiased) {
        check(nppiScale_8u32f_C1R_Ctx(planes + c * pixels, content.width, converted, float_step, content, work.bias[c],
                                      work.bias[c] + 255 * work.gain[c], context));
      } else {
        check(nppiConvert_8u32f_C1R_Ctx(planes + c * pixels, content.width, converted, float_step, content, context));
      }
      if (work.element_bytes == 2) {
        check(nppiConvert_32f16f_C1R_Ctx(floats, float_step, reinterpret_cast<Npp16f*>(out), work.tensor_width * 2, content,
                                         NPP_RND_NEAR, context));
      }
    }
  }
  return status;
}

int npp_remap(const Work& work, const unsigned char* frame, const float* map, unsigned char* rectified, cudaStream_t stream) {
  const NppiSize size = {work.width, work.height};
  const int step = size.width * 3, map_step = size.width * sizeof(float);
  const NppStatus status =
      nppiRemap_8u_C3R_Ctx(frame, size, step, {0, 0, size.width, size.height}, map, map_step, map + size.width * size.height,
                           map_step, rectified, step, size, NPPI_INTER_LINEAR, npp_context(stream));
  return std::min(0, int(status));
}
