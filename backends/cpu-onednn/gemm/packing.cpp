// Packs matrices that are row-major, transposed or strided.
#include "gemm/packing.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/arithmetic.hpp"
#include "base/transpose.hpp"
#include "gemm/bfloat16.hpp"

namespace tenon::cpu {
namespace {

constexpr std::int64_t first_level_floats = 8192;

void pack_panel(MatrixView source, std::int64_t depth, std::int64_t columns, float* panel, std::int64_t width) {
  // Every panel width is a multiple of this, and a copy of a known size is a few moves.
  constexpr std::int64_t piece = 8;
  if (columns < width) {
    std::fill_n(panel, depth * width, 0.0F);
  }
  if (source.column_stride != 1 && source.row_stride == 1) {
    transpose_words(source.data, source.column_stride, panel, width, columns, depth);
    return;
  }
  for (std::int64_t row = 0; row < depth; ++row) {
    std::int64_t column = 0;
    for (; source.column_stride == 1 && column + piece <= columns; column += piece) {
      std::memcpy(panel + row * width + column, source.from(row, column).data, piece * sizeof(float));
    }
    for (; column < columns; ++column) {
      std::memcpy(panel + row * width + column, source.from(row, column).data, sizeof(float));
    }
  }
}

}  // namespace

std::int64_t packed_size(std::int64_t depth, std::int64_t columns) {
  return depth * round_up(columns, gemm_format().panel_width);
}

void pack_panels(MatrixView source, std::int64_t depth, std::int64_t columns, float* target,
                 std::int64_t panel_stride) {
  const std::int64_t width = gemm_format().panel_width;
  // Row-major sources are read a few rows at a time, which the prefetcher can follow.
  const std::int64_t band = source.column_stride == 1 ? 16 : depth;
  for (std::int64_t row = 0; row < depth; row += band) {
    for (std::int64_t column = 0; column < columns; column += width) {
      pack_panel(source.from(row, column), std::min(band, depth - row), std::min(width, columns - column),
                 target + column / width * panel_stride + row * width, width);
    }
  }
}

void pack_bfloat16_panels(MatrixView source, std::int64_t depth, std::int64_t columns, float* target,
                          std::int64_t panel_stride) {
  constexpr std::int64_t band = 32;
  const std::int64_t width = gemm_format().panel_width;
  alignas(cache_line) std::array<float, band * widest_panel> floats;
  const auto pack = [&](std::int64_t row, std::int64_t column) {
    const std::int64_t rows = std::min(band, depth - row);
    pack_panel(source.from(row, column), rows, std::min(width, columns - column), floats.data(), width);
    pair_rows(floats.data(), width, target + column / width * panel_stride + row / 2 * width, width, rows, width);
  };
  // The inner loop goes the way in which the source is stored.
  const std::int64_t bands = divide_up(depth, band);
  const std::int64_t panels = divide_up(columns, width);
  for (std::int64_t index = 0; index < bands * panels; ++index) {
    if (source.column_stride == 1) {
      pack(index / panels * band, index % panels * width);
    } else {
      pack(index % bands * band, index / bands * width);
    }
  }
}

RightOperand::RightOperand(MatrixView matrix, std::int64_t depth, std::int64_t columns, std::int64_t rows,
                           float* workspace)
    : matrix_(matrix),
      takes_dot_products_(matrix.row_stride == 1 && (rows <= 4 || columns <= 2) && depth >= 8),
      packed_(packed_panels(workspace, depth, gemm_format().panel_width)),
      is_cached_(depth * columns <= first_level_floats) {
  if (takes_dot_products_) {
    return;
  }
  const std::int64_t width = gemm_format().panel_width;
  if (matrix.column_stride == 1 && rows <= 2 * tile_rows) {
    unpacked_columns_ = columns - columns % width;
  }
  pack_panels(matrix.from(0, unpacked_columns_), depth, columns - unpacked_columns_, workspace, depth * width);
}

void RightOperand::multiply(Gemm gemm) const {
  if (takes_dot_products_) {
    multiply_transposed(gemm, matrix_.floats(), matrix_.column_stride);
    return;
  }
  gemm.is_right_cached = is_cached_;
  const std::int64_t unpacked = std::min(unpacked_columns_, gemm.columns);
  if (unpacked > 0) {
    multiply_panels(gemm.column_range(0, unpacked),
                    {matrix_.data, packed_.row_bytes, matrix_.row_stride * std::int64_t{sizeof(float)}});
  }
  if (unpacked < gemm.columns) {
    multiply_panels(gemm.column_range(unpacked, gemm.columns - unpacked), packed_);
  }
}

}  // namespace tenon::cpu
