// Calls into the CUDA driver, which is loaded on first use.
#pragma once

#include "connection.hpp"

struct CUstream_st;

namespace image_to_tensor_client::cuda {

// These are from cuda.h, whose numbers are part of the driver's stable interface.
enum Status : int {
  kSuccess = 0,
  kNotInitialized = 3,
  kNotFound = 500,
  kNotPermitted = 800,
  kCaptureUnsupported = 900,
  kCaptureImplicit = 906,
  kCaptureWrongThread = 908,
};

// It is null without a driver, and in a child of the process that started CUDA, where no call is safe.
void* find_function(const char* name) noexcept;

// The arguments must have exactly the types that cuda.h gives the function.
template <class... Arguments>
int call(const char* name, Arguments... arguments) noexcept {
  void* function = find_function(name);
  return function ? reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) : kNotFound;
}

[[noreturn]] void throw_driver_error(const char* name, int status);

template <class... Arguments>
void require(const char* name, Arguments... arguments) {
  if (const int status = call(name, arguments...)) throw_driver_error(name, status);
}

// Throws in a child of the process that started CUDA.
void refuse_after_fork();

// Keeps a GPU's primary context alive.
struct PrimaryContext {
  explicit PrimaryContext(const Uuid& uuid);
  PrimaryContext(const PrimaryContext&) = delete;
  ~PrimaryContext() { call("cuDevicePrimaryCtxRelease_v2", gpu); }
  const int gpu;
  void* handle = nullptr;
};

// Makes a context current for a scope, and leaves the caller's own as it was.
struct ContextGuard {
  explicit ContextGuard(const PrimaryContext& context) : status(call("cuCtxPushCurrent_v2", context.handle)) {}
  ContextGuard(const ContextGuard&) = delete;
  ~ContextGuard() {
    void* popped = nullptr;
    if (status == kSuccess) call("cuCtxPopCurrent_v2", &popped);
  }
  const int status;
};

}  // namespace image_to_tensor_client::cuda
