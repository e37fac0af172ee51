// Cuts copies into pieces, so that the host fills or empties one while the bus carries another.
#include "device/staging.hpp"

#include <algorithm>
#include <cstring>

#include "tenon/cuda_launch.hpp"

namespace tenon::cuda {

using kit::cuda::check;

namespace {

constexpr std::size_t piece_bytes = std::size_t{1} << 20U;
constexpr std::size_t block_bytes = 4 * piece_bytes;
constexpr std::size_t alignment = 256;

void deliver(const auto& delivery) { std::ranges::copy(delivery.piece, delivery.target); }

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
    for (; !due_.empty() && due_.front().block == current_; due_.pop_front()) {
      deliver(due_.front());
    }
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
    due_.push_back({target + done, piece, current_});
    done += piece.size();
  }
}

cudaError_t Staging::finish() noexcept {
  const cudaError_t status = cudaStreamSynchronize(stream_);
  if (status == cudaSuccess) {
    for (const Delivery& delivery : due_) {
      deliver(delivery);
    }
    used_bytes_ = 0;
  }
  // After a failure too, the targets are no longer borrowed.
  due_.clear();
  return status;
}

void Staging::finish_in_stream() {
  if (due_.empty()) {
    return;
  }
  const cudaHostFn_t deliver_all = [](void* deliveries) {
    const std::unique_ptr<Deliveries> owned(static_cast<Deliveries*>(deliveries));
    for (const Delivery& delivery : *owned) {
      deliver(delivery);
    }
  };
  auto* handed = new Deliveries(due_);
  if (const cudaError_t status = cudaLaunchHostFunc(stream_, deliver_all, handed); status != cudaSuccess) {
    delete handed;
    check(status, "cudaLaunchHostFunc");
  }
  due_.clear();
  for (const Block& block : blocks_) {
    if (block.memory) {
      check(cudaEventRecord(block.passed.get(), stream_), "cudaEventRecord");
    }
  }
}

}  // namespace tenon::cuda
