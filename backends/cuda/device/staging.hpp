// Copies between ordinary host memory and a device, through pinned memory, so that they do not block.
#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "device/owned.hpp"

namespace tenon::cuda {

/// A ring of pinned blocks for one stream, whose device must be current. The host waits only when it has gone round
/// the ring faster than the stream.
class Staging {
 public:
  explicit Staging(cudaStream_t stream) : stream_(stream) {}

  void upload(std::byte* target, const std::byte* source, std::size_t bytes);
  void download(std::byte* target, const std::byte* source, std::size_t bytes);

 private:
  struct Block {
    Owned<std::byte*, cudaFreeHost> memory;
    /// Stands for the copies that used the block on the last round.
    OwnedEvent passed;
  };

  /// Room for the next piece of a copy that has this many bytes to go.
  std::span<std::byte> take(std::size_t bytes);

  cudaStream_t stream_;
  std::array<Block, 4> blocks_;
  std::size_t current_ = 0;
  std::size_t used_bytes_ = 0;
};

}  // namespace tenon::cuda
