// The fused kernel: fetch, sample, store. The build script compiles it for each SOURCE, FILTER and PIXELS_PER_THREAD.
// The grid's depth counts the entries of one job, or with IS_LISTED a list of jobs with one entry each.
//
// A warp makes a tile: 32 * N neighbouring pixels of one row. Neighbouring threads sample neighbouring
// pixels, so that their loads share cache lines. With N > 1 the warp then regroups the tile in shared
// memory, so that each thread stores N neighbours as a vector.

#include "filters.cuh"
#include "store.cuh"

struct Position {
  u32 tile_x, y, entry, thread;
};

template <class Pixel, int N>
struct alignas(4 * N) Group {
  Pixel pixels[N];
};

template <class Source, class Filter, int N, bool kTransposed>
__device__ inline void sample_pixels(const Job& job, Position at, typename Filter::Pixel (&pixels)[N]) {
  const Frame frame = {job.frames + at.entry * job.frame_stride, job.input, job.chroma_offset};
  const u32 y = at.y - job.output.top;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    // Padding samples a pixel too, which store() discards: with no branch, all loads are in flight at once.
    const u32 x = min(at.tile_x + i * kWarp + at.thread - job.output.left, job.output.content_width - 1);
    pixels[i] = Filter::template sample<Source, kTransposed>(frame, kTransposed ? Taps{job, y, x} : Taps{job, x, y});
  }
}

// Every 32nd pixel of the tile, from the thread's own on.
template <class Source, class Filter, int N>
__device__ inline Group<typename Filter::Pixel, N> sample(const Job& job, Position at) {
  Group<typename Filter::Pixel, N> sampled = {};
  if (at.y - job.output.top < job.output.content_height) {
    job.filtering.transposed ? sample_pixels<Source, Filter, N, true>(job, at, sampled.pixels)
                             : sample_pixels<Source, Filter, N, false>(job, at, sampled.pixels);
  }
  return sampled;
}

template <class Pixel, int N>
__device__ inline void scatter(const Group<Pixel, N>& sampled, u32 thread, Group<Pixel, N>* tile) {
#pragma unroll
  for (int i = 0; i < N; ++i) reinterpret_cast<Pixel*>(tile)[i * kWarp + thread] = sampled.pixels[i];
}

template <class Pixel, int N>
__device__ inline void store(const Job& job, Position at, const Group<Pixel, N> neighbours) {
  const u32 x = at.tile_x + at.thread * N;
  if (x < job.output.width) store(job, job.tensor + at.entry * job.entry_stride, x, at.y, neighbours.pixels);
}

#ifdef __CUDACC__
__device__ inline void run(const Job& job, u32 entry) {
  constexpr int N = PIXELS_PER_THREAD;
  const u32 y = job.first_row + blockIdx.y * kRowsPerBlock + threadIdx.y;
  const Position at = {blockIdx.x * kWarp * N, y, entry, threadIdx.x};
  // A list's grid is as wide as its widest job.
  if (y >= job.end_row || (IS_LISTED && at.tile_x >= job.output.width)) return;
  auto group = sample<SOURCE, FILTER, N>(job, at);
  if constexpr (N > 1) {
    __shared__ decltype(group) tiles[kRowsPerBlock][kWarp];
    scatter(group, at.thread, tiles[threadIdx.y]);
    __syncwarp();
    group = tiles[threadIdx.y][at.thread];
  }
  store(job, at, group);
}

// Asking for only eight blocks on a multiprocessor leaves registers for all of a thread's loads to be in flight.
#define KERNEL extern "C" __global__ void __launch_bounds__(kWarp * kRowsPerBlock, 8)
#if IS_LISTED
KERNEL convert(const Job* __restrict__ jobs) { run(jobs[blockIdx.z], 0); }
#else
KERNEL convert(const Job job) { run(job, blockIdx.z); }
#endif
#endif
