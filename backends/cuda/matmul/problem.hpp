// A row-major matmul in cuBLASLt's column-major terms. It needs no device.
#pragma once

#include <cstdint>
#include <vector>

#include "tenon/kit/tensor.hpp"

namespace tenon::cuda {

/// A batch of column-major matrices, as they are stored.
struct Matrices {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t batch_stride = 0;
  bool is_transposed = false;
  /// The leading dimension, if it is more than `rows`.
  std::int64_t column_stride = 0;
};

/// D = op(A) op(B). A row-major matrix reads as its transpose in column-major order, and (XW)' = W'X', so A is the
/// node's right operand and B its left.
struct Matmul {
  /// Where one call of the library finds its matrices, in elements.
  struct Launch {
    std::int64_t a;
    std::int64_t b;
    std::int64_t d;
  };

  Matrices a;
  Matrices b;
  Matrices d;
  std::int64_t batch_count = 1;
  /// None if the sums have no terms.
  std::vector<Launch> launches;
};

/// For operands that MatMul or Gemm accepts, and an output that is not empty. Declines a size beyond the library.
Matmul describe_matmul(kit::Sizes left, kit::Sizes right, bool transposes_left, bool transposes_right);

}  // namespace tenon::cuda
