#include "image_to_tensor_client/tensor_reader.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>
#include <map>
#include <mutex>

#include "connection.hpp"
#include "cuda.hpp"

namespace image_to_tensor_client {
namespace {

using image_to_tensor_msgs::msg::SharedTensor;

struct Loan {
  Loan(std::shared_ptr<const Connection> lender, uint32_t lent) : connection(std::move(lender)), slot(lent) {}
  Loan(const Loan&) = delete;
  ~Loan() { connection->release(slot); }

  const std::shared_ptr<const Connection> connection;
  const uint32_t slot;
};

struct Lender {
  std::shared_ptr<const Connection> connection;
  // Mapping GPU memory takes long, so each slot's is kept until its allocation number changes.
  std::map<uint32_t, std::pair<uint64_t, std::shared_ptr<const DeviceMapping>>> mappings;
};

// In floating point, which cannot wrap around and is exact for every real tensor.
double described_bytes(const SharedTensor& message) {
  double bytes = message.info.dtype_bits / 8;
  for (const int64_t side : message.info.shape) bytes *= side > 0 ? double(side) : 0.0;
  return bytes;
}

}  // namespace

struct BorrowedTensor::State {
  ~State() {
    if (host) {
      if (stream) synchronize_stream(*stream);
      munmap(host, bytes);
    } else if (device) {
      Loan* const pending = loan.release();
      const auto give_back = [](void* finished) { delete static_cast<Loan*>(finished); };
      if (stream && device->call_after(*stream, give_back, pending)) return;
      device->synchronize();
      give_back(pending);
    }
  }

  std::unique_ptr<Loan> loan;
  std::size_t bytes = 0;
  void* host = nullptr;
  std::shared_ptr<const DeviceMapping> device;
  std::optional<CUstream_st*> stream;
};

void* BorrowedTensor::device_data() const {
  if (state_->device) return state_->device->data();
  throw BorrowError("the tensor is in host memory: use host_data(), or run the node with `backend: cuda`");
}

const void* BorrowedTensor::host_data() const {
  if (state_->host) return state_->host;
  throw BorrowError("the tensor is in GPU memory: use device_data(), or set the node's `shared_memory: host`");
}

std::optional<int> BorrowedTensor::gpu() const {
  return state_->device ? std::optional(state_->device->gpu()) : std::nullopt;
}

std::size_t BorrowedTensor::size_bytes() const { return state_->bytes; }

struct TensorReader::State {
  Lender& lender_at(const std::string& endpoint) {
    if (const auto known = lenders.find(endpoint); known != lenders.end()) return known->second;
    // A new endpoint usually means a restart, and the old node's memory should not be kept.
    for (auto it = lenders.begin(); it != lenders.end();) {
      it = it->second.connection->is_open() ? std::next(it) : lenders.erase(it);
    }
    return lenders.emplace(endpoint, Lender{std::make_shared<Connection>(endpoint), {}}).first->second;
  }

  std::mutex mutex;
  std::map<std::string, Lender> lenders;
};

TensorReader::TensorReader() : state_(std::make_unique<State>()) {}
TensorReader::~TensorReader() = default;

BorrowedTensor TensorReader::borrow(const SharedTensor& message, CUstream_st* stream) {
  BorrowedTensor tensor = borrow(message);
  tensor.state_->stream = stream;
  return tensor;
}

BorrowedTensor TensorReader::borrow(const SharedTensor& message) {
  check_version(message.protocol_version);
  const std::lock_guard lock(state_->mutex);
  BorrowedTensor tensor;
  auto& state = *(tensor.state_ = std::make_shared<BorrowedTensor::State>());
  try {
    Lender& lender = state_->lender_at(message.endpoint);
    const auto [reply, descriptor] = lender.connection->borrow(message.slot, message.sequence);
    state.loan = std::make_unique<Loan>(lender.connection, message.slot);
    state.bytes = reply.tensor_bytes;
    if (double(state.bytes) != described_bytes(message)) throw BorrowError("the message does not describe this tensor");

    if (reply.gpu == Uuid{}) {
      // Private, and made anew each time: a reader that writes changes only its own copy of those pages.
      void* host = mmap(nullptr, state.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, descriptor.get(), 0);
      if (host == MAP_FAILED) throw BorrowError(std::string("the tensor cannot be mapped: ") + std::strerror(errno));
      state.host = host;
      return tensor;
    }
    auto& known = lender.mappings[message.slot];
    if (!known.second || known.first != reply.allocation) {
      known = {reply.allocation, std::make_shared<DeviceMapping>(reply.gpu, descriptor, reply.mapping_bytes)};
    }
    state.device = known.second;
    return tensor;
  } catch (const Unreachable&) {
    // A late answer would be taken for the next request's.
    state_->lenders.erase(message.endpoint);
    throw;
  }
}

}  // namespace image_to_tensor_client
