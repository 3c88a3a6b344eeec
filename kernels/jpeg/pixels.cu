// Makes the part of some JPEGs that a resize reads from their coefficients, with libjpeg's arithmetic. The result is laid
// out like the staged lines of a raw frame.

#include "file.cuh"

namespace jpeg {

// src/backend/cuda/jpeg/pixels.rs declares the same struct.
struct PixelsJob {
  const File* const* files;
  const u32* positions;  // For each row, and for the one after the last, how many staged rows come before it.
  u8* planes;            // Three for each file, all of one size.
  u8* staged;
  u64 plane_bytes, staged_bytes;
  u32 plane_pitch, staged_pitch, first_column, end_column;
};

// The pixels for each of a component's samples.
struct Subsampling {
  u32 x, y;

  __device__ Subsampling(const File& file, u32 component)
      : x(component == 0 ? 1 : file.subsampling[0]), y(component == 0 ? 1 : file.subsampling[1]) {}
};

// One dimension of the inverse DCT, by Loeffler's method with 13-bit constants. The sums wrap around, as the CPU's do.
template <int kStep, int kShift>
__device__ inline void inverse_dct(u32* v, u32 offset) {
  const u32 v0 = v[0], v1 = v[kStep], v2 = v[2 * kStep], v3 = v[3 * kStep];
  const u32 v4 = v[4 * kStep], v5 = v[5 * kStep], v6 = v[6 * kStep], v7 = v[7 * kStep];

  const u32 rounding = (offset << kShift) + (1 << (kShift - 1));
  const u32 sum = (v0 + v4) * 8192 + rounding, difference = (v0 - v4) * 8192 + rounding;
  const u32 outer = v2 * 10703 + v6 * 4433, inner = v2 * 4433 - v6 * 10704;
  const u32 even[4] = {sum + outer, difference + inner, difference - inner, sum - outer};
  const u32 odd[4] = {
      v1 * 11363 + v3 * 9633 + v5 * 6437 + v7 * 2260,
      v1 * 9633 - v3 * 2259 - v5 * 11362 - v7 * 6436,
      v1 * 6437 - v3 * 11362 + v5 * 2261 + v7 * 9633,
      v1 * 2260 - v3 * 6436 + v5 * 9633 - v7 * 11363,
  };
#pragma unroll
  for (int n = 0; n < 4; ++n) {
    v[n * kStep] = int(even[n] + odd[n]) >> kShift;
    v[(7 - n) * kStep] = int(even[n] - odd[n]) >> kShift;
  }
}

__device__ inline u32 to_level(int value) { return min(max(value, 0), 255); }

template <class T>
struct alignas(8 * sizeof(T)) Eight {
  T values[8];
};

// Whether a staged pixel needs this block. Upsampling reaches one pixel past the block's own.
__device__ inline bool is_read(const PixelsJob& job, const File& file, Subsampling ratio, u32 column, u32 row) {
  const u32 left = column * 8 * ratio.x, top = row * 8 * ratio.y;
  if (left >= file.width || top >= file.height) return false;
  const u32 reach_x = ratio.x == 2, reach_y = ratio.y == 2;
  if (left >= job.end_column + reach_x || left + 8 * ratio.x + reach_x <= job.first_column) return false;
  return job.positions[min(top + 8 * ratio.y + reach_y, file.height)] > job.positions[top - min(top, reach_y)];
}

// `plane` counts the three planes of each file in turn.
__device__ inline void transform(const PixelsJob& job, u32 column, u32 row, u32 plane) {
  const File& file = *job.files[plane / 3];
  const u32 component = plane % 3;
  if (component >= file.components || !is_read(job, file, Subsampling(file, component), column, row)) return;
  const u32 across = file.across[component > 0], down = file.down[component > 0];
  const u32 mcu = row / down * file.mcus_across + column / across;
  const u32 first = component == 0 ? 0 : file.mcu_blocks - (3 - component) * across * down;
  const u64 block = mcu * file.mcu_blocks + first + row % down * across + column % across;

  constexpr u8 kZigzag[64] = {0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,
                              41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,
                              30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63};
  u32 v[64];
#pragma unroll
  for (int part = 0; part < 8; ++part) {
    const auto coefficients = reinterpret_cast<const Eight<short>*>(file.coefficients + block * 64)[part];
    const auto steps = reinterpret_cast<const Eight<u16>*>(file.quantisation[component])[part];
#pragma unroll
    for (int n = 0; n < 8; ++n) v[kZigzag[part * 8 + n]] = coefficients.values[n] * steps.values[n];
  }
#pragma unroll
  for (int x = 0; x < 8; ++x) inverse_dct<8, 11>(v + x, 0);
  u8* const out = job.planes + plane * job.plane_bytes + u64(row) * 8 * job.plane_pitch;
#pragma unroll
  for (int y = 0; y < 8; ++y) {
    inverse_dct<1, 18>(v + 8 * y, 128);
    u64 levels = 0;
#pragma unroll
    for (int x = 0; x < 8; ++x) levels |= u64(to_level(v[8 * y + x])) << 8 * x;
    reinterpret_cast<u64*>(out + y * job.plane_pitch)[column] = levels;
  }
}

struct Four {
  int values[4];
};

// The chroma of four pixels from an even column on. Where libjpeg doubles, it weighs the nearer sample 3 to 1 against the
// other, and rounds up and down by turns. At other ratios it repeats the samples.
__device__ inline Four upsample(const PixelsJob& job, const File& file, const u8* plane, u32 left, u32 y) {
  const Subsampling ratio(file, 1);
  const bool doubles_rows = ratio.y == 2 && ratio.x <= 2;
  const int row = y >> ratio.y / 2, other_row = min(max(y % 2 ? row + 1 : row - 1, 0), int(file.height - 1) / 2);
  const u8 *near = plane + u64(row) * job.plane_pitch, *far = plane + u64(other_row) * job.plane_pitch;
  const auto sample = [&](u32 column) { return doubles_rows ? 3 * near[column] + far[column] : near[column]; };
  Four chroma;
  if (ratio.x != 2) {
#pragma unroll
    for (u32 n = 0; n < 4; ++n) {
      const int value = sample(min(left + n, job.end_column - 1) >> ratio.x / 2);
      chroma.values[n] = doubles_rows ? (value + 1 + y % 2) >> 2 : value;
    }
    return chroma;
  }
  int samples[4];
#pragma unroll
  for (int n = 0; n < 4; ++n) samples[n] = sample(min(max(int(left / 2) + n - 1, 0), int(file.width - 1) / 2));
#pragma unroll
  for (int n = 0; n < 4; ++n) {
    const int sum = 3 * samples[1 + n / 2] + samples[n / 2 + n % 2 * 2];
    chroma.values[n] = doubles_rows ? (sum + 8 - n % 2) >> 4 : (sum + 1 + n % 2) >> 2;
  }
  return chroma;
}

__device__ inline u32 to_rgb(int luma, int blue, int red) {
  const auto level = [&](int offset) { return to_level(luma + ((offset + (1 << 15)) >> 16)); };
  return level(91881 * red) | level(-22554 * blue - 46802 * red) << 8 | level(116130 * blue) << 16;
}

// Stages four pixels of a row, which fill whole words. Those past the last column are arbitrary.
__device__ inline void stage(const PixelsJob& job, u32 group, u32 y, u32 index) {
  const File& file = *job.files[index];
  const u32 left = job.first_column + group * 4;
  if (left >= job.end_column || y >= file.height || job.positions[y + 1] == job.positions[y]) return;
  const u8* const luma = job.planes + 3 * index * job.plane_bytes;
  u32* const words = reinterpret_cast<u32*>(job.staged + index * job.staged_bytes + u64(job.positions[y]) * job.staged_pitch);
  u32 pixels[4];
#pragma unroll
  for (u32 n = 0; n < 4; ++n) pixels[n] = luma[u64(y) * job.plane_pitch + min(left + n, job.end_column - 1)];
  if (file.components == 1) {
    words[group] = pixels[0] | pixels[1] << 8 | pixels[2] << 16 | pixels[3] << 24;
    return;
  }
  const Four blue = upsample(job, file, luma + job.plane_bytes, left, y);
  const Four red = upsample(job, file, luma + 2 * job.plane_bytes, left, y);
#pragma unroll
  for (u32 n = 0; n < 4; ++n) pixels[n] = to_rgb(pixels[n], blue.values[n] - 128, red.values[n] - 128);
#pragma unroll
  for (u32 n = 0; n < 3; ++n) {
    const u32 word = group * 3 + n;
    if (word * 4 < job.staged_pitch) words[word] = pixels[n] >> 8 * n | pixels[n + 1] << (24 - 8 * n);
  }
}

#ifdef __CUDACC__
extern "C" __global__ void jpeg_transform(const PixelsJob job) {
  transform(job, blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y * blockDim.y + threadIdx.y, blockIdx.z);
}

extern "C" __global__ void jpeg_stage(const PixelsJob job) {
  stage(job, blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y * blockDim.y + threadIdx.y, blockIdx.z);
}
#endif

}  // namespace jpeg
