// Fetch: each source decodes the colour of one tap, as a Word or as a Color.
#pragma once

#include "job.cuh"

struct Frame {
  const u8* data;
  const Input& input;

  __device__ const u8* line(u32 number) const { return data + u64(number) * input.pitch; }
};

// At least `count` bytes from any address, read as the one or two aligned words that hold them.
__device__ inline Word load_bytes(const u8* address, u32 count) {
  const u32 skipped = u32(u64(address)) & 3;
  const u32* words = reinterpret_cast<const u32*>(address - skipped);
  const u32 high = skipped + count > 4 ? __ldg(words + 1) : 0;
  return __funnelshift_r(__ldg(words), high, skipped * 8);
}

struct Packed {
  __device__ static Word fetch(const Frame& frame, const RowTap& row, u32 x) {
    return load_bytes(frame.line(row.lines[0]) + x * frame.input.pixel_bytes, frame.input.pixel_bytes);
  }
};

struct Yuv {
  __device__ static Word fetch(const Frame& frame, const RowTap& row, u32 x) {
    const YuvLayout& layout = frame.input.yuv;
    const YuvCoefficients& k = frame.input.coefficients;
    const u8* chroma = frame.line(row.lines[1]) + (x >> layout.chroma_shift) * layout.chroma_stride;
    const int y = __ldg(frame.line(row.lines[0]) + (x * layout.luma_stride + layout.luma_offset));
    const int u = __ldg(chroma + layout.u_offset) - 128;
    const int v = __ldg(chroma + layout.v_offset) - 128;
    const int luma = max(y - k.black, 0) * k.luma + (1 << 19);
    const auto level = [&](int offset) { return u32(min(max((luma + offset) >> 20, 0), 255)); };
    return level(k.red_v * v) | level(k.green_u * u + k.green_v * v) << 8 | level(k.blue_u * u) << 16;
  }
};

__device__ inline bool is_green(const Frame& frame, const RowTap& row, u32 x) {
  return ((x & 1) == frame.input.red_x) != bool(row.lines[1]);
}

// OpenCV's bilinear demosaicing. "Own" is the colour, red or blue, that the row has samples of.
struct Bayer {
  __device__ static Word fetch(const Frame& frame, const RowTap& row, u32 x) {
    const u8* corner = frame.line(row.lines[0]) + (x - 1);
    const Word above = load_bytes(corner, 3);
    const Word middle = load_bytes(corner + frame.input.pitch, 3);
    const Word below = load_bytes(corner + 2 * u64(frame.input.pitch), 3);
    const auto sides = [](Word word) { return lane(word, 0) + lane(word, 2); };
    const u32 center = lane(middle, 1), horizontal = sides(middle), vertical = lane(above, 1) + lane(below, 1);
    const bool on_green = is_green(frame, row, x);
    const u32 own = on_green ? (horizontal + 1) >> 1 : center;
    const u32 green = on_green ? center : (horizontal + vertical + 2) >> 2;
    const u32 other = on_green ? (vertical + 1) >> 1 : (sides(above) + sides(below) + 2) >> 2;
    return green << 8 | (row.lines[1] ? own | other << 16 : other | own << 16);
  }
};

// Not inlined: it is used dozens of times, and the driver compiles all of them at start-up.
__device__ __noinline__ float load_number(const u8* address, Number number, u32 size, bool big_endian) {
  u32 bits = load_bytes(address, size);
  if (big_endian) bits = __byte_perm(bits, 0, size == 2 ? 0x0001 : 0x0123);
  switch (number) {
    case Number::F32: return __uint_as_float(bits);
    case Number::F16: return from_half(u16(bits));
    case Number::U16: return u16(bits);
    case Number::U8: return u8(bits);
    default: return static_cast<signed char>(bits);
  }
}

__device__ inline float load_sample(const Samples& samples, int index, const u8* address) {
  const float number = load_number(address, samples.number, samples.size, samples.big_endian);
  const float level = number * samples.gain[index] / samples.divisor + samples.bias[index];
  return level != level ? 0.0f : clamp(level, samples.low, samples.high);
}

// 16-bit and float frames, and tensors on their way back to an image.
struct Deep {
  __device__ static Color fetch(const Frame& frame, const RowTap& row, u32 x) {
    const Samples& samples = frame.input.samples;
    Color color;
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      const u8* address = frame.line(row.lines[i]) + (x * frame.input.pixel_bytes + i * samples.lane_stride);
      color.lanes[i] = load_sample(samples, i, address);
    }
    return color;
  }
};

struct DeepBayer {
  __device__ static Color fetch(const Frame& frame, const RowTap& row, u32 x) {
    const auto at = [&](u32 line, u32 column) {
      return load_sample(frame.input.samples, 0, frame.line(row.lines[0] + line) + column * frame.input.pixel_bytes);
    };
    const auto sides = [&](u32 line) { return at(line, x - 1) + at(line, x + 1); };
    const float center = at(1, x), horizontal = sides(1), vertical = at(0, x) + at(2, x);
    const bool on_green = is_green(frame, row, x);
    const float own = on_green ? horizontal * 0.5f : center;
    const float green = on_green ? center : (horizontal + vertical) * 0.25f;
    const float other = on_green ? vertical * 0.5f : (sides(0) + sides(2)) * 0.25f;
    return row.lines[1] ? Color{{own, green, other}} : Color{{other, green, own}};
  }
};

__device__ inline Word to_gray(const Gray& gray, Word word) {
  const u32* k = gray.integer;
  return (lane(word, 0) * k[0] + lane(word, 1) * k[1] + lane(word, 2) * k[2] + (1 << 14)) >> 15;
}

__device__ inline Color to_gray(const Gray& gray, Color color) {
  color.lanes[0] = color.lanes[0] * gray.real[0] + color.lanes[1] * gray.real[1] + color.lanes[2] * gray.real[2];
  return color;
}

// A source whose pixels turn grey before they are filtered.
template <class Source>
struct Grayed {
  __device__ static auto fetch(const Frame& frame, const RowTap& row, u32 x) {
    return to_gray(frame.input.gray, Source::fetch(frame, row, x));
  }
};
