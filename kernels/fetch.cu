// Copies the lines that a plan reads from page-locked memory to the device. A copy engine can only skip evenly spaced
// lines, and the fused kernel's own loads are too scattered for the bus.

#include "instructions.cuh"

// src/backend/cuda/fetch.rs declares the same struct.
struct Fetch {
  u64 from, to;  // The plane and its copy, which lie equally far past a cache line's start.
  u64 bytes;
  u32 step, first_line;
  u32 start, end;  // The bytes to take from each line.
  u32 is_read[64];  // A bit for each line, from the first on.
};

struct alignas(16) Chunk {
  u32 words[4];
};

// Neighbouring threads read whole cache lines, so that each is one request on the bus.
__device__ inline void fetch_chunk(const Fetch& fetch, u32 line, u32 index) {
  if (!(fetch.is_read[line / 32] >> line % 32 & 1)) return;
  const u64 row = fetch.from + u64(fetch.first_line + line) * fetch.step, distance = fetch.to - fetch.from;
  const u64 start = row + fetch.start, end = row + fetch.end;
  const u64 chunk = start / 128 * 128 + u64(index) * sizeof(Chunk), after = chunk + sizeof(Chunk);
  if (after <= start || chunk >= end) return;
  if (chunk >= fetch.from && after <= fetch.from + fetch.bytes) {
    *reinterpret_cast<Chunk*>(chunk + distance) = *reinterpret_cast<const Chunk*>(chunk);
    return;
  }
  // The plane starts or ends within this chunk. All loads come before the first store, so that they overlap.
  const auto is_wanted = [&](u32 n) { return chunk + n >= start && chunk + n < end; };
  u8 bytes[sizeof(Chunk)];
#pragma unroll
  for (u32 n = 0; n < sizeof(Chunk); ++n) bytes[n] = is_wanted(n) ? *reinterpret_cast<const u8*>(chunk + n) : 0;
#pragma unroll
  for (u32 n = 0; n < sizeof(Chunk); ++n) {
    if (is_wanted(n)) *reinterpret_cast<u8*>(chunk + n + distance) = bytes[n];
  }
}

#ifdef __CUDACC__
extern "C" __global__ void fetch(const Fetch fetch) {
  fetch_chunk(fetch, blockIdx.y, blockIdx.x * blockDim.x + threadIdx.x);
}
#endif
