// Chooses the sizes of blocks.
#include "gemm/blocks.hpp"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.hpp"

namespace tenon::cpu {
namespace {

constexpr std::int64_t tallest = 22 * tile_rows;
constexpr std::int64_t widest = 384;
/// Cores often run at different speeds, as when one shares its units with a busy neighbour. With this many blocks each,
/// the faster thread takes some of the other's.
constexpr std::int64_t blocks_per_thread = 8;
/// Smaller blocks than these lose more than they even out.
constexpr std::int64_t narrowest = 48;
constexpr std::int64_t fewest_results = 4096;

}  // namespace

int useful_threads(std::int64_t matrices, std::int64_t rows, std::int64_t columns, std::int64_t depth, int threads) {
  // About two microseconds. One row takes as long as several, since it waits for its weights.
  constexpr double work_per_thread = 98304;
  const double work = static_cast<double>(matrices) * static_cast<double>(std::max<std::int64_t>(rows, 4)) *
                      static_cast<double>(columns) * static_cast<double>(depth);
  return static_cast<int>(std::clamp<double>(work / work_per_thread, 1, threads));
}

Blocks::Blocks(std::int64_t rows, std::int64_t columns, int threads, std::int64_t streamed_panels)
    : rows_(rows), columns_(columns), strip_(gemm_format().panel_width), row_parts_(divide_up(rows, tallest)) {
  if (rows < tile_rows && columns >= streamed_panels * strip_ * threads) {
    strip_ *= streamed_panels;
  }
  strips_ = divide_up(columns, strip_);
  const std::int64_t missing = threads / std::gcd<std::int64_t>(row_parts_, threads);
  const std::int64_t for_balance = std::min({threads > 1 ? divide_up(blocks_per_thread * threads, row_parts_) : 1,
                                             columns / narrowest, most_rows() * columns / fewest_results});
  column_parts_ = std::min(strips_, round_up(std::max(divide_up(columns, widest), for_balance), missing));
  if (count() < threads) {
    row_parts_ = std::min(divide_up(rows, tile_rows), divide_up<std::int64_t>(threads, column_parts_));
  }
}

Block Blocks::operator[](std::int64_t index) const {
  if (count() == 1) {
    return {0, rows_, 0, columns_};
  }
  const std::int64_t row_part = index / column_parts_;
  const std::int64_t column_part = index % column_parts_;
  const std::int64_t first_row = rows_ * row_part / row_parts_;
  const std::int64_t first_column = strips_ * column_part / column_parts_ * strip_;
  const std::int64_t last_column = std::min(columns_, strips_ * (column_part + 1) / column_parts_ * strip_);
  return {first_row, rows_ * (row_part + 1) / row_parts_ - first_row, first_column, last_column - first_column};
}

std::int64_t Blocks::most_rows() const { return divide_up(rows_, row_parts_); }

std::int64_t Blocks::most_columns() const { return std::min(columns_, divide_up(strips_, column_parts_) * strip_); }

}  // namespace tenon::cpu
