// What a fork does to a reader. A child has no share in its parent's loans: it loses the sockets, and it gets
// copies of the host tensors. src/share/reader/fork.rs does the same.
#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>

namespace image_to_tensor_client {

// A number that differs from that of every ancestor, as a process id alone need not. It is never zero.
using Process = uint64_t;
Process this_process() noexcept;

// Forks wait for this lock, so hold it briefly.
std::unique_lock<std::mutex> block_forks();

// A value that each process makes for itself. A child never touches its parent's, not even to destroy it,
// since one of the parent's other threads may have been changing it.
template <class T>
class PerProcess {
public:
  PerProcess() = default;
  PerProcess(const PerProcess&) = delete;
  ~PerProcess() {
    if (owner_ == this_process()) delete value_;
  }

  T& get() {
    const auto lock = block_forks();
    if (owner_ != this_process()) {
      value_ = new T();
      owner_ = this_process();
    }
    return *value_;
  }

private:
  Process owner_ = 0;
  T* value_ = nullptr;
};

// A Unix stream socket that is closed in every child, so that it ends with the process that made it.
class UninheritedSocket {
public:
  UninheritedSocket();
  UninheritedSocket(const UninheritedSocket&) = delete;
  ~UninheritedSocket();

  // It is -1 in a child, where the same number may by now be another file's.
  int get() const noexcept { return owner_ == this_process() ? number_ : -1; }

private:
  const Process owner_ = this_process();
  int number_;
};

// A mapping of a host tensor. A child finds a copy at the same address, which outlasts the parent's loan.
class HostMapping {
public:
  HostMapping(int descriptor, std::size_t bytes);
  HostMapping(const HostMapping&) = delete;
  ~HostMapping();

  const void* data() const noexcept { return address_; }

private:
  void* address_;
  std::size_t bytes_;
};

}  // namespace image_to_tensor_client
