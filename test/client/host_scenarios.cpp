// Scenarios for tensors in host memory.

#include <atomic>
#include <future>

#include <image_to_tensor_client/slices.hpp>

#include "scenario.hpp"

namespace {

void slices_show_every_entry_once() {
  image_to_tensor_msgs::msg::TensorInfo info;
  info.shape = {5, 3, 4, 2};
  info.dtype_bits = 16;
  info.letterboxes.resize(5);
  for (std::size_t entry = 0; entry < 5; ++entry) info.letterboxes[entry].source_width = entry + 1;
  for (std::size_t batch_size = 1; batch_size <= 5; ++batch_size) {
    std::size_t next = 0;
    for (const auto& slice : image_to_tensor_client::slices(info, batch_size)) {
      CHECK(slice.offset + batch_size * 48 <= 5 * 48 && slice.info.shape[0] == static_cast<std::int64_t>(batch_size));
      for (std::size_t row = 0; row < batch_size; ++row) {
        CHECK(slice.info.letterboxes[row].source_width == (slice.entries[row] ? next + 1 : 0));
        if (slice.entries[row]) CHECK(*slice.entries[row] == next && slice.offset / 48 + row == next++);
      }
    }
    CHECK(next == 5);
  }
  try {
    image_to_tensor_client::slices(info, 6);
    CHECK(false);
  } catch (const std::invalid_argument& error) {
    CHECK(std::string{error.what()}.find("`batch_size: 6`") != std::string::npos);
  }
}

void a_host_tensor_keeps_its_slot() {
  TensorReader reader;
  const Message message = next_message();
  BorrowedTensor tensor = reader.borrow(message, nullptr);
  CHECK(!tensor.gpu() && tensor.size_bytes() == kBytes);
  CHECK(is_refused([&] { tensor.device_data(); }, "use host_data()"));
  advance();
  CHECK(shows(tensor.host_data(), message));
  tensor = {};
  advance_until_expired(reader, message);
}

void empty_tensors_throw() {
  const Message message = next_message();
  BorrowedTensor never_set, moved_from = TensorReader().borrow(message);
  const BorrowedTensor moved_to = std::move(moved_from);
  for (const BorrowedTensor* empty : {&never_set, &moved_from}) {
    CHECK(!empty->gpu() && empty->size_bytes() == 0);
    CHECK(is_refused([&] { empty->host_data(); }, "moved from"));
    CHECK(is_refused([&] { empty->device_data(); }, "moved from"));
  }
  CHECK(shows(moved_to.host_data(), message));
}

void children_get_their_own_tensors_while_a_thread_borrows() {
  TensorReader reader;
  const Message threads = next_message(), childrens = next_message();
  std::atomic<bool> is_done = false;
  auto thread = std::async(std::launch::async, [&] {
    while (!is_done) CHECK(shows(reader.borrow(threads).host_data(), threads));
  });
  const auto borrow_many = [&] {
    for (int count = 0; count < 20; ++count) CHECK(shows(reader.borrow(childrens).host_data(), childrens));
  };
  int passed = 0;
  for (int child = 0; child < 30; ++child) passed += fork_child(borrow_many)();
  is_done = true;
  thread.get();
  CHECK(passed == 30);
}

void a_childs_destructors_leave_the_parents_loan() {
  std::optional<TensorReader> reader(std::in_place);
  const Message message = next_message();
  BorrowedTensor tensor = reader->borrow(message);
  const auto destroy_both = [&] {
    // The child's own socket gets the number that the parent's had.
    const BorrowedTensor own = reader->borrow(message);
    tensor = {};
    CHECK(shows(reader->borrow(message).host_data(), message));
    reader.reset();
  };
  CHECK(fork_child(destroy_both)());
  advance();
  CHECK(shows(tensor.host_data(), message));
}

void an_inherited_pointer_outlasts_the_parents_loan() {
  TensorReader reader;
  const Message message = next_message();
  BorrowedTensor tensor = reader.borrow(message);
  const void* elements = tensor.host_data();
  const auto child = fork_child([&] { CHECK(shows(elements, message)); });
  tensor = {};
  advance_until_expired(reader, message);
  CHECK(child());
}

}  // namespace

Scenarios host_scenarios() {
  return {
      SCENARIO(slices_show_every_entry_once),
      SCENARIO(a_host_tensor_keeps_its_slot),
      SCENARIO(empty_tensors_throw),
      SCENARIO(children_get_their_own_tensors_while_a_thread_borrows),
      SCENARIO(a_childs_destructors_leave_the_parents_loan),
      SCENARIO(an_inherited_pointer_outlasts_the_parents_loan),
  };
}
