// Cuts copies into pieces, so that the host fills or empties one while the bus carries another.
#include "device/staging.hpp"

#include <algorithm>
#include <cstring>

#include "device/device.hpp"

namespace tenon::cuda {
namespace {

constexpr std::size_t piece_bytes = std::size_t{1} << 20U;
constexpr std::size_t block_bytes = 4 * piece_bytes;
constexpr std::size_t alignment = 256;

struct Delivery {
  std::byte* target;
  std::span<const std::byte> piece;
};

void deliver(void* delivery) {
  const std::unique_ptr<Delivery> owned(static_cast<Delivery*>(delivery));
  std::memcpy(owned->target, owned->piece.data(), owned->piece.size());
}

}  // namespace

std::span<std::byte> Staging::take(std::size_t bytes) {
  const std::size_t size = std::min(bytes, piece_bytes);
  if (used_bytes_ + size > block_bytes) {
    check(cudaEventRecord(blocks_[current_].passed.get(), stream_), "cudaEventRecord");
    current_ = (current_ + 1) % blocks_.size();
    used_bytes_ = 0;
  }
  Block& block = blocks_[current_];
  if (!block.memory) {
    block.passed = make_event();
    void* memory = nullptr;
    check(cudaMallocHost(&memory, block_bytes), "cannot allocate pinned memory");
    block.memory.reset(static_cast<std::byte*>(memory));
  } else if (used_bytes_ == 0) {
    check(cudaEventSynchronize(block.passed.get()), "cudaEventSynchronize");
  }
  const std::span<std::byte> piece(block.memory.get() + used_bytes_, size);
  used_bytes_ += (size + alignment - 1) / alignment * alignment;
  return piece;
}

void Staging::upload(std::byte* target, const std::byte* source, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    const std::span<std::byte> piece = take(bytes - done);
    std::memcpy(piece.data(), source + done, piece.size());
    check(cudaMemcpyAsync(target + done, piece.data(), piece.size(), cudaMemcpyHostToDevice, stream_),
          "cudaMemcpyAsync");
    done += piece.size();
  }
}

void Staging::download(std::byte* target, const std::byte* source, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    const std::span<std::byte> piece = take(bytes - done);
    check(cudaMemcpyAsync(piece.data(), source + done, piece.size(), cudaMemcpyDeviceToHost, stream_),
          "cudaMemcpyAsync");
    auto* delivery = new Delivery{target + done, piece};
    if (const cudaError_t status = cudaLaunchHostFunc(stream_, deliver, delivery); status != cudaSuccess) {
      delete delivery;
      check(status, "cudaLaunchHostFunc");
    }
    done += piece.size();
  }
}

}  // namespace tenon::cuda
