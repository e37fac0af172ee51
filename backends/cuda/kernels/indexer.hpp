// Finds where an operand holds the element for a position of a job.
#pragma once

#include <cstdint>

#include "kernels/divisor.hpp"

namespace tenon::cuda {

/// Splits a position over `sizes`, outermost first, and weighs the parts by `strides`. Each operand has its own, with
/// as many axes merged as its strides allow, so that a dense or a scalar operand costs no division.
struct Indexer {
  static constexpr int most_axes = 8;

  int rank;
  Divisor sizes[most_axes];
  std::int64_t strides[most_axes];

  TENON_HOST_DEVICE std::int64_t operator()(std::int64_t position) const {
    std::int64_t offset = 0;
    TENON_DO_NOT_UNROLL
    for (int axis = rank - 1; axis > 0; --axis) {
      const Divisor::Split split = sizes[axis].split(position);
      offset += split.remainder * strides[axis];
      position = split.quotient;
    }
    return offset + position * strides[0];
  }
};

}  // namespace tenon::cuda
