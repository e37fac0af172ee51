// Brings the right operand of a GEMM into panels.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gemm/gemm.hpp"

namespace tenon::cpu {

/// A matrix of float32 at any byte address. Strides count floats.
struct MatrixView {
  const std::byte* data;
  std::int64_t row_stride;
  std::int64_t column_stride;

  MatrixView from(std::int64_t row, std::int64_t column) const {
    return {data + (row * row_stride + column * column_stride) * std::int64_t{sizeof(float)}, row_stride,
            column_stride};
  }
  const float* floats() const { return reinterpret_cast<const float*>(data); }
};

/// The floats that a matrix takes when packed.
std::int64_t packed_size(std::int64_t depth, std::int64_t columns);

inline Panels packed_panels(const float* packed, std::int64_t depth, std::int64_t width) {
  const std::int64_t row_bytes = width * std::int64_t{sizeof(float)};
  return {reinterpret_cast<const std::byte*>(packed), depth * row_bytes, row_bytes};
}

/// Writes the same rows of each panel, and fills the last panel with zeros.
void pack_panels(MatrixView source, std::int64_t depth, std::int64_t columns, float* target, std::int64_t panel_stride);

/// The same for a GEMM in bfloat16. It writes rows of pairs, so `packed_size(pairs_in(depth), columns)` floats' worth.
void pack_bfloat16_panels(MatrixView source, std::int64_t depth, std::int64_t columns, float* target,
                          std::int64_t panel_stride);

inline std::int64_t pairs_in(std::int64_t depth) { return divide_up(depth, 2); }

/// A right operand that is not a constant. It is packed only if enough rows will read it to repay that.
class RightOperand {
 public:
  /// `workspace` holds `packed_size(depth, columns)` floats, and `rows` is how many will be multiplied in all.
  RightOperand(MatrixView matrix, std::int64_t depth, std::int64_t columns, std::int64_t rows, float* workspace);

  /// The Gemm may use fewer of the matrix's rows and columns than there are.
  void multiply(Gemm gemm) const;

 private:
  MatrixView matrix_;
  bool takes_dot_products_;
  std::int64_t unpacked_columns_ = 0;  ///< The first columns, which are read where they lie.
  Panels packed_;
  bool is_cached_;
};

}  // namespace tenon::cpu
