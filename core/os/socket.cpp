#include "core/os/socket.hpp"

#include <sys/socket.h>
#include <sys/time.h>

#include <array>
#include <cstring>

#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

using TwoNumbers = std::array<int, 2>;

/// Repeats a system call that moves some of the bytes that are left, until none are.
template <typename Move>
bool move_all(std::size_t count, const Socket::KeepWaiting& keep_waiting, const Move& move_from) {
  for (std::size_t done = 0; done < count;) {
    if (const ssize_t moved = move_from(done); moved > 0) {
      done += static_cast<std::size_t>(moved);
    } else if (moved == 0 || (errno != EAGAIN && errno != EINTR) || (keep_waiting && !keep_waiting())) {
      return false;
    }
  }
  return true;
}

/// Descriptors travel beside a byte.
struct Parcel {
  Parcel() {
    message.msg_iov = &payload;
    message.msg_iovlen = 1;
    message.msg_control = control.data();
    message.msg_controllen = control.size();
  }
  Parcel(const Parcel&) = delete;
  Parcel& operator=(const Parcel&) = delete;

  char byte = 0;
  iovec payload{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(TwoNumbers))> control{};
  msghdr message{};
};

}  // namespace

std::pair<Socket, Socket> Socket::pair() {
  TwoNumbers ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    failed("cannot make a socket pair: {}", last_os_error());
  }
  std::pair<Socket, Socket> sockets{Descriptor(ends[0]), Descriptor(ends[1])};
  constexpr timeval interval{.tv_sec = 0, .tv_usec = 20'000};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    if (setsockopt(ends[0], SOL_SOCKET, option, &interval, sizeof interval) != 0) {
      failed("cannot give a socket a timeout: {}", last_os_error());
    }
  }
  return sockets;
}

bool Socket::send(std::string_view bytes, const KeepWaiting& keep_waiting) const {
  return move_all(bytes.size(), keep_waiting, [&](std::size_t done) {
    return ::send(descriptor_.get(), &bytes[done], bytes.size() - done, MSG_NOSIGNAL);
  });
}

bool Socket::receive(std::span<char> bytes, const KeepWaiting& keep_waiting) const {
  return move_all(bytes.size(), keep_waiting,
                  [&](std::size_t done) { return recv(descriptor_.get(), &bytes[done], bytes.size() - done, 0); });
}

bool Socket::send_descriptors(const Descriptor& first, const Descriptor& second,
                              const KeepWaiting& keep_waiting) const {
  Parcel parcel;
  const TwoNumbers numbers{first.get(), second.get()};
  cmsghdr* header = CMSG_FIRSTHDR(&parcel.message);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  header->cmsg_len = CMSG_LEN(sizeof numbers);
  std::memcpy(CMSG_DATA(header), numbers.data(), sizeof numbers);
  return move_all(1, keep_waiting,
                  [&](std::size_t /*done*/) { return sendmsg(descriptor_.get(), &parcel.message, MSG_NOSIGNAL); });
}

std::vector<Descriptor> Socket::receive_descriptors() const {
  Parcel parcel;
  const bool has_arrived = move_all(
      1, {}, [&](std::size_t /*done*/) { return recvmsg(descriptor_.get(), &parcel.message, MSG_CMSG_CLOEXEC); });
  const cmsghdr* header = has_arrived ? CMSG_FIRSTHDR(&parcel.message) : nullptr;
  std::vector<Descriptor> descriptors;
  if (TwoNumbers numbers{}; header != nullptr && header->cmsg_len == CMSG_LEN(sizeof numbers)) {
    std::memcpy(numbers.data(), CMSG_DATA(header), sizeof numbers);
    descriptors.emplace_back(numbers[0]);
    descriptors.emplace_back(numbers[1]);
  }
  return descriptors;
}

}  // namespace tenon
