// Fetch: each source decodes the colour of one tap, as a Word or as a Color.
#pragma once

#include "job.cuh"

struct Frame {
  const u8* data;
  const Input& input;
  u64 chroma_offset;

  __device__ const u8* line(u32 number) const { return data + u64(number) * input.pitch; }
  __device__ const u8* chroma_line(u32 number) const { return data + (chroma_offset + u64(number) * input.chroma_pitch); }
};

// Two pixels of a row, the second at the same place as the first or at the next.
struct Neighbours {
  Word left, right;
};

// At least `count` bytes, and at most eight, from `offset` on. They are read as the aligned words that hold them.
struct Bytes {
  u32 low, high;

  __device__ Bytes(const u8* line, u32 offset, u32 count) {
    const u32 skew = u32(u64(line)) & 3, start = offset + skew, end = (start & 3) + count;
    const u32* words = reinterpret_cast<const u32*>(line - skew) + (start >> 2);
    const u32 first = __ldg(words), second = end > 4 ? __ldg(words + 1) : 0, third = end > 8 ? __ldg(words + 2) : 0;
    low = __funnelshift_r(first, second, start * 8);
    high = __funnelshift_r(second, third, start * 8);
  }

  __device__ Word after(u32 bytes) const { return __funnelshift_rc(low, high, bytes * 8); }
};

__device__ inline Word load_word(const u8* line, u32 offset, u32 count) { return Bytes(line, offset, min(count, 4u)).low; }

struct Packed {
  __device__ static Word fetch(const Frame& frame, const RowTap& row, u32 x) {
    return load_word(frame.line(row.lines[0]), x * frame.input.pixel_bytes, frame.input.pixel_bytes);
  }

  __device__ static Neighbours fetch(const Frame& frame, const RowTap& row, u32 left, u32 right) {
    const u32 size = frame.input.pixel_bytes, distance = (right - left) * size;
    const Bytes bytes(frame.line(row.lines[0]), left * size, distance + size);
    return {bytes.low, bytes.after(distance)};
  }
};

// Each channel has a line of its own.
struct Planar {
  __device__ static Word fetch(const Frame& frame, const RowTap& row, u32 x) {
    const auto level = [&](int i) { return u32(__ldg(frame.line(row.lines[i]) + x)); };
    return level(0) | level(1) << 8 | level(2) << 16;
  }

  __device__ static Neighbours fetch(const Frame& frame, const RowTap& row, u32 left, u32 right) {
    return {fetch(frame, row, left), fetch(frame, row, right)};
  }
};

// Samples are loaded byte by byte. Picking them out of words would take more instructions than the loads do.
struct Yuv {
  __device__ static Word fetch(const Frame& frame, const RowTap& row, u32 x) {
    const YuvLayout& layout = frame.input.yuv;
    const u8* luma = frame.line(row.lines[0]) + layout.luma_offset;
    const u8 *u = frame.chroma_line(row.lines[1]) + layout.u_offset, *v = frame.chroma_line(row.lines[2]) + layout.v_offset;
    const u32 group = (x >> layout.chroma_shift) * layout.chroma_stride;
    return to_rgb(frame.input.coefficients, __ldg(luma + x * layout.luma_stride), __ldg(u + group), __ldg(v + group));
  }

  __device__ static Neighbours fetch(const Frame& frame, const RowTap& row, u32 left, u32 right) {
    return {fetch(frame, row, left), fetch(frame, row, right)};
  }

  __device__ static Word to_rgb(const YuvCoefficients& k, int y, int stored_u, int stored_v) {
    const int u = stored_u - 128, v = stored_v - 128;
    const int luma = max(y - k.black, 0) * k.luma + (1 << 19);
    // Saturated with the level in the top byte, from where one permutation takes it.
    const auto level = [&](int offset) { return u32(min(max(luma + offset, 0), 255 << 20)) << 4; };
    const u32 red_green = __byte_perm(level(k.red_v * v), level(k.green_u * u + k.green_v * v), 0x0073);
    return __byte_perm(red_green, level(k.blue_u * u), 0x0710);
  }
};

__device__ inline bool is_green(const Frame& frame, const RowTap& row, u32 x) {
  return ((x & 1) == frame.input.red_x) != bool(row.lines[1]);
}

// OpenCV's bilinear demosaicing. "Own" is the colour, red or blue, that the row has samples of.
struct Bayer {
  __device__ static Word fetch(const Frame& frame, const RowTap& row, u32 x) { return fetch(frame, row, x, x).left; }

  __device__ static Neighbours fetch(const Frame& frame, const RowTap& row, u32 left, u32 right) {
    const auto window = [&](u32 line) { return load_word(frame.line(row.lines[0] + line), left - 1, right - left + 3); };
    const Word above = window(0), middle = window(1), below = window(2);
    const u32 shift = (right - left) * 8;
    return {demosaic(above, middle, below, is_green(frame, row, left), row.lines[1]),
            demosaic(above >> shift, middle >> shift, below >> shift, is_green(frame, row, right), row.lines[1])};
  }

  // Each colour is a weighted sum of the nine samples, in quarters.
  __device__ static Word demosaic(Word above, Word middle, Word below, bool on_green, bool is_red_row) {
    const auto outer = [&](u32 weights, u32 sum) { return dot_bytes(above, weights, dot_bytes(below, weights, sum)); };
    const u32 own = dot_bytes(middle, on_green ? 0x020002u : 0x000400u, 2u) >> 2;
    const u32 green = outer(on_green ? 0u : 0x000100u, dot_bytes(middle, on_green ? 0x000400u : 0x010001u, 2u)) >> 2;
    const u32 other = outer(on_green ? 0x000200u : 0x010001u, 2u) >> 2;
    return __byte_perm(own | green << 8, other, is_red_row ? 0x0410 : 0x0014);
  }
};

// Not inlined: it is used dozens of times, and the driver compiles all of them at start-up.
__device__ __noinline__ float load_number(const u8* address, Number number, u32 size, bool big_endian) {
  u32 bits = load_word(address, 0, size);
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
  const float level = (number - samples.black) * samples.gain[index] / samples.divisor + samples.bias[index];
  if (level != level) return 0.0f;
  return level < samples.low ? samples.low : level < samples.high ? level : samples.excess;
}

// 16-bit and float frames, and tensors on their way back to an image.
struct Deep {
  __device__ static Color fetch(const Frame& frame, const RowTap& row, u32 x) {
    const Samples& samples = frame.input.samples;
    const auto level = [&](int i) {
      return load_sample(samples, i, frame.line(row.lines[i]) + (x * frame.input.pixel_bytes + samples.channel_bytes[i]));
    };
    const float first = level(0);
    return samples.is_one_value ? Color{{first, first, first}} : Color{{first, level(1), level(2)}};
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
  return (byte_of(word, 0) * k[0] + byte_of(word, 1) * k[1] + byte_of(word, 2) * k[2] + (1 << 14)) >> 15;
}

__device__ inline Color to_gray(const Gray& gray, Color color) {
  const float* k = gray.real;
  color.channels[0] = color.channels[0] * k[0] + color.channels[1] * k[1] + color.channels[2] * k[2];
  return color;
}

// A source whose pixels turn grey before they are filtered.
template <class Source>
struct Grayed {
  __device__ static auto fetch(const Frame& frame, const RowTap& row, u32 x) {
    return to_gray(frame.input.gray, Source::fetch(frame, row, x));
  }

  __device__ static Neighbours fetch(const Frame& frame, const RowTap& row, u32 left, u32 right) {
    const Neighbours words = Source::fetch(frame, row, left, right);
    return {to_gray(frame.input.gray, words.left), to_gray(frame.input.gray, words.right)};
  }
};
