// The fused kernel: fetch, sample, store. build.rs compiles it once for each SOURCE and FILTER.
//
// Neighbouring threads sample neighbouring pixels, so that their loads share cache lines. The warp
// then regroups its tile in shared memory, so that each thread stores four neighbours as a vector.

#include "filters.cuh"
#include "store.cuh"

struct Position {
  u32 tile_x, y, entry, thread;
};

template <class Pixel>
struct alignas(16) Group {
  Pixel pixels[kPerThread];
};

template <class Source, class Filter, bool kTransposed>
__device__ inline void sample_pixels(const Job& job, Position at, typename Filter::Pixel* tile) {
  const Frame frame = {job.frames + at.entry * job.frame_stride, job.input};
  const u32 y = at.y - job.output.top;
  typename Filter::Pixel pixels[kPerThread];
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    // Padding samples a pixel too, which store() discards: with no branch, all loads are in flight at once.
    const u32 x = min(at.tile_x + i * kWarp + at.thread - job.output.left, job.output.content_width - 1);
    pixels[i] = Filter::template sample<Source, kTransposed>(frame, kTransposed ? Taps{job, y, x} : Taps{job, x, y});
  }
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) tile[i * kWarp + at.thread] = pixels[i];
}

template <class Source, class Filter>
__device__ inline void sample_tile(const Job& job, Position at, Group<typename Filter::Pixel>* groups) {
  auto* tile = reinterpret_cast<typename Filter::Pixel*>(groups);
  if (at.y - job.output.top >= job.output.content_height) {
    groups[at.thread] = {};
  } else if (job.filtering.transposed) {
    sample_pixels<Source, Filter, true>(job, at, tile);
  } else {
    sample_pixels<Source, Filter, false>(job, at, tile);
  }
}

template <class Pixel>
__device__ inline void store_tile(const Job& job, Position at, const Group<Pixel>* groups) {
  const u32 x = at.tile_x + at.thread * kPerThread;
  const Group<Pixel> group = groups[at.thread];
  if (x < job.output.width) store(job, job.tensor + at.entry * job.entry_stride, x, at.y, group.pixels);
}

#ifdef __CUDACC__
extern "C" __global__ void __launch_bounds__(kWarp* kRowsPerBlock) convert(const Job job) {
  __shared__ Group<FILTER::Pixel> tiles[kRowsPerBlock][kWarp];
  const Position at = {blockIdx.x * kTile, job.first_row + blockIdx.y * kRowsPerBlock + threadIdx.y, blockIdx.z,
                       threadIdx.x};
  if (at.y >= job.end_row) return;
  sample_tile<SOURCE, FILTER>(job, at, tiles[threadIdx.y]);
  __syncwarp();
  store_tile(job, at, tiles[threadIdx.y]);
}
#endif
