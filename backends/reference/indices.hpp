// Positions in dense row-major tensors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <vector>

#include "tenon/kit/strides.hpp"

namespace tenon::reference {

/// One coordinate per axis.
using Index = std::vector<std::int64_t>;

/// Every index of a shape, in row-major order: `for (const Index& index : Indices(shape))`.
/// Rank 0 has one index, and an empty shape has none.
class Indices {
 public:
  class Iterator {
   public:
    explicit Iterator(kit::Sizes shape) : shape_(shape), index_(shape.size(), 0), remaining_(kit::product(shape)) {}

    const Index& operator*() const { return index_; }
    bool operator==(std::default_sentinel_t /*end*/) const { return remaining_ == 0; }
    Iterator& operator++() {
      --remaining_;
      for (std::size_t axis = index_.size(); axis-- > 0;) {
        if (++index_[axis] < shape_[axis]) {
          break;
        }
        index_[axis] = 0;
      }
      return *this;
    }

   private:
    kit::Sizes shape_;
    Index index_;
    std::int64_t remaining_;
  };

  explicit Indices(kit::Sizes shape) : shape_(shape.begin(), shape.end()) {}

  Iterator begin() const { return Iterator(shape_); }
  static std::default_sentinel_t end() { return {}; }

 private:
  std::vector<std::int64_t> shape_;
};

inline std::int64_t offset_of(kit::Sizes index, kit::Sizes strides) {
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    offset += index[axis] * strides[axis];
  }
  return offset;
}

/// A tensor seen as [outer, size, inner] around one axis: `lane_count()` lanes of `size` elements each.
struct AxisSplit {
  AxisSplit(kit::Sizes shape, std::int64_t axis)
      : outer(kit::product(shape.first(axis))), size(shape[axis]), inner(kit::product(shape.subspan(axis + 1))) {}

  std::int64_t lane_count() const { return outer * inner; }
  /// The position of the element that is `step` along a lane.
  std::int64_t at(std::int64_t lane, std::int64_t step) const {
    return (((lane / inner * size) + step) * inner) + (lane % inner);
  }

  std::int64_t outer;
  std::int64_t size;
  std::int64_t inner;
};

}  // namespace tenon::reference
