// Divides a kernel's scratch memory into arrays.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/arithmetic.hpp"
#include "tenon/kit/call.hpp"

namespace tenon::cpu {

/// Where an array, or one array per worker, lies in the scratch memory of a call.
template <typename Element>
struct ScratchArray {
  std::size_t offset = 0;
  std::size_t worker_stride = 0;

  Element* in(std::byte* scratch, int worker = 0) const {
    return reinterpret_cast<Element*>(scratch + offset + worker * worker_stride);
  }
  Element* in(const kit::Call& call, int worker = 0) const { return in(call.scratch(), worker); }
};

/// Each array starts on a cache line.
class ScratchPlan {
 public:
  template <typename Element = float>
  ScratchArray<Element> add(std::int64_t count, int workers = 1) {
    const ScratchArray<Element> array{bytes_, round_up<std::size_t>(count * sizeof(Element), cache_line)};
    bytes_ += array.worker_stride * workers;
    return array;
  }

  std::size_t bytes() const { return bytes_; }
  void request(const kit::Preparation& preparation) const {
    if (bytes_ > 0) {
      preparation.request_scratch(bytes_);
    }
  }

 private:
  std::size_t bytes_ = 0;
};

}  // namespace tenon::cpu
