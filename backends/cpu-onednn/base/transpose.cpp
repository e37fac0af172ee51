// Transposes in blocks of four by four, with the vectors that every processor has.
#include "base/transpose.hpp"

#include <hwy/highway.h>

#include <cstring>

namespace tenon::cpu {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr std::int64_t word_bytes = 4;
constexpr std::int64_t side = 4;

/// The strides count bytes.
HWY_ATTR HWY_INLINE void transpose_block(const std::uint8_t* source, std::int64_t source_stride, std::uint8_t* target,
                                         std::int64_t target_stride) {
  const hn::Full128<std::uint8_t> bytes;
  const hn::Full128<std::uint32_t> words;
  const auto row0 = hn::BitCast(words, hn::LoadU(bytes, source));
  const auto row1 = hn::BitCast(words, hn::LoadU(bytes, source + source_stride));
  const auto row2 = hn::BitCast(words, hn::LoadU(bytes, source + 2 * source_stride));
  const auto row3 = hn::BitCast(words, hn::LoadU(bytes, source + 3 * source_stride));
  const auto even_low = hn::InterleaveLower(words, row0, row2);
  const auto even_high = hn::InterleaveUpper(words, row0, row2);
  const auto odd_low = hn::InterleaveLower(words, row1, row3);
  const auto odd_high = hn::InterleaveUpper(words, row1, row3);
  hn::StoreU(hn::BitCast(bytes, hn::InterleaveLower(words, even_low, odd_low)), bytes, target);
  hn::StoreU(hn::BitCast(bytes, hn::InterleaveUpper(words, even_low, odd_low)), bytes, target + target_stride);
  hn::StoreU(hn::BitCast(bytes, hn::InterleaveLower(words, even_high, odd_high)), bytes, target + 2 * target_stride);
  hn::StoreU(hn::BitCast(bytes, hn::InterleaveUpper(words, even_high, odd_high)), bytes, target + 3 * target_stride);
}

}  // namespace

HWY_ATTR void transpose_words(const void* source, std::int64_t source_stride, void* target, std::int64_t target_stride,
                              std::int64_t rows, std::int64_t columns) {
  const auto from = [&](std::int64_t row, std::int64_t column) {
    return static_cast<const std::uint8_t*>(source) + (row * source_stride + column) * word_bytes;
  };
  const auto to = [&](std::int64_t row, std::int64_t column) {
    return static_cast<std::uint8_t*>(target) + (column * target_stride + row) * word_bytes;
  };
  const std::int64_t whole_rows = rows / side * side;
  const std::int64_t whole_columns = columns / side * side;
  // A band of rows is as tall as a cache line of the target is long.
  constexpr std::int64_t band = 16;
  for (std::int64_t top = 0; top < whole_rows; top += band) {
    const std::int64_t bottom = HWY_MIN(whole_rows, top + band);
    for (std::int64_t column = 0; column < whole_columns; column += side) {
      for (std::int64_t row = top; row < bottom; row += side) {
        transpose_block(from(row, column), source_stride * word_bytes, to(row, column), target_stride * word_bytes);
      }
    }
  }
  for (std::int64_t row = whole_columns == columns ? whole_rows : 0; row < rows; ++row) {
    for (std::int64_t column = row < whole_rows ? whole_columns : 0; column < columns; ++column) {
      std::memcpy(to(row, column), from(row, column), word_bytes);
    }
  }
}

}  // namespace tenon::cpu
