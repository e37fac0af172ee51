// One end of a socket pair, which has no address.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "core/os/descriptor.hpp"

namespace tenon {

class Socket {
 public:
  /// Is asked many times a second while the other end keeps this one waiting. False gives up.
  using KeepWaiting = std::function<bool()>;

  explicit Socket(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}
  /// Only the first end asks a KeepWaiting; the second one sleeps until there is something to do.
  static std::pair<Socket, Socket> pair();

  const Descriptor& descriptor() const { return descriptor_; }

  /// These move all of the bytes. They return false if the other end has closed, or on giving up.
  bool send(std::string_view bytes, const KeepWaiting& keep_waiting = {}) const;
  bool receive(std::span<char> bytes, const KeepWaiting& keep_waiting = {}) const;

  /// Gives the other end copies of two descriptors.
  bool send_descriptors(const Descriptor& first, const Descriptor& second, const KeepWaiting& keep_waiting = {}) const;
  /// Those two, or none if the other end has closed.
  std::vector<Descriptor> receive_descriptors() const;

 private:
  Descriptor descriptor_;
};

}  // namespace tenon
