// Copies a box of elements between two arrangements of strides: the work of every operator that only moves data.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "tenon/kit/host.hpp"
#include "tenon/kit/views.hpp"

namespace tenon::cpu {

/// A whole tensor in the dense or the channels-last layout.
inline kit::StridedView stored_view(kit::Sizes shape, bool is_channels_last) {
  return is_channels_last ? kit::StridedView::channels_last(shape) : kit::StridedView::contiguous(shape);
}

/// Elements are numbered in the order in which the target stores them. The source may lie at any address.
class StridedCopy {
 public:
  static constexpr std::size_t max_rank = 8;

  /// Strides count elements of 1, 2, 4 or 8 bytes. Those of the source may be zero or negative.
  /// Declines the node if more than `max_rank` axes remain once neighbours are merged.
  StridedCopy(kit::Sizes shape, kit::Sizes source_strides, kit::Sizes target_strides, std::int64_t element_bytes);

  std::int64_t element_bytes() const { return element_bytes_; }
  /// Whether the source has the order of the target, with no gaps in either.
  bool is_plain() const { return rank_ == 1 && inner().source_stride == 1 && inner().target_stride == 1; }
  /// Whether every element is a copy of the first.
  bool is_fill() const { return rank_ == 1 && inner().source_stride == 0; }
  /// How many elements follow each other at one stride.
  std::int64_t run_length() const { return inner().size; }

  void run(kit::Host host, const std::byte* source, std::byte* target) const;

  /// Gives some elements side by side, for a target without gaps: in the source if they are so there, else in `buffer`.
  const std::byte* read(const std::byte* source, std::int64_t begin, std::int64_t count, std::byte* buffer) const;

 private:
  struct Axis {
    std::int64_t size = 1;
    std::int64_t source_stride = 1;
    std::int64_t target_stride = 1;
  };

  const Axis& inner() const { return axes_[0]; }
  /// `target` is where the target's element at offset `origin` goes.
  void copy_range(const std::byte* source, std::byte* target, std::int64_t origin, std::int64_t begin,
                  std::int64_t end) const;
  /// The axis along which the source is contiguous, if the copy is best done in transposed tiles.
  std::optional<std::size_t> transposed_axis() const;
  void transpose(kit::Host host, const std::byte* source, std::byte* target, std::size_t across) const;

  std::array<Axis, max_rank> axes_;  ///< The innermost comes first.
  std::size_t rank_ = 0;
  std::int64_t count_;
  std::int64_t element_bytes_;
};

}  // namespace tenon::cpu
