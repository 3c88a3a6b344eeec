#include "fork.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <map>
#include <set>
#include <string>

#include "image_to_tensor_client/tensor_reader.hpp"

namespace image_to_tensor_client {
namespace {

struct HostTensor {
  std::size_t bytes;
  void* copy = MAP_FAILED;  // It exists only during a fork.
};

struct Registry {
  std::mutex mutex;
  std::set<int> sockets;
  std::map<void*, HostTensor> tensors;
};

// It is never destroyed, because threads and other static objects may use readers while the process exits.
Registry& registry = *new Registry();
std::atomic<uint32_t> generation = 0;

// The copies are made now, because the parent may end its loans before the child first runs.
void before_fork() {
  registry.mutex.lock();
  for (auto& [address, tensor] : registry.tensors) {
    tensor.copy = mmap(nullptr, tensor.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (tensor.copy != MAP_FAILED) std::memcpy(tensor.copy, address, tensor.bytes);
  }
}

void after_fork_in_parent() {
  for (const auto& [address, tensor] : registry.tensors) {
    if (tensor.copy != MAP_FAILED) munmap(tensor.copy, tensor.bytes);
  }
  registry.mutex.unlock();
}

void after_fork_in_child() {
  ++generation;
  for (const int socket : registry.sockets) close(socket);
  for (const auto& [address, tensor] : registry.tensors) {
    const bool is_replaced =
        tensor.copy != MAP_FAILED &&
        mremap(tensor.copy, tensor.bytes, tensor.bytes, MREMAP_MAYMOVE | MREMAP_FIXED, address) != MAP_FAILED;
    // Without memory for a copy, a fault is better than another frame's pixels.
    if (!is_replaced) mprotect(address, tensor.bytes, PROT_NONE);
  }
  registry.sockets.clear();
  registry.tensors.clear();
  registry.mutex.unlock();
}

[[maybe_unused]] const int installed = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);

}  // namespace

Process this_process() noexcept { return Process{generation} << 32 | static_cast<uint32_t>(getpid()); }

std::unique_lock<std::mutex> block_forks() { return std::unique_lock(registry.mutex); }

UninheritedSocket::UninheritedSocket() {
  const auto lock = block_forks();
  number_ = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (number_ < 0) throw BorrowError(std::string("this process cannot open a socket: ") + std::strerror(errno));
  registry.sockets.insert(number_);
}

UninheritedSocket::~UninheritedSocket() {
  if (owner_ != this_process()) return;
  const auto lock = block_forks();
  registry.sockets.erase(number_);
  close(number_);
}

// It is private, and made anew for each loan, so a reader that writes changes only its own copy of those pages.
HostMapping::HostMapping(int descriptor, std::size_t bytes)
    : address_(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, descriptor, 0)), bytes_(bytes) {
  if (address_ == MAP_FAILED) throw BorrowError(std::string("the tensor cannot be mapped: ") + std::strerror(errno));
  const auto lock = block_forks();
  registry.tensors.emplace(address_, HostTensor{bytes_});
}

HostMapping::~HostMapping() {
  const auto lock = block_forks();
  registry.tensors.erase(address_);
  munmap(address_, bytes_);
}

}  // namespace image_to_tensor_client
