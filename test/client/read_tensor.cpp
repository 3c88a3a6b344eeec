// Borrows a tensor, prints "holding", and saves the tensor only once a line has arrived on its input.
// On a GPU, nothing but queued work keeps the slot during that wait.
// Usage: read_tensor ENDPOINT SLOT SEQUENCE ELEMENTS FILE

#include <dlfcn.h>

#include <cstdlib>
#include <fstream>
#include <iostream>

#include <image_to_tensor_client/geometry.hpp>
#include <image_to_tensor_client/tensor_reader.hpp>

using namespace image_to_tensor_client;

template <class... Arguments>
void cuda(const char* name, Arguments... arguments) {
  void* function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  if (reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) != 0) throw std::runtime_error(name);
}

void wait_for_input(void*) { std::cin.get(); }

void refuses(const BorrowedTensor& tensor) {
  try {
    tensor.gpu() ? tensor.host_data() : tensor.device_data();
  } catch (const BorrowError&) {
    return;
  }
  throw std::runtime_error("got a pointer to the wrong kind of memory");
}

int main(int, char** arguments) try {
  image_to_tensor_msgs::msg::Letterbox turned;
  turned.source_width = 100, turned.source_height = 50, turned.to_source = {0, 2, 0, -2, 0, 50};
  if (box_to_source({5, 10, 30, 20}, turned) != Box{20, 0, 40, 40}) throw std::runtime_error("the box is wrong");

  image_to_tensor_msgs::msg::SharedTensor message;
  message.protocol_version = 1;
  message.endpoint = arguments[1];
  message.slot = std::atoi(arguments[2]);
  message.sequence = std::atoi(arguments[3]);
  message.info.shape = {1, 1, 1, std::atoi(arguments[4])};
  message.info.dtype_bits = 32;

  TensorReader reader;
  std::optional<BorrowedTensor> tensor = reader.borrow(message);
  refuses(*tensor);
  const std::size_t bytes = tensor->size_bytes();
  const void* data = nullptr;
  if (tensor->gpu()) {
    void *context = nullptr, *copy = nullptr;
    CUstream_st* stream = nullptr;
    cuda("cuDevicePrimaryCtxRetain", &context, *tensor->gpu());
    cuda("cuCtxSetCurrent", context);
    cuda("cuStreamCreate", &stream, 1u);
    cuda("cuMemAllocHost_v2", &copy, bytes);
    tensor = reader.borrow(message, stream);
    cuda("cuLaunchHostFunc", stream, &wait_for_input, nullptr);
    cuda("cuMemcpyDtoHAsync_v2", copy, tensor->device_data(), bytes, stream);
    tensor.reset();
    std::cout << "holding" << std::endl;
    cuda("cuStreamSynchronize", stream);
    data = copy;
  } else {
    std::cout << "holding" << std::endl;
    wait_for_input(nullptr);
    data = tensor->host_data();
  }
  std::ofstream(arguments[5]).write(static_cast<const char*>(data), bytes);
} catch (const Expired&) {
  std::cout << "expired" << std::endl;
}
