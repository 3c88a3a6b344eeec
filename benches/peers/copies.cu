// The ways to the GPU and back.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "peers.hpp"

int upload(const unsigned char* frames, std::size_t bytes, unsigned char* device, cudaStream_t stream) {
  return cudaMemcpyAsync(device, frames, bytes, cudaMemcpyHostToDevice, stream);
}

int stage(const unsigned char* frames, std::size_t bytes, int threads, unsigned char* pinned, unsigned char* device,
          cudaStream_t stream) {
  constexpr std::size_t kPiece = 512 << 10;
  int status = 0;
#pragma omp parallel for num_threads(threads) schedule(dynamic) reduction(max : status)
  for (std::size_t start = 0; start < bytes; start += kPiece) {
    const std::size_t length = std::min(kPiece, bytes - start);
    std::memcpy(pinned + start, frames + start, length);
    status = std::max<int>(status, cudaMemcpyAsync(device + start, pinned + start, length, cudaMemcpyHostToDevice, stream));
  }
  return status;
}

int upload_what_is_read(const Work& work, const unsigned char* frames, unsigned char* device, cudaStream_t stream) {
  const std::size_t row = work.width * (work.encoding == kBgr ? 3 : work.encoding == kYuyv ? 2 : 1);
  const auto copy = [&](std::size_t start, std::size_t length, std::size_t distance, std::size_t count) {
    cudaMemcpy2DAsync(device + start, distance, frames + start, distance, length, count, cudaMemcpyHostToDevice, stream);
  };
  const int shrink = work.height / work.content_height;
  const bool skips_rows = shrink > 2 && work.height % work.content_height == 0 && work.encoding != kBayer;
  // An odd factor lands on one row, and an even one between two.
  const int first = (shrink - 1) / 2, rows = 2 - shrink % 2;

  if (work.is_antialiased) {
    const float margin = work.region[3] / work.content_height;
    const int left = work.region[0] - margin, top = work.region[1] - margin;
    copy(top * row + left * 3, std::ceil(work.region[2] + 2 * margin + 1) * 3, row, std::ceil(work.region[3] + 2 * margin + 1));
  } else if (skips_rows) {
    copy(first * row, rows * row, shrink * row, work.content_height * work.batch);
    if (work.encoding == kNv12) copy((work.height + first / 2) * row, row, shrink / 2 * row, work.content_height);
  } else {
    cudaMemcpyAsync(device, frames, std::size_t(work.frame_bytes) * work.batch, cudaMemcpyHostToDevice, stream);
  }
  return cudaGetLastError();
}

int download_content(const Work& work, const void* tensor, void* pinned, cudaStream_t stream) {
  const std::size_t row = work.tensor_width * work.element_bytes, plane = row * work.tensor_height;
  return cudaMemcpy2DAsync(pinned, plane, tensor, plane, row * work.content_height, 3 * work.batch, cudaMemcpyDeviceToHost, stream);
}
