// The kernels, compiled for the host so that a machine without a GPU can check their results.
// src/tests/host_kernel.rs builds this file, with KERNELS listing what the build script compiles.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <string>

#define __device__
#define __noinline__
using std::abs;
using std::max;
using std::min;

template <class T>
T __ldg(const T* address) {
  return *address;
}

template <class To, class From>
To bit_cast(From from) {
  To to;
  std::memcpy(&to, &from, sizeof(to));
  return to;
}

float __uint_as_float(uint32_t bits) { return bit_cast<float>(bits); }
uint32_t __float_as_uint(float value) { return bit_cast<uint32_t>(value); }

uint32_t __funnelshift_r(uint32_t low, uint32_t high, uint32_t shift) {
  return (uint64_t(high) << 32 | low) >> (shift & 31);
}

uint32_t __funnelshift_l(uint32_t low, uint32_t high, uint32_t shift) {
  return (uint64_t(high) << 32 | low) << (shift & 31) >> 32;
}

uint32_t __funnelshift_rc(uint32_t low, uint32_t high, uint32_t shift) {
  return (uint64_t(high) << 32 | low) >> min(shift, 32u);
}

uint32_t dot_bytes(uint32_t a, uint32_t b, uint32_t sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += uint8_t(a >> shift) * uint8_t(b >> shift);
  return sum;
}

uint32_t dot_low_pair(uint32_t halves, uint32_t bytes) {
  return uint16_t(halves) * uint8_t(bytes) + (halves >> 16) * uint8_t(bytes >> 8);
}

uint32_t dot_high_pair(uint32_t halves, uint32_t bytes) { return dot_low_pair(halves, bytes >> 16); }

uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t selector) {
  uint32_t word = 0;
  for (int byte = 0; byte < 4; ++byte) {
    word |= uint32_t(uint8_t((uint64_t(high) << 32 | low) >> 8 * (selector >> 4 * byte & 7))) << 8 * byte;
  }
  return word;
}

// Threads take turns here, so nothing comes between a load and its store.
uint32_t atomicCAS(uint32_t* address, uint32_t expected, uint32_t value) {
  const uint32_t found = *address;
  if (found == expected) *address = value;
  return found;
}

void atomicOr(uint32_t* address, uint32_t bits) { *address |= bits; }

// The caller supplies these, since not every compiler has a 16-bit float.
uint16_t (*to_half)(float);
float (*from_half)(uint16_t);

#include "../../kernels/convert.cu"
#include "../../kernels/jpeg/entropy.cu"
#include "../../kernels/jpeg/pixels.cu"
#include "../../kernels/taps.cu"

// What the __global__ function does, with a warp's threads taking turns on each side of its barrier.
template <class Source, class Filter, int N>
void run(const Job& job, const u32* grid) {
  Group<typename Filter::Pixel, N> tile[kWarp];
  const u32 end_row = min(job.end_row, job.first_row + grid[1] * kRowsPerBlock);
  for (u32 entry = 0; entry < grid[2]; ++entry) {
    for (u32 y = job.first_row; y < end_row; ++y) {
      for (u32 x = 0; x < grid[0] * kWarp * N; x += kWarp * N) {
        for (u32 thread = 0; thread < kWarp; ++thread) {
          scatter(sample<Source, Filter, N>(job, {x, y, entry, thread}), thread, tile);
        }
        for (u32 thread = 0; thread < kWarp; ++thread) store(job, {x, y, entry, thread}, tile[thread]);
      }
    }
  }
}

extern "C" bool launch_taps(const TapsJob* job, size_t job_bytes, u8* tables) {
  if (job_bytes != sizeof(TapsJob)) return false;
  for (u32 index = 0; index < job->count; ++index) make_taps(*job, tables, index, 0, 1);
  return true;
}

// A GPU runs its threads in any order. Here each is `stride` after the last, which must be a prime above their number.
extern "C" bool launch_jpeg_scans(u32 stage, const jpeg::File* files, size_t file_bytes, u32 count, u32 level, u32 threads,
                                  u64 stride) {
  if (file_bytes != sizeof(jpeg::File)) return false;
  for (const jpeg::File* file = files; file < files + count; ++file) {
    for (u64 turn = 0; turn < threads; ++turn) {
      const u32 thread = turn * stride % threads;
      if (stage == 0 && thread < file->pieces * file->mcu_blocks) jpeg::guess(*file, file->codes, thread);
      if (stage == 1 && thread < file->pieces * file->mcu_blocks) jpeg::link(*file, file->codes, thread);
      if (stage == 2) jpeg::compose(*file, level, thread);
      if (stage == 3 && thread < file->pieces) jpeg::decode(*file, file->codes, thread);
    }
  }
  return true;
}

// A few threads more than were asked for run too, as in a GPU's last blocks.
extern "C" bool launch_jpeg_pixels(const jpeg::PixelsJob* job, size_t job_bytes, const u32 (*threads)[3]) {
  if (job_bytes != sizeof(jpeg::PixelsJob)) return false;
  for (const auto kernel : {jpeg::transform, jpeg::stage}) {
    const auto [across, down, deep] = *threads++;
    for (u32 z = 0; z < deep; ++z) {
      for (u32 y = 0; y < down + 3; ++y) {
        for (u32 x = 0; x < across + 3; ++x) kernel(*job, x, y, z);
      }
    }
  }
  return true;
}

extern "C" bool launch(const char* name, const Job* job, size_t job_bytes, const u32* grid, uint16_t (*to)(float),
                       float (*from)(uint16_t)) {
  to_half = to;
  from_half = from;
  if (job_bytes != sizeof(Job)) return false;
#define KERNEL(Source, Filter, N) \
  if (std::string(name) == #Source " " #Filter " " #N) return run<Source, Filter, N>(*job, grid), true;
  KERNELS
  return false;
}
