// What a careful engineer would write in a day. No peer writes the padding, which is there already.
// Each function queues its work on the stream, and returns 0 unless that fails. src/gpu/peers.rs calls them too.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>

enum Encoding { kBgr, kYuyv, kNv12, kBayer };

struct Work {
  int encoding, width, height, frame_bytes, batch;
  int tensor_width, tensor_height, content_width, content_height, element_bytes, to_rgb, is_antialiased;
  float region[4], gain[3], bias[3];
};

extern "C" {

// Keeps the stream busy, so that what follows is all queued before any of it is timed.
int hold(long long cycles, cudaStream_t stream);

int upload(const unsigned char* frames, std::size_t bytes, unsigned char* device, cudaStream_t stream);
// The threads copy pieces of ordinary memory into `pinned`, and each piece is uploaded as soon as it is there.
int stage(const unsigned char* frames, std::size_t bytes, int threads, unsigned char* pinned, unsigned char* device,
          cudaStream_t stream);
// Of frames in pinned memory, uploads only the rectangle or the evenly spaced rows that the result depends on.
int upload_what_is_read(const Work& work, const unsigned char* frames, unsigned char* device, cudaStream_t stream);
// Downloads the rows that are not padding.
int download_content(const Work& work, const void* tensor, void* pinned, cudaStream_t stream);

// `scratch` has room for the frame in RGB, and for the content in six bytes and three floats a pixel.
int plain_kernel(const Work& work, const unsigned char* frames, void* tensor, unsigned char* scratch, cudaStream_t stream);
int npp(const Work& work, const unsigned char* frames, void* tensor, unsigned char* scratch, cudaStream_t stream);

// Makes float planes of `batch` tiles of one BGR frame, which lie `step` apart and need no resizing.
int cut_tiles(const Work& work, int step, const unsigned char* frame, void* tensor, cudaStream_t stream);
// The map has the raw x of every rectified pixel, and then the raw y.
int npp_remap(const Work& work, const unsigned char* frame, const float* map, unsigned char* rectified, cudaStream_t stream);
// Decodes to BGR, with the GPU's hardware decoder if it has one.
int nvjpeg(const Work& work, const unsigned char* file, std::size_t bytes, unsigned char* frame, cudaStream_t stream);
}
