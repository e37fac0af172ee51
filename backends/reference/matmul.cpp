// The matmul, a block of rows against a panel of columns at a time.
#include "matmul.hpp"

#include <algorithm>
#include <array>
#include <span>

namespace tenon::reference {
namespace {

constexpr std::int64_t block_rows = 256;
constexpr std::int64_t panel_columns = 16;
/// Smaller matmuls are not worth waking a thread for.
constexpr std::int64_t least_parallel_work = 1 << 18;

struct Window {
  std::int64_t first;
  std::int64_t count;
  std::int64_t whole;
};

/// Widens part of a matrix into `target`, row by row, with `pitch` elements from one row to the next.
template <Wide T>
void widen(const Matrix& matrix, Window rows, Window columns, std::int64_t pitch, std::span<T> target) {
  if (!matrix.is_transposed) {
    for (std::int64_t row = 0; row < rows.count; ++row) {
      const std::int64_t first = matrix.first + ((rows.first + row) * columns.whole) + columns.first;
      read<T>(matrix.elements, first, target.subspan(row * pitch, columns.count));
    }
    return;
  }
  std::vector<T> line(rows.count);
  for (std::int64_t column = 0; column < columns.count; ++column) {
    read<T>(matrix.elements, matrix.first + ((columns.first + column) * rows.whole) + rows.first, line);
    for (std::int64_t row = 0; row < rows.count; ++row) {
      target[(row * pitch) + column] = line[row];
    }
  }
}

template <Wide T>
std::array<T, panel_columns> row_times_panel(const T* row, const T* panel, std::int64_t inner) {
  std::array<T, panel_columns> sums{};
  for (std::int64_t step = 0; step < inner; ++step) {
    // Unrolled, the sums stay in registers.
#pragma GCC unroll 16
    for (std::int64_t column = 0; column < panel_columns; ++column) {
      sums[column] += row[step] * panel[(step * panel_columns) + column];
    }
  }
  return sums;
}

}  // namespace

template <Wide T>
std::vector<T> multiply(kit::Host host, MatmulSizes sizes, const Matrix& left, const Matrix& right) {
  std::vector<T> result(sizes.rows * sizes.columns);
  if (result.empty() || sizes.inner == 0) {
    return result;
  }
  const Window inner{0, sizes.inner, sizes.inner};
  const std::int64_t panel_count = (sizes.columns + panel_columns - 1) / panel_columns;
  for (std::int64_t first_row = 0; first_row < sizes.rows; first_row += block_rows) {
    const Window rows{first_row, std::min(block_rows, sizes.rows - first_row), sizes.rows};
    std::vector<T> block(rows.count * sizes.inner);
    widen<T>(left, rows, inner, sizes.inner, block);
    const std::int64_t grain = least_parallel_work / (std::ssize(block) * panel_columns);
    host.parallel_ranges(panel_count, grain, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      std::vector<T> panel(sizes.inner * panel_columns);
      for (std::int64_t first = begin * panel_columns; first < end * panel_columns; first += panel_columns) {
        const Window columns{first, std::min(panel_columns, sizes.columns - first), sizes.columns};
        widen<T>(right, inner, columns, panel_columns, panel);
        for (std::int64_t row = 0; row < rows.count; ++row) {
          const auto sums = row_times_panel(&block[row * sizes.inner], panel.data(), sizes.inner);
          std::copy_n(sums.begin(), columns.count, &result[((first_row + row) * sizes.columns) + first]);
        }
      }
    });
  }
  return result;
}

template std::vector<double> multiply(kit::Host, MatmulSizes, const Matrix&, const Matrix&);
template std::vector<std::uint64_t> multiply(kit::Host, MatmulSizes, const Matrix&, const Matrix&);

}  // namespace tenon::reference
