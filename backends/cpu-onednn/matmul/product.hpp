// Matrix products on one thread: the register-tiled loops under every kernel that multiplies matrices.
#pragma once

#include <cstdint>

namespace tenon::cpu {

/// result = scale * left x right + bias + addend, for a right operand that is given separately.
/// Strides count floats. The addend may be the result; the left operand may not.
struct Product {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;
  const float* left = nullptr;
  std::int64_t left_stride = 0;
  float* result = nullptr;
  std::int64_t result_stride = 0;
  float scale = 1;
  const float* bias = nullptr;    ///< One for each column, or null.
  const float* addend = nullptr;  ///< A matrix, or null.
  std::int64_t addend_stride = 0;

  Product row_range(std::int64_t first, std::int64_t count) const {
    Product part = *this;
    part.rows = count;
    part.left += first * left_stride;
    part.result += first * result_stride;
    part.addend = addend != nullptr ? addend + first * addend_stride : nullptr;
    return part;
  }

  Product column_range(std::int64_t first, std::int64_t count) const {
    Product part = *this;
    part.columns = count;
    part.result += first;
    part.bias = bias != nullptr ? bias + first : nullptr;
    part.addend = addend != nullptr ? addend + first : nullptr;
    return part;
  }

  /// Each range of the depth after the first adds to what the ones before it wrote.
  Product depth_range(std::int64_t first, std::int64_t count) const {
    Product part = *this;
    part.depth = count;
    part.left += first;
    if (first > 0) {
      part.bias = nullptr;
      part.addend = result;
      part.addend_stride = result_stride;
    }
    return part;
  }
};

/// A right operand cut into panels of `panel_width()` columns. The last panel is read at its full width.
/// When packed, each panel is contiguous; a row-major matrix of whole panels can also be read where it lies.
struct Panels {
  const float* data;
  std::int64_t panel_stride;
  std::int64_t depth_stride;
};

/// The most rows that one tile holds in registers.
inline constexpr std::int64_t tile_rows = 6;

/// Depends on the processor, and on nothing else: one packing serves every number of rows.
std::int64_t panel_width();

void multiply_panels(const Product& product, const Panels& right);

/// For a right operand that is stored transposed, with no packing. It suits a few rows.
void multiply_transposed(const Product& product, const float* right, std::int64_t column_stride);

}  // namespace tenon::cpu
