// Copies between ordinary host memory and a device, through pinned memory, so that they do not block.
#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <span>

#include "device/owned.hpp"

namespace tenon::cuda {

/// A ring of pinned blocks for one stream, whose device must be current. The host waits only when it has gone round
/// the ring faster than the stream.
///
/// Whoever waits moves downloads on from the ring to their targets. A host function in the stream could do that, but
/// the stream would stall each time until the driver's thread had woken up.
class Staging {
 public:
  explicit Staging(cudaStream_t stream) : stream_(stream) {}

  void upload(std::byte* target, const std::byte* source, std::size_t bytes);
  void download(std::byte* target, const std::byte* source, std::size_t bytes);

  /// Waits for the stream, and completes the downloads. Whatever the result, no target is written afterwards.
  cudaError_t finish() noexcept;
  /// Has the stream complete the downloads so far by itself, so that an event can stand for them.
  void finish_in_stream();

 private:
  struct Block {
    Owned<std::byte*, cudaFreeHost> memory;
    /// Stands for the work that used the block on the last round.
    OwnedEvent passed;
  };
  struct Delivery {
    std::byte* target;
    std::span<const std::byte> piece;
    std::size_t block;
  };
  using Deliveries = std::deque<Delivery>;

  /// Room for the next piece of a copy that has this many bytes to go.
  std::span<std::byte> take(std::size_t bytes);

  cudaStream_t stream_;
  std::array<Block, 4> blocks_;
  std::size_t current_ = 0;
  std::size_t used_bytes_ = 0;
  Deliveries due_;
};

}  // namespace tenon::cuda
