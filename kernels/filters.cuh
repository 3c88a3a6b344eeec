// Sample: each filter combines the taps of one output pixel. `Filter` in src/plan describes them.
#pragma once

#include "sources.cuh"

// The taps of one output pixel.
struct Taps {
  const Job& job;
  u32 column_output, row_output;

  __device__ ColumnTap column(u32 n) const { return job.columns[n * job.filtering.column_outputs + column_output]; }
  __device__ RowTap row(u32 n) const { return job.rows[n * job.filtering.row_outputs + row_output]; }
};

struct Copy {
  using Pixel = Word;

  template <class Source, bool kTransposed>
  __device__ static Word sample(const Frame& frame, const Taps& taps) {
    return Source::fetch(frame, taps.row(0), taps.column(0).x);
  }
};

struct Bilinear {
  using Pixel = Word;

  template <class Source, bool kTransposed>
  __device__ static Word sample(const Frame& frame, const Taps& taps) {
    const ColumnTap left = taps.column(0), right = taps.column(1);
    const RowTap top = taps.row(0), bottom = taps.row(1);
    const Word a = Source::fetch(frame, top, left.x), b = Source::fetch(frame, top, right.x);
    const Word c = Source::fetch(frame, bottom, left.x), d = Source::fetch(frame, bottom, right.x);
    return kTransposed ? blend(a, c, b, d, top.weight, bottom.weight, left.weight, right.weight)
                       : blend(a, b, c, d, left.weight, right.weight, top.weight, bottom.weight);
  }

  // Blends a with b and c with d by the first weights, then the results by the second.
  __device__ static Word blend(Word a, Word b, Word c, Word d, u32 first0, u32 first1, u32 second0, u32 second1) {
    Word word = 0;
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      const u32 near = (lane(a, i) * first0 + lane(b, i) * first1) >> 4;
      const u32 far = (lane(c, i) * first0 + lane(d, i) * first1) >> 4;
      word |= (((near * second0 >> 16) + (far * second1 >> 16) + 2) >> 2) << (8 * i);
    }
    return word;
  }
};

// One axis has a single tap of weight 1.
struct Convolve {
  using Pixel = Word;

  template <class Source, bool kTransposed>
  __device__ static Word sample(const Frame& frame, const Taps& taps) {
    const Filtering& filtering = taps.job.filtering;
    const u32 count = max(filtering.column_taps, filtering.row_taps);
    int sums[3] = {1 << 21, 1 << 21, 1 << 21};
#pragma unroll 4
    for (u32 n = 0; n < count; ++n) {
      const ColumnTap column = taps.column(min(n, filtering.column_taps - 1));
      const RowTap row = taps.row(min(n, filtering.row_taps - 1));
      const Word word = Source::fetch(frame, row, column.x);
#pragma unroll
      for (int i = 0; i < 3; ++i) sums[i] += int(lane(word, i)) * (column.weight * row.weight);
    }
    const auto level = [&](int i) { return u32(min(max(sums[i] >> 22, 0), 255)); };
    return level(0) | level(1) << 8 | level(2) << 16;
  }
};

struct Float {
  using Pixel = Color;

  template <class Source, bool kTransposed>
  __device__ static Color sample(const Frame& frame, const Taps& taps) {
    const Filtering& filtering = taps.job.filtering;
    Color sum = {};
#pragma unroll 1
    for (u32 r = 0; r < filtering.row_taps; ++r) {
      const RowTap row = taps.row(r);
      Color along_row = {};
#pragma unroll 1
      for (u32 c = 0; c < filtering.column_taps; ++c) {
        const ColumnTap column = taps.column(c);
        add_weighted(along_row, widen(Source::fetch(frame, row, column.x)), column.weight);
      }
      add_weighted(sum, along_row, row.weight);
    }
#pragma unroll
    for (int i = 0; i < 3; ++i) sum.lanes[i] = filtering.saturate ? clamp(sum.lanes[i], 0.0f, 255.0f) : sum.lanes[i];
    return sum;
  }

  __device__ static Color widen(Color color) { return color; }
  __device__ static Color widen(Word word) { return {{float(lane(word, 0)), float(lane(word, 1)), float(lane(word, 2))}}; }

  __device__ static void add_weighted(Color& sum, Color color, int weight) {
#pragma unroll
    for (int i = 0; i < 3; ++i) sum.lanes[i] += color.lanes[i] * __uint_as_float(weight);
  }
};
