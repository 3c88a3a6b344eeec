// The sweep's way in through C++. runners.py compiles and loads this, and owns all the memory.
#include <chrono>
#include <iostream>

#include <image_to_tensor/engine.hpp>

using namespace image_to_tensor;

// As in runners.py.
struct Call {
  const char* encoding;
  const std::uint8_t* frames;
  std::size_t frame_bytes, batch;
  std::uint32_t width, height, step;
  Memory memory;
  const Box* boxes;
  std::size_t box_count;
  void* out;
  std::size_t out_bytes;
  bool is_out_on_gpu;
};

// An engine for these lines of `name:=value`, or null after an error.
extern "C" Engine* sweep_open(const char* overrides) try {
  Recipe recipe;
  std::istringstream lines{overrides};
  for (std::string line; std::getline(lines, line);) {
    const auto sign = line.find(":=");
    recipe = recipe.set(line.substr(0, sign), line.substr(sign + 2));
  }
  return new Engine{recipe};
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return nullptr;
}

// The seconds that the call took, or -1 after an error.
extern "C" double sweep_convert(Engine* engine, const Call* call) try {
  const auto start = std::chrono::steady_clock::now();
  std::vector<Frame> frames;
  frames.reserve(call->batch);
  for (std::size_t n = 0; n < call->batch; ++n) {
    frames.emplace_back(call->frames + n * call->frame_bytes, call->frame_bytes, call->width, call->height, call->step,
                        call->encoding, call->memory);
    if (call->box_count) frames[n] = frames[n].with_boxes({call->boxes, call->boxes + call->box_count});
  }
  engine->convert(frames, call->is_out_on_gpu ? on_device(call->out, call->out_bytes) : on_host(call->out, call->out_bytes));
  return std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count();
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return -1;
}

extern "C" void sweep_close(Engine* engine) { delete engine; }
