// Tensors seen as [batch, head, position, feature], at any strides.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "layouts/narrowed.hpp"
#include "layouts/widened.hpp"
#include "tenon/kit/views.hpp"

namespace tenon::cpu {

enum HeadAxis : std::uint8_t { batch_axis, head_axis, position_axis, feature_axis };

/// Sizes or strides along those axes. Scores have the keys in place of the features.
using HeadAxes = std::array<std::int64_t, 4>;

/// Pads a list of at most four values on the left.
inline HeadAxes as_head_axes(kit::Sizes values, std::int64_t filler) {
  HeadAxes axes{filler, filler, filler, filler};
  std::copy_backward(values.begin(), values.end(), axes.end());
  return axes;
}

/// Where the heads lie in a tensor. Strides and the offset count elements.
struct Heads {
  HeadAxes shape{};
  HeadAxes strides{};  ///< Zero along the batch or the heads if there is one of them, so that it broadcasts.
  std::int64_t offset = 0;

  /// A view of rank 4 or less, whose axis `order[i]` becomes axis i.
  static Heads of(const kit::StridedView& view, kit::Sizes order = {}) {
    Heads heads{{1, 1, 1, 1}, {0, 0, 0, 1}, view.offset};
    for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
      const std::size_t source = order.empty() ? axis : order[axis];
      if (const std::size_t target = axis + heads.shape.size() - view.shape.size(); view.shape[source] != 1) {
        heads.shape[target] = view.shape[source];
        heads.strides[target] = view.strides[source];
      }
    }
    return heads;
  }

  static Heads of(kit::Tensor dense, kit::Sizes order = {}) {
    return of(kit::StridedView::contiguous(dense.shape()), order);
  }

  /// `count` heads that lie side by side in the rows of a dense [batch, positions, width], from column `start` on.
  static Heads side_by_side(kit::Tensor rows, std::int64_t count, std::int64_t features, std::int64_t start = 0) {
    return {{rows.size(0), count, rows.size(1), features},
            {rows.size(0) > 1 ? rows.size(1) * rows.size(2) : 0, count > 1 ? features : 0, rows.size(2), 1},
            start};
  }

  /// The operands of the standard operators are either [batch, heads, positions, features] or side by side.
  static Heads counted(kit::Tensor dense, std::int64_t count) {
    return dense.rank() == 4 ? of(dense) : side_by_side(dense, count, dense.size(2) / count);
  }

  std::int64_t offset_of(std::int64_t sample, std::int64_t head, std::int64_t position = 0) const {
    return offset + sample * strides[batch_axis] + head * strides[head_axis] + position * strides[position_axis];
  }
};

/// Heads with their memory, in one call.
struct HeadArray : Heads {
  HeadArray() = default;
  HeadArray(const Heads& heads, kit::Tensor operand)
      : Heads(heads), data(operand.data()), dtype(stored_type(operand)) {}

  std::int64_t element_bytes() const { return dtype == DType::float32 ? 4 : is_half(dtype) ? 2 : 1; }
  std::byte* row(std::int64_t sample, std::int64_t head, std::int64_t position) const {
    return data + offset_of(sample, head, position) * element_bytes();
  }
  float* floats(std::int64_t sample, std::int64_t head, std::int64_t position) const {
    return reinterpret_cast<float*>(data) + offset_of(sample, head, position);
  }

  std::byte* data = nullptr;
  DType dtype = DType::float32;  ///< Or a 16-bit float, or for a mask boolean.
};

}  // namespace tenon::cpu
