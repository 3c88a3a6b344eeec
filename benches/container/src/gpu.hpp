// The little of CUDA that a detector needs.
#pragma once

#include <cstddef>
#include <memory>

struct CUstream_st;

namespace container_bench {

// A stream in the first GPU's primary context. Use it on the thread that made it, as `component_container` does.
class Gpu {
public:
  Gpu();
  ~Gpu();
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;

  CUstream_st* stream() const { return stream_; }
  std::shared_ptr<float[]> device_memory(std::size_t bytes) const;
  std::shared_ptr<float[]> pinned_memory(std::size_t bytes) const;
  void queue_upload(void* to, const void* from, std::size_t bytes) const;
  void queue_download(void* to, const void* from, std::size_t bytes) const;
  void synchronize() const;

private:
  CUstream_st* stream_ = nullptr;
};

}  // namespace container_bench
