// NumPy's broadcasting, for shapes that the host has already checked.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "tenon/kit/strides.hpp"

namespace tenon::kit {

/// Walks a dense result and the dense operands that broadcast to it, in runs that are as long as the shapes
/// allow. Make it in `prepare`: walking allocates nothing.
///
///   const Broadcast<2> walk(sum.shape(), {left.shape(), right.shape()});
///   walk.for_each_run(0, walk.count(), [&](std::int64_t position, const auto& offsets, std::int64_t length) {
///     add(x + offsets[0], walk.step(0), y + offsets[1], walk.step(1), z + position, length);
///   });
template <std::size_t Operands>
class Broadcast {
 public:
  using Offsets = std::array<std::int64_t, Operands>;
  using Axis = StridedAxis<Operands>;

  Broadcast(Sizes result, const std::array<Sizes, Operands>& operands) : count_(product(result)) {
    std::array<Strides, Operands> strides;
    for (std::size_t operand = 0; operand < Operands; ++operand) {
      strides[operand] = broadcast_strides(operands[operand], result);
    }
    for (std::size_t index = 0; count_ > 0 && index < result.size(); ++index) {
      Axis axis{result[index], {}};
      for (std::size_t operand = 0; operand < Operands; ++operand) {
        axis.strides[operand] = strides[operand][index];
      }
      axes_.push_back(axis);
    }
    axes_.resize(collapse_contiguous_dims<Operands>(axes_));
    if (axes_.empty()) {
      axes_.push_back({count_, {}});
    }
  }

  /// The elements of the result.
  std::int64_t count() const { return count_; }
  /// Outermost first, and at least one. Axes of size 1 are gone, and neighbours that move alike are merged.
  std::span<const Axis> axes() const { return axes_; }
  /// The length of a run that no end of a range cuts.
  std::int64_t run_length() const { return axes_.back().size; }
  /// Along a run: 1 if the operand advances, 0 if it repeats one element.
  std::int64_t step(std::size_t operand) const { return axes_.back().strides[operand]; }

  /// Where each operand holds the element for a position of the result.
  Offsets offsets(std::int64_t position) const {
    Index index;
    return locate(position, index);
  }

  /// Calls `visit(position, offsets, length)` on runs that cover the result's positions [begin, end) in order.
  template <typename Visit>
  void for_each_run(std::int64_t begin, std::int64_t end, const Visit& visit) const {
    if (begin >= end) {
      return;
    }
    Index index;
    Offsets current = locate(begin, index);
    const std::size_t last = axes_.size() - 1;
    for (std::int64_t position = begin; position < end;) {
      const std::int64_t length = std::min(run_length() - index[last], end - position);
      visit(position, current, length);
      position += length;
      move(last, length, index, current);
      for (std::size_t axis = last; axis > 0 && index[axis] == axes_[axis].size; --axis) {
        move(axis, -axes_[axis].size, index, current);
        move(axis - 1, 1, index, current);
      }
    }
  }

 private:
  /// Each axis at least doubles a count that fits in 63 bits.
  using Index = std::array<std::int64_t, 64>;

  void move(std::size_t axis, std::int64_t steps, Index& index, Offsets& current) const {
    index[axis] += steps;
    for (std::size_t operand = 0; operand < Operands; ++operand) {
      current[operand] += steps * axes_[axis].strides[operand];
    }
  }

  Offsets locate(std::int64_t position, Index& index) const {
    Offsets current{};
    for (std::size_t axis = axes_.size(); axis-- > 0;) {
      index[axis] = 0;
      move(axis, position % axes_[axis].size, index, current);
      position /= axes_[axis].size;
    }
    return current;
  }

  std::int64_t count_;
  std::vector<Axis> axes_;
};

}  // namespace tenon::kit
