// Plays one scenario with the C++ client. Usage: read_tensor SCENARIO

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "scenario.hpp"

Message next_message() {
  Message message;
  message.protocol_version = 1;
  message.info.shape = {1, 3, 32, 32};
  message.info.dtype_bits = 32;
  std::cout << "next" << std::endl;
  CHECK(std::cin >> message.endpoint >> message.slot >> message.sequence >> message.header.stamp.sec);
  return message;
}

void advance() {
  for (int count = 0; count < 12; ++count) next_message();
}

void advance_until_expired(TensorReader& reader, const Message& message) {
  for (int round = 0; round < 20; ++round) {
    advance();
    try {
      reader.borrow(message);
    } catch (const image_to_tensor_client::Expired&) {
      return;
    }
  }
  throw std::logic_error("the loan never ended");
}

bool shows(const void* elements, const Message& message) {
  const auto* first = static_cast<const float*>(elements);
  return std::all_of(first, first + kElements, [&](float element) { return element == message.header.stamp.sec; });
}

bool is_refused(const std::function<void()>& action, const std::string& advice) try {
  action();
  return false;
} catch (const image_to_tensor_client::BorrowError& error) {
  std::cerr << "refused: " << error.what() << std::endl;
  return std::string(error.what()).find(advice) != std::string::npos;
}

namespace {

int exit_status_of(const std::function<void()>& check) try {
  check();
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << std::endl;
  return 1;
}

}  // namespace

std::function<bool()> fork_child(const std::function<void()>& check) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  const pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    char byte = 0;
    close(ends[1]);
    _exit(read(ends[0], &byte, 1) == 1 ? exit_status_of(check) : 1);
  }
  return [child, start = ends[1]] {
    int status = -1;
    return write(start, ".", 1) == 1 && waitpid(child, &status, 0) == child && status == 0;
  };
}

int main(int count, char** arguments) {
  return exit_status_of([&] {
    CHECK(count == 2);
    Scenarios scenarios = host_scenarios();
    scenarios.merge(gpu_scenarios());
    scenarios.at(arguments[1])();
    std::cout << "passed" << std::endl;
  });
}
