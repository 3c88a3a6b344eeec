// What image_to_tensor_client/reader.py calls through ctypes, so that the protocol has one client for both languages.

#include <algorithm>
#include <cstdio>

#include "gpu_work.hpp"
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

// Python's own functions are passed in, so that this library needs no Python to build.
struct CapsuleFunctions {
  void* (*make)(void* pointer, const char* name, void (*destructor)(void* capsule));
  int (*is_valid)(void* capsule, const char* name);
  void* (*pointer)(void* capsule, const char* name);
} capsules;

// A capsule keeps a pointer to its name, and one of Python's strings could be freed first at exit.
constexpr char kCapsuleName[] = "dltensor";

// An array that takes the export over renames the capsule.
void destroy_capsule(void* capsule) {
  if (!capsules.is_valid(capsule, kCapsuleName)) return;
  auto* managed = static_cast<ManagedTensor*>(capsules.pointer(capsule, kCapsuleName));
  managed->deleter(managed);
}

struct Failure {
  enum Kind : int32_t { kNone, kOther, kExpired, kUnreachable } kind;
  char text[512];
};

// Exceptions cannot pass through ctypes.
template <class Action>
void reporting_to(Failure* failure, Action action) noexcept try {
  action();
} catch (const std::exception& error) {
  std::snprintf(failure->text, sizeof(failure->text), "%s", error.what());
  failure->kind = Failure::kOther;
  if (dynamic_cast<const Expired*>(&error)) failure->kind = Failure::kExpired;
  if (dynamic_cast<const Unreachable*>(&error)) failure->kind = Failure::kUnreachable;
}

}  // namespace

extern "C" {

void image_to_tensor_use_capsules(decltype(capsules.make) make, decltype(capsules.is_valid) is_valid,
                                  decltype(capsules.pointer) pointer) {
  capsules = {make, is_valid, pointer};
}

TensorReader* image_to_tensor_reader_new() { return new TensorReader(); }
void image_to_tensor_reader_delete(TensorReader* reader) { delete reader; }

void image_to_tensor_borrow(TensorReader* reader, const Description* description, BorrowedTensor** tensor,
                            Failure* failure) {
  reporting_to(failure, [&] {
    image_to_tensor_msgs::msg::SharedTensor message;
    message.protocol_version = description->protocol_version;
    message.endpoint = description->endpoint;
    message.slot = description->slot;
    message.sequence = description->sequence;
    message.info.shape.assign(description->shape, description->shape + 4);
    message.info.dtype_bits = description->dtype_bits;
    *tensor = new BorrowedTensor(reader->borrow(message));
  });
}

void image_to_tensor_release(BorrowedTensor* tensor) { delete tensor; }
int image_to_tensor_gpu(const BorrowedTensor* tensor) { return tensor->gpu().value_or(-1); }

// The stream is the one on which the caller means to read GPU memory.
const void* image_to_tensor_data(const BorrowedTensor* tensor, CUstream_st* stream, Failure* failure) {
  const void* data = nullptr;
  reporting_to(failure, [&] {
    if (tensor->gpu()) cuda::refuse_capture(stream);
    data = tensor->gpu() ? tensor->device_data() : tensor->host_data();
  });
  return data;
}

// Returns a DLPack capsule. The caller holds the GIL.
void* image_to_tensor_export(const BorrowedTensor* tensor, const Description* description, void* data) {
  auto* owner = new Export{*tensor, {}, {}, {}};
  std::copy_n(description->shape, 4, owner->shape);
  owner->strides[3] = 1;
  for (int axis = 3; axis > 0; --axis) owner->strides[axis - 1] = owner->strides[axis] * owner->shape[axis];
  ManagedTensor& managed = owner->managed;
  managed.data = data;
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
  void* capsule = capsules.make(&managed, kCapsuleName, destroy_capsule);
  if (!capsule) delete owner;
  return capsule;
}

}  // extern "C"
