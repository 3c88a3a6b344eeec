// Store: normalises four neighbouring pixels and writes them, with one vector store for each channel.
#pragma once

#include "job.cuh"

__device__ inline u32 element(const Job& job, Word word, int channel) {
  const u32 level = lane(word, job.output.lanes[channel]);
  if (!job.output.is_plain) return __ldg(job.table + channel * 256 + level);
  return job.output.number == Number::F32 ? __float_as_uint(float(level)) : level;
}

// The same operations as Normalization::element.
__device__ inline u32 element(const Job& job, const Color& color, int channel) {
  const Output& output = job.output;
  const u32 index = output.lanes[channel];
  const float level = index == 0 ? color.lanes[0] : index == 1 ? color.lanes[1] : color.lanes[2];
  const float value = (level / output.divide_by - output.mean[channel]) / output.std[channel];
  if (output.number == Number::F32) return __float_as_uint(value);
  if (output.number == Number::F16) return to_half(value);
  const float low = output.number == Number::U8 ? 0.0f : -128.0f;
  return int(clamp(rintf(value / output.quant_scale) + output.quant_zero_point, low, low + 255.0f)) & 0xff;
}

template <class Element>
struct alignas(kPerThread * sizeof(Element)) Vector {
  Element elements[kPerThread];
};

// Writes the first `count` of four elements, from the tensor's element `index` on.
template <class Element>
__device__ inline void write(u8* entry, u32 index, int count, u32 a, u32 b, u32 c, u32 d) {
  Element* first = reinterpret_cast<Element*>(entry) + index;
  const Vector<Element> vector = {{Element(a), Element(b), Element(c), Element(d)}};
  if (count >= kPerThread && u64(first) % sizeof(vector) == 0) {
    *reinterpret_cast<Vector<Element>*>(first) = vector;
    return;
  }
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    if (i < count) first[i] = vector.elements[i];
  }
}

// `e[pixel][channel]` goes to the pixels from (x, y) on.
template <class Element>
__device__ inline void write_pixels(const Output& output, u8* entry, u32 x, u32 y, const u32 (&e)[kPerThread][3]) {
  const u32 pixel = y * output.width + x;
  const int count = min(output.width - x, u32(kPerThread));
  if (!output.interleaved) {
#pragma unroll
    for (u32 c = 0; c < 3; ++c) {
      const u32 index = c * output.height * output.width + pixel;
      if (c < output.channels) write<Element>(entry, index, count, e[0][c], e[1][c], e[2][c], e[3][c]);
    }
  } else if (output.channels == 3) {
    write<Element>(entry, pixel * 3, count * 3, e[0][0], e[0][1], e[0][2], e[1][0]);
    write<Element>(entry, pixel * 3 + 4, count * 3 - 4, e[1][1], e[1][2], e[2][0], e[2][1]);
    write<Element>(entry, pixel * 3 + 8, count * 3 - 8, e[2][2], e[3][0], e[3][1], e[3][2]);
  } else {
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      if (i < count) write<Element>(entry, (pixel + i) * 4, 4, e[i][0], e[i][1], e[i][2], output.alpha);
    }
  }
}

template <class Pixel>
__device__ inline void store(const Job& job, u8* entry, u32 x, u32 y, const Pixel (&pixels)[kPerThread]) {
  const Output& output = job.output;
  u32 elements[kPerThread][3];
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    // Coordinates before the content wrap around, and so count as past it.
    const bool is_content = x + i - output.left < output.content_width && y - output.top < output.content_height;
#pragma unroll
    for (int c = 0; c < 3; ++c) {
      const u32 value = element(job, pixels[i], c);
      elements[i][c] = is_content ? value : output.padding[c];
    }
  }
  switch (output.element_bytes) {
    case 1: return write_pixels<u8>(output, entry, x, y, elements);
    case 2: return write_pixels<u16>(output, entry, x, y, elements);
    default: return write_pixels<u32>(output, entry, x, y, elements);
  }
}
