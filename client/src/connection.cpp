#include "connection.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <thread>

#include "image_to_tensor_client/tensor_reader.hpp"

namespace image_to_tensor_client {
namespace {

constexpr char kEndpointPrefix[] = "image_to_tensor/";
constexpr std::chrono::seconds kTimeout(2);
// Most replies come within this time, and a thread that slept would take about as long again to wake.
constexpr std::chrono::microseconds kPolling(400);

enum Operation : uint32_t { kBorrow = 1, kRelease = 2 };
enum Status : uint32_t { kOk, kExpired, kTooManyLoans, kTooManyReaders };

struct Request {
  uint32_t operation, slot;
  uint64_t sequence;
};

static_assert(sizeof(Request) == 16 && sizeof(Reply) == 48);

[[noreturn]] void throw_unreachable(const std::string& cause) {
  throw Unreachable("the node's memory cannot be reached (" + cause +
                    "). Either the node has stopped, or it runs on another machine, as another user or in a "
                    "container with its own network: subscribe to `tensor` instead");
}

void check_status(uint32_t status) {
  switch (status) {
    case kOk: return;
    case kTooManyLoans:
      throw BorrowError(
          "this reader already holds as many tensors as it may: release one, and every array made from it");
    case kTooManyReaders:
      throw BorrowError(
          "the node already serves as many readers as it may: close one, or subscribe to `tensor` instead");
    default:
      throw Expired("the tensor has expired: a newer one took its slot. Subscribe with depth 1, and take the next. "
                    "If the node's `batch_size` splits a frame, leave it at 0 and take slices of the one tensor");
  }
}

}  // namespace

void check_version(uint32_t version) {
  if (version == kProtocolVersion) return;
  throw BorrowError("the node speaks protocol version " + std::to_string(version) + ", and this reader " +
                    std::to_string(kProtocolVersion) + ": update one, or subscribe to `tensor`");
}

Connection::Connection(const std::string& endpoint) {
  sockaddr_un address = {AF_UNIX, {}};
  if (endpoint.rfind(kEndpointPrefix, 0) != 0 || endpoint.size() >= sizeof(address.sun_path)) {
    throw_unreachable("the message names no endpoint of image_to_tensor");
  }
  // A name after a zero byte is in the abstract namespace.
  endpoint.copy(address.sun_path + 1, endpoint.size());
  ucred peer = {};
  socklen_t peer_size = sizeof(peer);
  const timeval timeout = {kTimeout.count(), 0};
  if (setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) != 0 ||
      setsockopt(socket_.get(), SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) != 0 ||
      connect(socket_.get(), reinterpret_cast<sockaddr*>(&address),
              offsetof(sockaddr_un, sun_path) + 1 + endpoint.size()) != 0 ||
      getsockopt(socket_.get(), SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) != 0) {
    throw_unreachable(std::strerror(errno));
  }
  if (peer.uid != geteuid()) throw_unreachable("it belongs to another user");
  check_status(receive_reply().first.status);
}

bool Connection::is_open() const {
  pollfd hung_up = {socket_.get(), POLLRDHUP, 0};
  return !is_broken_ && poll(&hung_up, 1, 0) <= 0;
}

std::pair<Reply, Descriptor> Connection::borrow(uint32_t slot, uint64_t sequence) {
  if (is_broken_) throw_unreachable("it broke off a reply");
  if (unanswered_slot_) {
    if (receive_reply().first.status == kOk) release(*unanswered_slot_);
    unanswered_slot_.reset();
  }
  if (!send_request(kBorrow, slot, sequence)) throw_unreachable(std::strerror(errno));
  unanswered_slot_ = slot;
  auto answer = receive_reply();
  unanswered_slot_.reset();
  check_status(answer.first.status);
  return answer;
}

// A node that is gone needs no notice.
void Connection::release(uint32_t slot) const noexcept { send_request(kRelease, slot, 0); }

bool Connection::send_request(uint32_t operation, uint32_t slot, uint64_t sequence) const noexcept {
  const Request request = {operation, slot, sequence};
  return send(socket_.get(), &request, sizeof(request), MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof(request);
}

// The socket's own timeout would start again after each signal.
void Connection::wait_for_reply() const {
  using namespace std::chrono;
  const auto start = steady_clock::now(), deadline = start + kTimeout;
  pollfd readable = {socket_.get(), POLLIN, 0};
  while (steady_clock::now() - start < kPolling) {
    if (poll(&readable, 1, 0) > 0) return;
    std::this_thread::yield();
  }
  for (milliseconds left = kTimeout; left.count() > 0; left = ceil<milliseconds>(deadline - steady_clock::now())) {
    if (poll(&readable, 1, static_cast<int>(left.count())) > 0) return;
  }
  throw_unreachable("it does not answer");
}

std::pair<Reply, Descriptor> Connection::receive_reply() {
  wait_for_reply();
  Reply reply = {};
  iovec buffer = {&reply, sizeof(reply)};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))];
  msghdr message = {};
  message.msg_iov = &buffer;
  message.msg_iovlen = 1;
  message.msg_control = control;
  message.msg_controllen = sizeof(control);
  const ssize_t bytes = TEMP_FAILURE_RETRY(recvmsg(socket_.get(), &message, MSG_WAITALL | MSG_CMSG_CLOEXEC));
  if (bytes < 0) throw_unreachable(std::strerror(errno));

  int number = -1;
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message); header && header->cmsg_type == SCM_RIGHTS) {
    std::memcpy(&number, CMSG_DATA(header), sizeof(number));
  }
  Descriptor descriptor(number);
  is_broken_ = bytes != sizeof(reply) || reply.version != kProtocolVersion;
  if (bytes != sizeof(reply)) throw_unreachable("it closed the connection");
  check_version(reply.version);
  return {reply, std::move(descriptor)};
}

}  // namespace image_to_tensor_client
