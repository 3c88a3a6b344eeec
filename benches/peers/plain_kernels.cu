// Kernels with one thread for each pixel, which compute in floating point.

#include <cuda_fp16.h>

#include "peers.hpp"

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

__global__ void cut_tile(Work work, int step, const unsigned char* __restrict__ frame, float* __restrict__ tensor) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= work.content_width || y >= work.content_height) return;
  const int last_left = work.width - work.content_width, last_top = work.height - work.content_height;
  const int columns = (last_left + step - 1) / step + 1, tile = blockIdx.z;
  const int left = min(tile % columns * step, last_left), top = min(tile / columns * step, last_top);
  const auto* pixel = frame + ((top + y) * work.width + left + x) * 3;
  const int plane = work.tensor_width * work.tensor_height;
  for (int c = 0; c < 3; ++c) tensor[(tile * 3 + c) * plane + y * work.tensor_width + x] = pixel[work.to_rgb ? 2 - c : c];
}

}  // namespace

int hold(long long cycles, cudaStream_t stream) {
  spin<<<1, 1, 0, stream>>>(cycles);
  return cudaGetLastError();
}

int plain_kernel(const Work& work, const unsigned char* frames, void* tensor, unsigned char*, cudaStream_t stream) {
  if (work.encoding == kYuyv) launch<kYuyv, false, float>(work, frames, tensor, stream);
  else if (work.encoding == kNv12) launch<kNv12, false, __half>(work, frames, tensor, stream);
  else if (work.encoding == kBayer) launch<kBayer, false, float>(work, frames, tensor, stream);
  else if (work.is_antialiased) launch<kBgr, true, float>(work, frames, tensor, stream);
  else if (work.element_bytes == 1) launch<kBgr, false, unsigned char>(work, frames, tensor, stream);
  else launch<kBgr, false, float>(work, frames, tensor, stream);
  return cudaGetLastError();
}

int cut_tiles(const Work& work, int step, const unsigned char* frame, void* tensor, cudaStream_t stream) {
  const dim3 block(32, 8), grid((work.content_width + 31) / 32, (work.content_height + 7) / 8, work.batch);
  cut_tile<<<grid, block, 0, stream>>>(work, step, frame, static_cast<float*>(tensor));
  return cudaGetLastError();
}
