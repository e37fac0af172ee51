// Divides the results of a GEMM into blocks, each of which is one task for the thread pool.
#pragma once

#include <cstdint>

#include "gemm/gemm.hpp"

namespace tenon::cpu {

struct Block {
  std::int64_t first_row;
  std::int64_t rows;
  std::int64_t first_column;
  std::int64_t columns;

  Gemm of(const Gemm& whole) const { return whole.row_range(first_row, rows).column_range(first_column, columns); }
};

/// How many threads so many GEMMs of these sizes can keep busy.
int useful_threads(std::int64_t matrices, std::int64_t rows, std::int64_t columns, std::int64_t depth, int threads);

/// Blocks start on a panel, are of nearly equal size, and fit in the second-level cache.
class Blocks {
 public:
  /// Where the sizes allow, the count is a multiple of `threads`.
  Blocks(std::int64_t rows, std::int64_t columns, int threads, std::int64_t streamed_panels = 4);

  std::int64_t count() const { return row_parts_ * column_parts_; }
  Block operator[](std::int64_t index) const;
  std::int64_t most_rows() const;
  std::int64_t most_columns() const;

 private:
  std::int64_t rows_;
  std::int64_t columns_;
  std::int64_t strip_;  ///< Blocks are whole strips of this many columns.
  std::int64_t strips_;
  std::int64_t row_parts_;
  std::int64_t column_parts_;
};

}  // namespace tenon::cpu
