// Divides a kernel's scratch memory into arrays.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/divisor.hpp"
#include "tenon/kit/cuda.hpp"

namespace tenon::cuda {

template <typename T = std::byte>
struct ScratchPart {
  T* in(const kit::Call& call) const { return reinterpret_cast<T*>(kit::cuda::scratch_of(call) + offset); }

  std::int64_t offset = 0;
};

/// Each part is aligned as cuBLASLt likes its operands.
class ScratchParts {
 public:
  template <typename T = std::byte>
  ScratchPart<T> add(std::int64_t count) {
    constexpr std::int64_t alignment = 256;
    const ScratchPart<T> part{bytes_};
    bytes_ += round_up(count * std::int64_t{sizeof(T)}, alignment);
    return part;
  }

  void request(const kit::Preparation& node) const { node.request_scratch(bytes_); }

 private:
  std::int64_t bytes_ = 0;
};

}  // namespace tenon::cuda
