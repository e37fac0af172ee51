#include "core/isolation/protocol.hpp"

#include <algorithm>

namespace tenon::protocol {
namespace {

struct Header {
  /// Tells a message from what a plugin has written to the wrong descriptor.
  std::uint32_t mark = 0x4E4F4E54;
  Kind kind{};
  std::uint64_t bytes = 0;
};

/// Memory is taken as the bytes arrive, and not on the header's word.
constexpr std::size_t largest_read = std::size_t{1} << 20U;

}  // namespace

bool send(const Socket& socket, Kind kind, const MessageWriter& body, const Socket::KeepWaiting& keep_waiting) {
  const Header header{.kind = kind, .bytes = body.bytes().size()};
  // In one piece, it wakes the other end once.
  std::string whole(reinterpret_cast<const char*>(&header), sizeof header);
  whole += body.bytes();
  return socket.send(whole, keep_waiting);
}

std::optional<Message> receive(const Socket& socket, const Socket::KeepWaiting& keep_waiting) {
  Header header;
  if (!socket.receive({reinterpret_cast<char*>(&header), sizeof header}, keep_waiting)) {
    return std::nullopt;
  }
  if (header.mark != Header().mark) {
    MessageReader::refuse("it does not start as one");
  }
  std::string body;
  while (body.size() < header.bytes) {
    const std::size_t start = body.size();
    body.resize(start + std::min<std::size_t>(header.bytes - start, largest_read));
    if (!socket.receive(std::span(body).subspan(start), keep_waiting)) {
      return std::nullopt;
    }
  }
  return Message{header.kind, MessageReader(std::move(body))};
}

}  // namespace tenon::protocol
