// An operand of a batched matmul: matrices that lie in a dense tensor, perhaps transposed, and broadcast.
#pragma once

#include <cstdint>
#include <vector>

#include "tenon/kit/strides.hpp"

namespace tenon::cpu {

class MatrixStack {
 public:
  /// Axis i of the stack is axis `order[i]` of the tensor, or axis i if there is no order. `batch` has the result's
  /// sizes before its last two. A tensor of rank 1 is a row.
  MatrixStack(kit::Sizes shape, kit::Sizes batch, kit::Sizes order = {}) : batch_(batch.begin(), batch.end()) {
    std::vector<std::int64_t> sizes(shape.begin(), shape.end());
    kit::Strides strides = kit::contiguous_strides(shape);
    if (!order.empty()) {
      sizes = kit::permuted(sizes, order);
      strides = kit::permuted(strides, order);
    }
    strides_ = kit::broadcast_strides(sizes, strides, batch.size() + 2);
    rows_ = sizes.size() > 1 ? sizes[sizes.size() - 2] : 1;
    columns_ = sizes.empty() ? 1 : sizes.back();
  }

  std::int64_t rows() const { return rows_; }
  std::int64_t columns() const { return columns_; }
  /// Strides count elements, and are 0 along an axis of size 1.
  std::int64_t row_stride() const { return strides_[batch_.size()]; }
  std::int64_t column_stride() const { return strides_.back(); }

  /// Where a row starts. Matrices are numbered as the result's are.
  std::int64_t offset(std::int64_t matrix, std::int64_t row = 0) const {
    std::int64_t offset = row * row_stride();
    for (std::size_t axis = batch_.size(); axis-- > 0; matrix /= batch_[axis]) {
      offset += matrix % batch_[axis] * strides_[axis];
    }
    return offset;
  }

 private:
  std::vector<std::int64_t> batch_;
  kit::Strides strides_;
  std::int64_t rows_;
  std::int64_t columns_;
};

}  // namespace tenon::cpu
