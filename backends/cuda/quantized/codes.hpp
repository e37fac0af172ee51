// The integers of a quantized tensor, and the scale that serves each.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/axis_rows.hpp"

namespace tenon::cuda {

/// Integers of 2 to 32 bits. Those under 8 fill a byte from its lowest bits up. Null data stands for zeros.
struct Codes {
  Source source;
  int bits;
  bool is_signed;

  TENON_HOST_DEVICE int operator[](std::int64_t index) const {
    if (source.data == nullptr) {
      return 0;
    }
    if (bits >= 8) {
      return static_cast<int>(source.as_integer(index));
    }
    const int code = (source.as<std::uint8_t>((index * bits) >> 3) >> ((index * bits) & 7)) & ((1 << bits) - 1);
    return is_signed && code >= 1 << (bits - 1) ? code - (1 << bits) : code;
  }
};

/// The range of an integer type of up to 16 bits.
struct CodeRange {
  static CodeRange of(DType dtype) {
    const auto count = static_cast<float>(1 << bits_of(dtype));
    return is_signed(dtype) ? CodeRange{-count / 2, count / 2 - 1} : CodeRange{0, count - 1};
  }

  /// Rounds to even before the zero point is added, and saturates. NaN gives 0.
  TENON_HOST_DEVICE int quantize(float ratio, int zero_point) const {
    const float code = std::rint(ratio) + static_cast<float>(zero_point);
    return is_nan(code) ? 0 : static_cast<int>(std::fmin(std::fmax(code, lowest), highest));
  }

  float lowest;
  float highest;
};

/// Which scale or zero point serves each element of a dense tensor.
struct Granularity {
  enum class Kind : std::uint8_t { tensor, axis, block };

  Kind kind = Kind::tensor;
  AxisRows rows;
  Divisor block_size;
  std::int64_t blocks = 0;  ///< The parameters' size along the axis.

  TENON_HOST_DEVICE std::int64_t operator()(std::int64_t position) const {
    if (kind == Kind::tensor) {
      return 0;
    }
    const auto [outer, along, inner] = rows.place(position);
    return kind == Kind::axis ? along : (outer * blocks + block_size.quotient(along)) * rows.stride.size() + inner;
  }
};

}  // namespace tenon::cuda
