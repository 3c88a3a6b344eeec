// What the scenarios have in common. `Scene.play` in shared_scene.py is the other end of their input and output.
#pragma once

#include <functional>
#include <map>
#include <string>

#include <image_to_tensor_client/tensor_reader.hpp>

using image_to_tensor_client::BorrowedTensor;
using image_to_tensor_client::TensorReader;
using Message = image_to_tensor_msgs::msg::SharedTensor;
using Scenarios = std::map<std::string, void (*)()>;

Scenarios host_scenarios();
Scenarios gpu_scenarios();

#define SCENARIO(name) {#name, name}
#define CHECK(condition) ((condition) ? void() : throw std::logic_error("this is false: " #condition))

constexpr std::size_t kElements = 3 * 32 * 32, kBytes = kElements * sizeof(float);

// A new tensor's message. Its stamp is the value of every element.
Message next_message();
// Makes enough tensors to overwrite every slot that is not on loan.
void advance();
void advance_until_expired(TensorReader& reader, const Message& message);

bool shows(const void* elements, const Message& message);
bool is_refused(const std::function<void()>& action, const std::string& advice);

// Returns a function that lets the child run `check`, and tells whether that ended without an exception.
std::function<bool()> fork_child(const std::function<void()>& check);
