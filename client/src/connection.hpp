// The socket to one node. docs/shared-tensors.md specifies it, and src/share/protocol.rs declares the same.
#pragma once

#include <unistd.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "fork.hpp"

namespace image_to_tensor_client {

constexpr uint32_t kProtocolVersion = 1;

using Uuid = std::array<uint8_t, 16>;

struct Reply {
  uint32_t version, status;
  uint64_t allocation, tensor_bytes, mapping_bytes;
  Uuid gpu;  // Zeroes for host memory.
};

class Descriptor {
public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  int get() const { return number_; }

private:
  int number_;
};

// Throws unless this is the version that we speak.
void check_version(uint32_t version);

class Connection {
public:
  explicit Connection(const std::string& endpoint);

  // These two are for one thread at a time.
  bool is_open() const;
  std::pair<Reply, Descriptor> borrow(uint32_t slot, uint64_t sequence);
  // From any thread. It never blocks, so a CUDA stream's callback may call it. In a child it does nothing.
  void release(uint32_t slot) const noexcept;

private:
  bool send_request(uint32_t operation, uint32_t slot, uint64_t sequence) const noexcept;
  void wait_for_reply() const;
  std::pair<Reply, Descriptor> receive_reply();

  UninheritedSocket socket_;
  // The slot of a borrow that was given up on. Its reply is the next to come.
  std::optional<uint32_t> unanswered_slot_;
  bool is_broken_ = false;
};

}  // namespace image_to_tensor_client
