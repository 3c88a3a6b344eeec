// A component container for where there is no rclcpp. It runs the component's own host, with cameras received by rcl.
// It obeys the lines of the file or pipe that it is given, and answers each with "done" or "refused":
//   load NAME WORD...   where the words are `-r` rules if they begin with `~`, and `ros_arguments` otherwise
//   unload NAME
//   convert             makes a C++ engine, uses it once, and frees it

#include <fstream>
#include <iomanip>
#include <iostream>
#include <map>
#include <sstream>

#include <rcl/logging.h>
#include <rosidl_typesupport_cpp/message_type_support.hpp>
#include <sensor_msgs/msg/compressed_image.hpp>
#include <sensor_msgs/msg/image.hpp>

#include "host.hpp"
#include "shared_tensor.hpp"

namespace {

using namespace image_to_tensor;
using Words = std::vector<std::string>;

template <class Message>
struct Camera : Endpoint {
  Camera(RclNode node, const char* topic, rmw_qos_profile_t qos, IttOnFrame callback) : on_frame{callback} {
    const auto* type = rosidl_typesupport_cpp::get_message_type_support_handle<Message>();
    subscription = std::make_shared<Subscription>(node, topic, type, qos, IttOnReady{this, on_ready});
  }

  static void on_ready(const void* state, void*) {
    const auto& self = *static_cast<const Camera*>(state);
    auto message = std::make_shared<Message>();
    IttOrigin origin;
    if (self.subscription->take(message.get(), origin)) lend<Message>(std::move(message), origin, self.on_frame);
  }

  void add_to(rcl_wait_set_t& set) override { subscription->add_to(set); }
  void dispatch(const rcl_wait_set_t& set) override { gate->pass([&] { subscription->dispatch(set); }); }

  IttOnFrame on_frame;
  std::shared_ptr<Endpoint> subscription;
};

struct SharedTensorPublisher : Endpoint {
  SharedTensorPublisher(RclNode node, const char* topic, rmw_qos_profile_t qos)
  : publisher{std::make_shared<Publisher>(
      node, topic, rosidl_typesupport_cpp::get_message_type_support_handle<SharedTensor>(), qos)} {}

  void send(const void* message) override { publisher->send(copy_shared_tensor(message).get()); }
  std::size_t count_subscribers() override { return publisher->count_subscribers(); }

  std::shared_ptr<Endpoint> publisher;
};

struct RclHost : Host {
  RclHost(RclNode node, Words words) : Host{std::move(node)}, arguments{std::move(words)} {}

  std::vector<rcl_interfaces::msg::Parameter> parameter_overrides() override {
    constexpr std::uint8_t kStringArray = 9;
    rcl_interfaces::msg::Parameter parameter;
    parameter.name = "ros_arguments";
    parameter.value.type = kStringArray;
    parameter.value.string_array_value = arguments;
    return {parameter};
  }

  std::shared_ptr<Endpoint> advertise_shared_tensors(const char* topic, rmw_qos_profile_t qos) override {
    return std::make_shared<SharedTensorPublisher>(node, topic, qos);
  }

  std::shared_ptr<Endpoint> subscribe_to_camera(
    const char* topic, bool is_compressed, rmw_qos_profile_t qos, IttOnFrame on_frame) override {
    if (is_compressed) return std::make_shared<Camera<sensor_msgs::msg::CompressedImage>>(node, topic, qos, on_frame);
    return std::make_shared<Camera<sensor_msgs::msg::Image>>(node, topic, qos, on_frame);
  }

  Words arguments;
};

RunningNode load(rcl_context_t& context, const std::string& name, std::istream& line) {
  Words arguments, rules;
  for (std::string word; line >> std::quoted(word);) {
    word[0] == '~' ? rules.push_back(word.substr(1)) : arguments.push_back(word);
  }
  std::vector<const char*> words{"--ros-args"};
  for (const auto& rule : rules) words.insert(words.end(), {"-r", rule.c_str()});
  auto options = rcl_node_get_default_options();
  options.enable_rosout = false;
  check(rcl_parse_arguments(words.size(), words.data(), options.allocator, &options.arguments));
  const RclNode node{new rcl_node_t{rcl_get_zero_initialized_node()}, [](rcl_node_t* it) {
                       check(rcl_node_fini(it));
                       delete it;
                     }};
  check(rcl_node_init(node.get(), name.c_str(), "", &context, &options));
  check(rcl_node_options_fini(&options));
  return start_node(std::make_unique<RclHost>(node, arguments));
}

void convert_once() {
  Engine engine{Recipe::preset("yolox").set("backend", "cpu").set("width", 32).set("pad_value", 0.5).set("lazy", true)};
  const std::vector<std::uint8_t> pixels(8 * 8);
  const Frame frame{pixels.data(), pixels.size(), 8, 8, 8, "mono8"};
  std::vector<char> tensor(engine.describe(frame).bytes);
  engine.convert(frame, on_host(tensor.data(), tensor.size()));
}

void obey(rcl_context_t& context, std::istream& commands) {
  std::map<std::string, RunningNode> nodes;
  for (std::string text; std::getline(commands, text);) {
    std::istringstream line{text};
    std::string command, name;
    line >> command >> name;
    try {
      if (command == "load") nodes.emplace(name, load(context, name, line));
      if (command == "unload") nodes.erase(name);
      if (command == "convert") convert_once();
      std::cout << "done\n" << std::flush;
    } catch (const Error& error) {
      std::cout << "refused: " + std::string{error.what()} + "\n" << std::flush;
    }
  }
  // A real container does this too, before it unloads what is left.
  check(rcl_shutdown(&context));
}

}  // namespace

int main(int, char** arguments) {
  auto options = rcl_get_zero_initialized_init_options();
  auto context = rcl_get_zero_initialized_context();
  check(rcl_init_options_init(&options, rcl_get_default_allocator()));
  check(rcl_init(0, nullptr, &options, &context));
  check(rcl_init_options_fini(&options));
  std::ifstream commands{arguments[1]};
  obey(context, commands);
  check(rcl_context_fini(&context));
}
