// Instructions that NVRTC has no functions for without the toolkit's headers. test/support/host_kernel.cpp has their meaning.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

#ifdef __CUDACC__
__device__ inline u16 to_half(float value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

__device__ inline float from_half(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ inline u32 dot_bytes(u32 a, u32 b, u32 sum) {
  asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}

__device__ inline u32 dot_low_pair(u32 halves, u32 bytes) {
  u32 sum;
  asm("dp2a.lo.u32.u32 %0, %1, %2, 0;" : "=r"(sum) : "r"(halves), "r"(bytes));
  return sum;
}

__device__ inline u32 dot_high_pair(u32 halves, u32 bytes) {
  u32 sum;
  asm("dp2a.hi.u32.u32 %0, %1, %2, 0;" : "=r"(sum) : "r"(halves), "r"(bytes));
  return sum;
}
#endif
