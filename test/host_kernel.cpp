// The kernels, compiled for the host so that a machine without a GPU can check their results.
// src/tests/host_kernel.rs builds this file, with KERNELS listing what build.rs compiles.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <string>

#define __device__
#define __noinline__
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

uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t selector) {
  uint32_t word = 0;
  for (int byte = 0; byte < 4; ++byte) {
    word |= uint32_t(uint8_t((uint64_t(high) << 32 | low) >> 8 * (selector >> 4 * byte & 7))) << 8 * byte;
  }
  return word;
}

// The caller supplies these, since not every compiler has a 16-bit float.
uint16_t (*to_half)(float);
float (*from_half)(uint16_t);

#include "../kernels/convert.cu"

// What the __global__ function does, with a warp's threads taking turns on each side of its barrier.
template <class Source, class Filter>
void run(const Job& job, const u32* grid) {
  Group<typename Filter::Pixel> groups[kWarp];
  const u32 end_row = min(job.end_row, job.first_row + grid[1] * kRowsPerBlock);
  for (u32 entry = 0; entry < grid[2]; ++entry) {
    for (u32 y = job.first_row; y < end_row; ++y) {
      for (u32 x = 0; x < grid[0] * kTile; x += kTile) {
        for (u32 thread = 0; thread < kWarp; ++thread) sample_tile<Source, Filter>(job, {x, y, entry, thread}, groups);
        for (u32 thread = 0; thread < kWarp; ++thread) store_tile(job, {x, y, entry, thread}, groups);
      }
    }
  }
}

extern "C" bool launch(const char* name, const Job* job, size_t job_bytes, const u32* grid, uint16_t (*to)(float),
                       float (*from)(uint16_t)) {
  to_half = to;
  from_half = from;
#define KERNEL(Source, Filter) \
  if (job_bytes == sizeof(Job) && std::string(name) == #Source " " #Filter) return run<Source, Filter>(*job, grid), true;
  KERNELS
  return false;
}
