// What image_to_tensor_client/reader.py calls through ctypes, so that the protocol has one client for both languages.

#include <algorithm>
#include <cstdio>

#include "image_to_tensor_client/tensor_reader.hpp"

namespace {

using namespace image_to_tensor_client;

struct Description {
  uint32_t protocol_version, slot;
  uint64_t sequence;
  const char* endpoint;
  int64_t shape[4];
  uint8_t dtype_code, dtype_bits;
};

// DLPack's DLManagedTensor, with its nested structs written out.
struct ManagedTensor {
  void* data;
  int32_t device_type, device_id, dimensions;
  uint8_t dtype_code, dtype_bits;
  uint16_t dtype_lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
  void* owner;
  void (*deleter)(ManagedTensor*);
};

constexpr int32_t kCpu = 1, kCuda = 2;

// Keeps the loan for as long as an array uses it.
struct Export {
  BorrowedTensor tensor;
  int64_t shape[4], strides[4];
  ManagedTensor managed;
};

enum Failure { kOther = 1, kExpired, kUnreachable };

}  // namespace

extern "C" {

TensorReader* image_to_tensor_reader_new() { return new TensorReader(); }
void image_to_tensor_reader_delete(TensorReader* reader) { delete reader; }

// Returns 0, or the kind of failure with its text in `error`.
int image_to_tensor_borrow(TensorReader* reader, const Description* description, BorrowedTensor** tensor, char* error,
                           size_t error_bytes) try {
  image_to_tensor_msgs::msg::SharedTensor message;
  message.protocol_version = description->protocol_version;
  message.endpoint = description->endpoint;
  message.slot = description->slot;
  message.sequence = description->sequence;
  message.info.shape.assign(description->shape, description->shape + 4);
  message.info.dtype_bits = description->dtype_bits;
  *tensor = new BorrowedTensor(reader->borrow(message));
  return 0;
} catch (const std::exception& failure) {
  std::snprintf(error, error_bytes, "%s", failure.what());
  if (dynamic_cast<const Expired*>(&failure)) return kExpired;
  return dynamic_cast<const Unreachable*>(&failure) ? kUnreachable : kOther;
}

void image_to_tensor_release(BorrowedTensor* tensor) { delete tensor; }
int image_to_tensor_gpu(const BorrowedTensor* tensor) { return tensor->gpu().value_or(-1); }

ManagedTensor* image_to_tensor_export(const BorrowedTensor* tensor, const Description* description) {
  auto* owner = new Export{*tensor, {}, {}, {}};
  std::copy_n(description->shape, 4, owner->shape);
  for (int axis = 3; axis >= 0; --axis) {
    owner->strides[axis] = axis == 3 ? 1 : owner->strides[axis + 1] * owner->shape[axis + 1];
  }
  ManagedTensor& managed = owner->managed;
  managed.data = tensor->gpu() ? tensor->device_data() : const_cast<void*>(tensor->host_data());
  managed.device_type = tensor->gpu() ? kCuda : kCpu;
  managed.device_id = tensor->gpu().value_or(0);
  managed.dimensions = 4;
  managed.dtype_code = description->dtype_code;
  managed.dtype_bits = description->dtype_bits;
  managed.dtype_lanes = 1;
  managed.shape = owner->shape;
  managed.strides = owner->strides;
  managed.owner = owner;
  managed.deleter = [](ManagedTensor* self) { delete static_cast<Export*>(self->owner); };
  return &managed;
}

// A capsule's destructor, for an export that no array took over. Python's own functions are passed in,
// so that this library needs no Python to build.
static int (*capsule_is_valid)(void*, const char*);
static void* (*capsule_pointer)(void*, const char*);

void image_to_tensor_use_capsules(decltype(capsule_is_valid) is_valid, decltype(capsule_pointer) pointer) {
  capsule_is_valid = is_valid;
  capsule_pointer = pointer;
}

void image_to_tensor_destroy_capsule(void* capsule) {
  if (!capsule_is_valid(capsule, "dltensor")) return;
  auto* managed = static_cast<ManagedTensor*>(capsule_pointer(capsule, "dltensor"));
  managed->deleter(managed);
}

}  // extern "C"
