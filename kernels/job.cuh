// What a launch is told. src/backend/cuda/job.rs declares the same structs.
#pragma once

#include "instructions.cuh"

constexpr int kWarp = 32;
constexpr int kRowsPerBlock = 4;

enum class Number : u32 { F32, F16, U8, I8, U16 };

// A weight is an integer or the bits of a float, as the filter has it. Bilinear has its two taps in the halves of one.
struct alignas(8) ColumnTap {
  u32 x;
  int weight;
};

// `lines` are those of `Source::line_rule` in src/plan/source.rs. A mosaic's three lines follow each other, so for a mosaic
// they are the first line, and then whether the middle one has red samples.
struct alignas(16) RowTap {
  u32 lines[3];
  int weight;
};

struct YuvLayout {
  u32 luma_stride, luma_offset, chroma_shift, chroma_stride, u_offset, v_offset;
};

struct YuvCoefficients {
  int black, luma, red_v, green_u, green_v, blue_u;
};

struct Samples {
  Number number;
  u32 size, big_endian, channel_bytes[3];
  u32 is_one_value;  // Whether the three channels are alike.
  float black, gain[3], divisor, bias[3], low, high;
  float excess;  // What a level becomes that reaches `high`.
};

struct Gray {
  u32 integer[3];
  float real[3];
};

struct Input {
  u32 pitch, chroma_pitch, pixel_bytes, red_x;
  Gray gray;
  YuvLayout yuv;
  YuvCoefficients coefficients;
  Samples samples;
};

// Tap n of output i is at n * outputs + i.
struct Filtering {
  u32 column_outputs, column_taps, row_outputs, row_taps, transposed, saturate, along_rows, rounds;
  float rounding_scale;
};

struct Output {
  u32 width, height, left, top, content_width, content_height;
  u32 channels, interleaved, element_bytes, is_plain;
  u32 stacked_channels;  // Those of a pixel in which other cameras' channels lie beside these, or else 0.
  u32 source_channels[3], padding[3], alpha;
  Number number;
  float divide_by, mean[3], std[3], quant_scale, quant_zero_point;
};

// Where a rectified pixel lies among two by two raw ones. `MapPoint` in src/plan/map.rs describes it.
struct alignas(8) MapPoint {
  u16 x, y;
  u8 left, right, above, below;
};

// A point's x and y, less `first_column` and `first_line`, are its place in the source.
struct Remapping {
  const MapPoint* points;
  u32 width, first_column, first_line;
  u32 plane_lines;  // From one channel's plane of floats to the next.
};

struct Job {
  const u8* frames;
  u8* tensor;
  u64 frame_stride, entry_stride;
  u64 chroma_offset;  // From a frame to where line 0 would be, were all lines chroma lines. It may wrap around.
  const ColumnTap* columns;
  const RowTap* rows;
  const u32* table;  // 256 elements for each channel.
  u32 first_row, end_row;
  Input input;
  Filtering filtering;
  Output output;
  u32 unused;
  Remapping remapping;
};

// An 8-bit pixel has a channel in each of its low three bytes; the fourth byte is arbitrary.
using Word = u32;

struct Color {
  float channels[3];
};

__device__ inline u32 byte_of(Word word, u32 index) { return __byte_perm(word, 0, 0x4440 + index); }

template <class T>
__device__ inline T clamp(T value, T low, T high) {
  return value < low ? low : value > high ? high : value;
}
