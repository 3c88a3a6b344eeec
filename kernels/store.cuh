// Store: normalises a thread's N neighbouring pixels and writes them, with one vector store for each channel.
#pragma once

#include "job.cuh"

template <int N>
struct Elements {
  u32 of[N][3];  // By pixel and channel.

  template <class Element>
  __device__ void fill(Element element) {
#pragma unroll
    for (int i = 0; i < N * 3; ++i) of[i / 3][i % 3] = element(i / 3, i % 3);
  }
};

template <int N>
__device__ inline void normalise(const Job& job, const Word (&words)[N], Elements<N>& elements) {
  const auto level = [&](int pixel, int channel) { return byte_of(words[pixel], job.output.source_channels[channel]); };
  if (!job.output.is_plain) {
    elements.fill([&](int pixel, int channel) { return __ldg(job.table + channel * 256 + level(pixel, channel)); });
  } else if (job.output.number == Number::F32) {
    elements.fill([&](int pixel, int channel) { return __float_as_uint(float(level(pixel, channel))); });
  } else {
    elements.fill(level);
  }
}

// The same operations as Normalization::element.
template <int N>
__device__ inline void normalise(const Job& job, const Color (&colors)[N], Elements<N>& elements) {
  const Output& output = job.output;
  elements.fill([&](int pixel, int channel) -> u32 {
    const float* channels = colors[pixel].channels;
    const float level = output.source_channels[channel] == 0   ? channels[0]
                        : output.source_channels[channel] == 1 ? channels[1]
                                                               : channels[2];
    const float value = (level / output.divide_by - output.mean[channel]) / output.std[channel];
    if (output.number == Number::F32) return __float_as_uint(value);
    if (output.number == Number::F16) return to_half(value);
    const float low = output.number == Number::U8 ? 0.0f : -128.0f;
    return int(clamp(rintf(value / output.quant_scale) + output.quant_zero_point, low, low + 255.0f)) & 0xff;
  });
}

template <class Element, int N>
struct alignas(N * sizeof(Element)) Vector {
  Element elements[N];
};

// Writes element(0) to element(N - 1) as the vector with this index.
template <class Element, int N, class Get>
__device__ inline void write(u8* entry, u32 index, Get element) {
  Vector<Element, N> vector;
#pragma unroll
  for (int i = 0; i < N; ++i) vector.elements[i] = Element(element(i));
  reinterpret_cast<Vector<Element, N>*>(entry)[index] = vector;
}

// `group` counts the entry's pixels in groups of N. The tensor's width is a multiple of N.
template <class Element, int N>
__device__ inline void write_pixels(const Output& output, u8* entry, u32 group, const Elements<N>& elements) {
  const auto& of = elements.of;
  if (output.stacked_channels != 0) {
#pragma unroll
    for (int i = 0; i < N * 3; ++i) {
      const u32 index = (group * N + i / 3) * output.stacked_channels + i % 3;
      if (i % 3 == 0 || output.channels == 3) write<Element, 1>(entry, index, [&](int) { return of[i / 3][i % 3]; });
    }
  } else if (!output.interleaved) {
    const u32 plane = output.height * output.width / N;
#pragma unroll
    for (u32 c = 0; c < 3; ++c) {
      if (c == 0 || output.channels == 3) write<Element, N>(entry, c * plane + group, [&](int i) { return of[i][c]; });
    }
  } else if (output.channels == 3) {
#pragma unroll
    for (int v = 0; v < 3; ++v) {
      write<Element, N>(entry, group * 3 + v, [&](int i) { return of[(v * N + i) / 3][(v * N + i) % 3]; });
    }
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      write<Element, 4>(entry, group * N + i, [&](int c) { return c < 3 ? of[i][c] : output.alpha; });
    }
  }
}

template <class Pixel, int N>
__device__ inline void store(const Job& job, u8* entry, u32 x, u32 y, const Pixel (&pixels)[N]) {
  const Output& output = job.output;
  Elements<N> elements;
  normalise(job, pixels, elements);
  // Coordinates before the content wrap around, and so count as past it.
  const auto is_content = [&](int i) {
    return x + i - output.left < output.content_width && y - output.top < output.content_height;
  };
  if (!is_content(0) || !is_content(N - 1)) {
    elements.fill([&](int i, int channel) { return is_content(i) ? elements.of[i][channel] : output.padding[channel]; });
  }
  const u32 group = (y * output.width + x) / N;
  switch (output.element_bytes) {
    case 1: return write_pixels<u8>(output, entry, group, elements);
    case 2: return write_pixels<u16>(output, entry, group, elements);
    default: return write_pixels<u32>(output, entry, group, elements);
  }
}
