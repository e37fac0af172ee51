// The job that copies strided boxes, several to a launch.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/indexer.hpp"

namespace tenon::cuda {

/// The most that a thread loads at once.
struct alignas(16) WidestUnit {
  std::uint64_t halves[2];
};

template <typename Unit>
TENON_HOST_DEVICE void move_as(void* target, const void* source) {
  *static_cast<Unit*>(target) = source != nullptr ? *static_cast<const Unit*>(source) : Unit{};
}

/// Copies 1, 2, 4, 8 or 16 bytes between addresses that are aligned to as many. A null source gives zeros.
TENON_HOST_DEVICE inline void move_unit(int bytes, void* target, const void* source) {
  switch (bytes) {
    case 1: return move_as<std::uint8_t>(target, source);
    case 2: return move_as<std::uint16_t>(target, source);
    case 4: return move_as<std::uint32_t>(target, source);
    case 8: return move_as<std::uint64_t>(target, source);
    default: return move_as<WidestUnit>(target, source);
  }
}

/// `count` units of `unit` bytes. The indexers give bytes.
struct Box {
  const std::byte* source;
  std::byte* target;
  std::int64_t count;
  int unit;
  Indexer from;
  Indexer to;
};

struct CopyJob {
  static constexpr const char* name = "the copy kernel";
  static constexpr int most_boxes = 6;

  std::int64_t count;  ///< The sum of the boxes' counts.
  Box boxes[most_boxes];

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    const Box* box = boxes;
    for (; position >= box->count; ++box) {
      position -= box->count;
    }
    move_unit(box->unit, box->target + box->to(position), box->source + box->from(position));
  }
};

}  // namespace tenon::cuda
