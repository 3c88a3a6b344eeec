#include "image_to_tensor_client/tensor_reader.hpp"

#include <sys/stat.h>

#include <atomic>
#include <cstring>
#include <map>
#include <mutex>

#include "connection.hpp"
#include "device_mapping.hpp"
#include "fork.hpp"
#include "gpu_work.hpp"

namespace image_to_tensor_client {
namespace {

using cuda::DeviceMapping;
using image_to_tensor_msgs::msg::SharedTensor;

struct Loan {
  Loan(std::shared_ptr<const Connection> lender, uint32_t lent) : connection(std::move(lender)), slot(lent) {}
  Loan(const Loan&) = delete;
  ~Loan() { connection->release(slot); }

  const std::shared_ptr<const Connection> connection;
  const uint32_t slot;
};

// A loan with its memory, which is in exactly one of the two places.
struct MappedLoan {
  std::shared_ptr<const Loan> loan;
  std::size_t bytes = 0;
  std::shared_ptr<const HostMapping> host;
  std::shared_ptr<const DeviceMapping> device;
};

// In floating point, which cannot wrap around and is exact for every real tensor.
double described_bytes(const SharedTensor& message) {
  double bytes = message.info.dtype_bits / 8;
  for (const int64_t side : message.info.shape) bytes *= side > 0 ? double(side) : 0.0;
  return bytes;
}

bool is_in_host_memory(const Reply& reply) { return reply.gpu == Uuid{}; }

// A mapping may be longer than its file, and reading past the file's end would kill the process.
bool fits_its_memory(const Reply& reply, const Descriptor& descriptor) {
  if (reply.mapping_bytes == 0 || reply.tensor_bytes > reply.mapping_bytes) return false;
  if (!is_in_host_memory(reply)) return true;
  struct stat file = {};
  return fstat(descriptor.get(), &file) == 0 && reply.tensor_bytes <= static_cast<uint64_t>(file.st_size);
}

// One node, as one reader sees it in one process.
struct ConnectedNode {
  explicit ConnectedNode(const std::string& endpoint) : connection(std::make_shared<Connection>(endpoint)) {}

  MappedLoan borrow(const SharedTensor& message) {
    const auto [reply, descriptor] = connection->borrow(message.slot, message.sequence);
    MappedLoan mapped;
    mapped.loan = std::make_shared<Loan>(connection, message.slot);
    mapped.bytes = reply.tensor_bytes;
    if (double(mapped.bytes) != described_bytes(message)) {
      throw BorrowError("the message does not describe this tensor");
    }
    if (descriptor.get() < 0) throw BorrowError("the tensor cannot be mapped: this process has too many open files");
    if (!fits_its_memory(reply, descriptor)) {
      throw BorrowError("the node's tensor does not fit the memory that it lent: subscribe to `tensor` instead");
    }
    if (is_in_host_memory(reply)) {
      // A tensor with no entries has an address too.
      mapped.host = std::make_shared<HostMapping>(descriptor.get(), mapped.bytes > 0 ? mapped.bytes : 1);
    } else {
      mapped.device = device_mapping(message.slot, reply, descriptor);
    }
    return mapped;
  }

  // Mapping GPU memory takes long, so each slot's is kept until the node describes that slot differently.
  std::shared_ptr<const DeviceMapping> device_mapping(uint32_t slot, const Reply& reply, const Descriptor& descriptor) {
    auto& [described, mapping] = device_mappings[slot];
    // The same memory holds tensors with any number of entries, up to the most that fit.
    Reply memory = reply;
    memory.tensor_bytes = 0;
    if (!mapping || std::memcmp(&described, &memory, sizeof(memory)) != 0) {
      mapping = cuda::map_device_memory(reply, descriptor);
      described = memory;
    }
    return mapping;
  }

  std::shared_ptr<Connection> connection;
  std::map<uint32_t, std::pair<Reply, std::shared_ptr<const DeviceMapping>>> device_mappings;
};

class ConnectedNodes {
public:
  MappedLoan borrow(const SharedTensor& message, CUstream_st* stream) {
    check_version(message.protocol_version);
    cuda::drop_deferred_holds();
    const std::lock_guard lock(mutex_);
    // A new endpoint usually means a restart, and the old node's memory should not be kept.
    if (nodes_.count(message.endpoint) == 0) forget_closed();
    try {
      MappedLoan mapped = nodes_.try_emplace(message.endpoint, message.endpoint).first->second.borrow(message);
      if (mapped.device) cuda::refuse_other_context(*mapped.device->context, stream);
      return mapped;
    } catch (const Unreachable&) {
      forget_closed();
      throw;
    }
  }

private:
  void forget_closed() {
    for (auto it = nodes_.begin(); it != nodes_.end();) {
      it = it->second.connection->is_open() ? std::next(it) : nodes_.erase(it);
    }
  }

  std::mutex mutex_;
  std::map<std::string, ConnectedNode> nodes_;
};

}  // namespace

struct BorrowedTensor::State : MappedLoan {
  explicit State(MappedLoan mapped) : MappedLoan(std::move(mapped)) {}

  // The loan outlasts the work that may still read the tensor.
  ~State() {
    if (borrower != this_process()) return;
    const auto context = device ? device->context : nullptr;
    if (!stream) {
      if (has_given_device_data) cuda::keep_until_idle(context, loan);
      return;
    }
    if (cuda::keep_with_graph(context, *stream, std::make_shared<MappedLoan>(*this))) return;
    if (host) {
      cuda::wait_for(*stream);
    } else if (!cuda::keep_until_stream_is_done(*context, *stream, loan)) {
      cuda::keep_until_idle(context, loan);
    }
  }

  const Process borrower = this_process();
  std::optional<CUstream_st*> stream;
  std::atomic<bool> has_given_device_data = false;
};

BorrowedTensor::State& BorrowedTensor::state() const {
  if (state_) return *state_;
  throw BorrowError("this BorrowedTensor is empty or has been moved from: assign it the result of borrow()");
}

void* BorrowedTensor::device_data() const {
  State& tensor = state();
  if (!tensor.device) {
    throw BorrowError("the tensor is in host memory: use host_data(), or run the node with `backend: cuda`");
  }
  CUstream_st* const stream = tensor.stream.value_or(nullptr);
  cuda::refuse_after_fork();
  cuda::refuse_other_context(*tensor.device->context, stream);
  cuda::refuse_capture(stream);
  tensor.has_given_device_data = true;
  return reinterpret_cast<void*>(tensor.device->address);
}

const void* BorrowedTensor::host_data() const {
  const State& tensor = state();
  if (!tensor.host) {
    throw BorrowError("the tensor is in GPU memory: use device_data(), or set the node's `shared_memory: host`");
  }
  if (tensor.stream && tensor.borrower == this_process()) cuda::refuse_capture(*tensor.stream);
  return tensor.host->data();
}

std::optional<int> BorrowedTensor::gpu() const {
  if (!state_ || !state_->device) return std::nullopt;
  return state_->device->context->gpu;
}

std::size_t BorrowedTensor::size_bytes() const { return state_ ? state_->bytes : 0; }

struct TensorReader::State : PerProcess<ConnectedNodes> {};

TensorReader::TensorReader() : state_(std::make_unique<State>()) {}
TensorReader::~TensorReader() { cuda::drop_deferred_holds(); }

BorrowedTensor TensorReader::borrow(const SharedTensor& message, CUstream_st* stream) {
  cuda::refuse_capture(stream);
  BorrowedTensor tensor;
  tensor.state_ = std::make_shared<BorrowedTensor::State>(state_->get().borrow(message, stream));
  tensor.state_->stream = stream;
  return tensor;
}

BorrowedTensor TensorReader::borrow(const SharedTensor& message) {
  BorrowedTensor tensor;
  tensor.state_ = std::make_shared<BorrowedTensor::State>(state_->get().borrow(message, nullptr));
  return tensor;
}

}  // namespace image_to_tensor_client
