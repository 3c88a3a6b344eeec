// Two peers on the GPU: a one-thread-per-pixel kernel, and a chain of NPP calls. Neither writes the padding,
// which a careful user writes once. src/gpu.rs loads this as a library.

#include <cuda_fp16.h>
#include <npp.h>

enum Encoding { kBgr, kYuyv, kNv12, kBayer };

struct Work {
  int encoding, width, height, frame_bytes, batch;
  int tensor_width, tensor_height, content_width, content_height, element_bytes, to_rgb, is_antialiased;
  float region[4], gain[3], bias[3];
};

namespace {

__device__ float3 from_yuv(float y, float u, float v) {
  y = 1.164f * fmaxf(y - 16, 0), u -= 128, v -= 128;
  const auto level = [](float value) { return fminf(fmaxf(value, 0), 255); };
  return {level(y + 2.018f * u), level(y - 0.391f * u - 0.813f * v), level(y + 1.596f * v)};
}

// In BGR order.
template <int kEncoding>
__device__ float3 fetch(const Work& work, const unsigned char* __restrict__ frame, int x, int y) {
  if (kEncoding == kBgr) {
    const auto* pixel = frame + (y * work.width + x) * 3;
    return {float(pixel[0]), float(pixel[1]), float(pixel[2])};
  }
  if (kEncoding == kYuyv) {
    const auto* pair = frame + (y * work.width + (x & ~1)) * 2;
    return from_yuv(pair[(x & 1) * 2], pair[1], pair[3]);
  }
  if (kEncoding == kNv12) {
    const auto* chroma = frame + (work.height + y / 2) * work.width + (x & ~1);
    return from_yuv(frame[y * work.width + x], chroma[0], chroma[1]);
  }
  x = min(max(x, 1), work.width - 2), y = min(max(y, 1), work.height - 2);
  const auto at = [&](int dx, int dy) { return float(frame[(y + dy) * work.width + x + dx]); };
  const float center = at(0, 0), horizontal = (at(-1, 0) + at(1, 0)) / 2, vertical = (at(0, -1) + at(0, 1)) / 2;
  const float diagonal = (at(-1, -1) + at(1, -1) + at(-1, 1) + at(1, 1)) / 4;
  const float3 on_red_row =
      (x ^ y) & 1 ? float3{vertical, center, horizontal} : float3{diagonal, (horizontal + vertical) / 2, center};
  return y & 1 ? float3{on_red_row.z, on_red_row.y, on_red_row.x} : on_red_row;
}

template <int kEncoding, bool kAntialiased, class Element>
__global__ void per_pixel(Work work, const unsigned char* __restrict__ frames, Element* __restrict__ tensor) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= work.content_width || y >= work.content_height) return;
  const auto* frame = frames + size_t(blockIdx.z) * work.frame_bytes;
  const float x_ratio = __fdividef(work.region[2], work.content_width);
  const float y_ratio = __fdividef(work.region[3], work.content_height);
  const float u = work.region[0] + (x + 0.5f) * x_ratio - 0.5f, v = work.region[1] + (y + 0.5f) * y_ratio - 0.5f;
  float3 sum = {};
  const auto add = [&](int column, int row, float weight) {
    const float3 pixel = fetch<kEncoding>(work, frame, min(column, work.width - 1), min(row, work.height - 1));
    sum = {sum.x + pixel.x * weight, sum.y + pixel.y * weight, sum.z + pixel.z * weight};
    return weight;
  };
  if (kAntialiased) {
    float total = 0;
    for (int row = ceilf(v - y_ratio); row < v + y_ratio; ++row) {
      for (int column = ceilf(u - x_ratio); column < u + x_ratio; ++column) {
        total += add(column, row, (x_ratio - fabsf(column - u)) * (y_ratio - fabsf(row - v)));
      }
    }
    sum = {sum.x / total, sum.y / total, sum.z / total};
  } else {
    const int column = u, row = v;
    const float right = u - column, down = v - row;
    add(column, row, (1 - right) * (1 - down)), add(column + 1, row, right * (1 - down));
    add(column, row + 1, (1 - right) * down), add(column + 1, row + 1, right * down);
  }
  const float levels[3] = {work.to_rgb ? sum.z : sum.x, sum.y, work.to_rgb ? sum.x : sum.z};
  const int plane = work.tensor_width * work.tensor_height, pixel = y * work.tensor_width + x;
  Element* entry = tensor + size_t(blockIdx.z) * plane * 3;
  for (int c = 0; c < 3; ++c) {
    if (sizeof(Element) == 1) entry[pixel * 3 + c] = Element(levels[c] + 0.5f);
    else entry[c * plane + pixel] = Element(levels[c] * work.gain[c] + work.bias[c]);
  }
}

template <int kEncoding, bool kAntialiased, class Element>
void launch(const Work& work, const unsigned char* frames, void* tensor, cudaStream_t stream) {
  const dim3 block(32, 8), grid((work.content_width + 31) / 32, (work.content_height + 7) / 8, work.batch);
  per_pixel<kEncoding, kAntialiased><<<grid, block, 0, stream>>>(work, frames, static_cast<Element*>(tensor));
}

__global__ void spin(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {
  }
}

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

// Keeps the stream busy, so that what follows is all queued before any of it is timed.
extern "C" void hold(cudaStream_t stream, long long cycles) { spin<<<1, 1, 0, stream>>>(cycles); }

extern "C" int naive(const Work& work, const unsigned char* frames, void* tensor, unsigned char*, cudaStream_t stream) {
  if (work.encoding == kYuyv) launch<kYuyv, false, float>(work, frames, tensor, stream);
  else if (work.encoding == kNv12) launch<kNv12, false, __half>(work, frames, tensor, stream);
  else if (work.encoding == kBayer) launch<kBayer, false, float>(work, frames, tensor, stream);
  else if (work.is_antialiased) launch<kBgr, true, float>(work, frames, tensor, stream);
  else if (work.element_bytes == 1) launch<kBgr, false, unsigned char>(work, frames, tensor, stream);
  else launch<kBgr, false, float>(work, frames, tensor, stream);
  return cudaGetLastError();
}

// `scratch` has room for the frame in RGB, and for the content in six bytes and three floats a pixel.
extern "C" int npp(const Work& work, const unsigned char* frames, void* tensor, unsigned char* scratch, cudaStream_t stream) {
  const NppStreamContext context = npp_context(stream);
  const NppiSize size = {work.width, work.height}, content = {work.content_width, work.content_height};
  const NppiRect whole = {0, 0, size.width, size.height}, content_area = {0, 0, content.width, content.height};
  const NppiRect region = {int(work.region[0] + 0.5f), int(work.region[1] + 0.5f), int(work.region[2] + 0.5f),
                           int(work.region[3] + 0.5f)};
  const int pixels = content.width * content.height, plane = work.tensor_width * work.tensor_height;
  auto* const floats = reinterpret_cast<float*>(scratch);
  unsigned char *const resized = scratch + pixels * 12, *const planes = resized + pixels * 3, *const decoded = planes + pixels * 3;
  int status = 0;
  const auto check = [&](NppStatus result) { status = min(status, int(result)); };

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
