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
    const ColumnTap both = taps.column(0);
    const RowTap top = taps.row(0), bottom = taps.row(1);
    const Neighbours upper = Source::fetch(frame, top, both.x & 0xffff, both.x >> 16);
    const Neighbours lower = Source::fetch(frame, bottom, both.x & 0xffff, both.x >> 16);
    if (!kTransposed) return blend(upper, lower, both.weight, top.weight, bottom.weight);
    return blend({upper.left, lower.left}, {upper.right, lower.right}, top.weight | bottom.weight << 16,
                 both.weight & 0xffff, both.weight >> 16);
  }

  // Blends within each pair by the halves of `weights`, then between the pairs.
  __device__ static Word blend(Neighbours near, Neighbours far, u32 weights, u32 near_weight, u32 far_weight) {
    const auto weigh = [&](Neighbours pair, int i, u32 weight) {
      const u32 side_by_side = __byte_perm(pair.left, pair.right, i < 2 ? 0x5140 : 0x0062);
      const u32 sum = i == 1 ? dot_high_pair(weights, side_by_side) : dot_low_pair(weights, side_by_side);
      return (sum >> 4) * weight >> 16;
    };
    const auto level = [&](int i) { return (weigh(near, i, near_weight) + weigh(far, i, far_weight) + 2) >> 2; };
    return level(0) | level(1) << 8 | level(2) << 16;
  }
};

// Calls visit(n, true) for each n below `count`, several at a time so that their loads overlap.
// The last group is filled up with visit(count - 1, false).
template <class Visit>
__device__ inline void in_groups(u32 count, Visit visit) {
  constexpr u32 kGroup = 5;
#pragma unroll 1
  for (u32 start = 0; start < count; start += kGroup) {
#pragma unroll
    for (u32 n = 0; n < kGroup; ++n) visit(min(start + n, count - 1), start + n < count);
  }
}

// One axis has a single tap of weight 1.
struct Convolve {
  using Pixel = Word;

  template <class Source, bool kTransposed>
  __device__ static Word sample(const Frame& frame, const Taps& taps) {
    const Filtering& filtering = taps.job.filtering;
    int sums[3] = {1 << 21, 1 << 21, 1 << 21};
    const auto add = [&](const RowTap& row, u32 x, int weight) {
      const Word word = Source::fetch(frame, row, x);
#pragma unroll
      for (int i = 0; i < 3; ++i) sums[i] += int(byte_of(word, i)) * weight;
    };
    if (filtering.along_rows) {
      const RowTap row = taps.row(0);
      in_groups(filtering.column_taps,
                [&](u32 n, bool is_tap) { add(row, taps.column(n).x, is_tap * taps.column(n).weight); });
    } else {
      const u32 x = taps.column(0).x;
      in_groups(filtering.row_taps, [&](u32 n, bool is_tap) { add(taps.row(n), x, is_tap * taps.row(n).weight); });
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
    for (int i = 0; i < 3; ++i) {
      // Adding zero turns the -0 of a small negative sum into 0.
      const float level = filtering.rounds ? rintf(sum.channels[i] * filtering.rounding_scale) + 0.0f : sum.channels[i];
      sum.channels[i] = filtering.saturate ? clamp(level, 0.0f, 255.0f) : level;
    }
    return sum;
  }

  __device__ static Color widen(Color color) { return color; }
  __device__ static Color widen(Word word) {
    return {{float(byte_of(word, 0)), float(byte_of(word, 1)), float(byte_of(word, 2))}};
  }

  __device__ static void add_weighted(Color& sum, Color color, int weight) {
#pragma unroll
    for (int i = 0; i < 3; ++i) sum.channels[i] += color.channels[i] * __uint_as_float(weight);
  }
};

// The raw pixels behind the rectified pixel that the taps pick.
struct Corners {
  MapPoint point;
  u32 x;
  RowTap upper, lower;

  __device__ Corners(const Taps& taps) {
    const Remapping& remapping = taps.job.remapping;
    point = remapping.points[u64(taps.row(0).lines[0]) * remapping.width + taps.column(0).x];
    x = point.x - remapping.first_column;
    const u32 line = point.y - remapping.first_line;
    const u32 plane = remapping.plane_lines;
    upper = {{line, line + plane, line + 2 * plane}, 0};
    lower = {{line + 1, line + 1 + plane, line + 1 + 2 * plane}, 0};
  }

  // Such a point may lie outside what was uploaded.
  __device__ bool is_black() const { return point.left + point.right == 0; }
};

struct Remap {
  using Pixel = Word;

  template <class Source, bool kTransposed>
  __device__ static Word sample(const Frame& frame, const Taps& taps) {
    const Corners at(taps);
    if (at.is_black()) return 0;
    const Neighbours upper = Source::fetch(frame, at.upper, at.x, at.x + 1);
    const Neighbours lower = Source::fetch(frame, at.lower, at.x, at.x + 1);
    const auto along = [&](Neighbours pair, int i) {
      return byte_of(pair.left, i) * at.point.left + byte_of(pair.right, i) * at.point.right;
    };
    const u32 above = at.point.above, below = at.point.below;
    const auto level = [&](int i) { return (along(upper, i) * above + along(lower, i) * below + 512) >> 10; };
    return level(0) | level(1) << 8 | level(2) << 16;
  }
};

struct FloatRemap {
  using Pixel = Color;

  template <class Source, bool kTransposed>
  __device__ static Color sample(const Frame& frame, const Taps& taps) {
    const Corners at(taps);
    if (at.is_black()) return {};
    const Color a = Source::fetch(frame, at.upper, at.x), b = Source::fetch(frame, at.upper, at.x + 1);
    const Color c = Source::fetch(frame, at.lower, at.x), d = Source::fetch(frame, at.lower, at.x + 1);
    const float left = at.point.left, right = at.point.right, above = at.point.above, below = at.point.below;
    Color color;
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      const float upper = a.channels[i] * left + b.channels[i] * right;
      const float lower = c.channels[i] * left + d.channels[i] * right;
      color.channels[i] = (upper * above + lower * below) / 1024.0f;
    }
    return color;
  }
};
