// Fetches a few samples of a frame, so that its range can be judged without downloading it.

#include "instructions.cuh"

// Each of the offsets is replaced by the `bytes` bytes that lie there.
extern "C" __global__ void probe(const u8* frame, u64* offsets, u32 count, u32 bytes) {
  const u32 index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= count) return;
  const u8* sample = frame + offsets[index];
  u64 bits = 0;
  for (u32 n = 0; n < bytes; ++n) bits |= u64(sample[n]) << 8 * n;
  offsets[index] = bits;
}
