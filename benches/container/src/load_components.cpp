// Loads components with intra-process communication, as `ros2 component load` does, but without ROS's Python.
// Usage: load_components NAMESPACE [PACKAGE/PLUGIN [NAME:=VALUE]...]...
// The container is in that namespace under its default name, and the components go there too.

#include <chrono>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include <composition_interfaces/srv/load_node.hpp>
#include <rclcpp/rclcpp.hpp>

namespace {

using composition_interfaces::srv::LoadNode;
using Requests = std::vector<LoadNode::Request::SharedPtr>;

constexpr std::chrono::seconds kPatience{30};

rclcpp::Parameter parse_parameter(const std::string& name, const std::string& value) {
  if (value == "true" || value == "false") return rclcpp::Parameter(name, value == "true");
  if (value.find_first_not_of("0123456789") == std::string::npos) return rclcpp::Parameter(name, std::stoi(value));
  return rclcpp::Parameter(name, value);
}

Requests parse_requests(const std::vector<std::string>& words) {
  Requests requests;
  for (const std::string& word : words) {
    if (const auto sign = word.find(":="); sign != std::string::npos) {
      if (requests.empty()) throw std::runtime_error(word + " comes before any component");
      const rclcpp::Parameter parameter = parse_parameter(word.substr(0, sign), word.substr(sign + 2));
      requests.back()->parameters.push_back(parameter.to_parameter_msg());
    } else {
      LoadNode::Request& request = *requests.emplace_back(std::make_shared<LoadNode::Request>());
      request.package_name = word.substr(0, word.find('/'));
      request.plugin_name = word.substr(word.find('/') + 1);
      request.extra_arguments.push_back(rclcpp::Parameter("use_intra_process_comms", true).to_parameter_msg());
    }
  }
  return requests;
}

void load(const std::string& name_space, const Requests& requests) {
  const std::string container = name_space + "/ComponentManager";
  const auto node = std::make_shared<rclcpp::Node>("load_components");
  const auto client = node->create_client<LoadNode>(container + "/_container/load_node");
  if (!client->wait_for_service(kPatience)) throw std::runtime_error(container + " did not appear");
  for (const auto& request : requests) {
    request->node_namespace = name_space;
    auto future = client->async_send_request(request);
    if (rclcpp::spin_until_future_complete(node, future, kPatience) != rclcpp::FutureReturnCode::SUCCESS) {
      throw std::runtime_error(request->plugin_name + ": the container did not answer");
    }
    const auto response = future.get();
    if (!response->success) throw std::runtime_error(request->plugin_name + ": " + response->error_message);
  }
}

}  // namespace

int main(int count, char** arguments) {
  int status = 0;
  rclcpp::init(1, arguments);
  try {
    if (count < 2) throw std::runtime_error("usage: load_components NAMESPACE [PACKAGE/PLUGIN [NAME:=VALUE]...]...");
    load(arguments[1], parse_requests({arguments + 2, arguments + count}));
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    status = 1;
  }
  rclcpp::shutdown();
  return status;
}
