// Borrows the tensors on `tensor/shared` without copying them.
//
//   auto tensor = reader.borrow(message, stream);
//   context->setTensorAddress("images", tensor.device_data());
//   context->enqueueV3(stream);
//   // The slot is given back once `tensor` is gone and the stream has done this work.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include <image_to_tensor_msgs/msg/shared_tensor.hpp>

struct CUstream_st;  // A pointer to it is a cudaStream_t, and a CUstream.

namespace image_to_tensor_client {

// A tensor could not be borrowed, or is not where it was asked for. The reader stays usable.
struct BorrowError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The message came too late: a newer tensor has taken its slot.
struct Expired : BorrowError {
  using BorrowError::BorrowError;
};

// The node has stopped, or is on another machine, of another user, or in a container with its own network.
struct Unreachable : BorrowError {
  using BorrowError::BorrowError;
};

// A tensor that nobody writes while this, or a copy of it, lives.
// A forked child inherits its own copy of a tensor in host memory, and cannot use one in GPU memory.
class BorrowedTensor {
public:
  // Read-only memory in the GPU's primary context, which is the CUDA runtime's.
  // Throws for host memory, in another context, and while the tensor's stream is capturing a graph.
  void* device_data() const;
  // Throws for GPU memory, and while the tensor's stream is capturing a graph.
  const void* host_data() const;
  // The GPU's index in this process, or nothing for host memory.
  std::optional<int> gpu() const;
  // It is zero for a tensor that is default-constructed or moved from. Asking for such a tensor's data throws.
  std::size_t size_bytes() const;

private:
  friend class TensorReader;
  struct State;
  State& state() const;
  std::shared_ptr<State> state_;
};

// Serves any number of nodes, across their restarts, from any thread. A forked child connects for itself.
// A borrow waits until the node has finished the tensor, which is normally no more than 2 ms.
class TensorReader {
public:
  TensorReader();
  ~TensorReader();

  // The slot is kept until the work that is queued on `stream`, by the time the tensor is destroyed, is done.
  // For GPU memory the destructor does not wait for that, and the stream must be of the GPU's primary context.
  // The stream must outlive the tensor, and must not be capturing a graph.
  BorrowedTensor borrow(const image_to_tensor_msgs::msg::SharedTensor& message, CUstream_st* stream);

  // For GPU memory, the tensor's destructor waits for all work in that GPU's primary context.
  BorrowedTensor borrow(const image_to_tensor_msgs::msg::SharedTensor& message);

private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace image_to_tensor_client
