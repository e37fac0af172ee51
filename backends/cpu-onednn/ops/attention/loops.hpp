// The inner loops of attention, for this processor.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/arithmetic.hpp"
#include "simd/row_loops.hpp"

namespace tenon::cpu {

/// A matrix whose rows are contiguous.
struct FloatRows {
  float* data;
  std::int64_t stride;

  float* operator[](std::int64_t row) const { return data + row * stride; }
};

/// A matrix that is read where it lies, such as some positions of a head of keys.
struct StridedFloats {
  const float* data;
  std::int64_t row_stride;
  std::int64_t column_stride = 1;

  StridedFloats transposed() const { return {data, column_stride, row_stride}; }
};

/// Rows of keys or values that will be read soon.
struct Upcoming {
  const std::byte* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t row_bytes = 0;
  std::int64_t stride_bytes = 0;

  /// Starts to bring some of the rows into the second-level cache.
  void fetch(std::int64_t begin, std::int64_t end) const {
    for (std::int64_t row = begin; row < std::min(end, rows); ++row) {
      for (std::int64_t offset = 0; offset < row_bytes; offset += cache_line) {
        __builtin_prefetch(data + row * stride_bytes + offset, 0, 2);
      }
    }
  }
};

/// result = left x right. Unlike a Gemm, it takes any strides on the left, so keys and values need no packing.
struct BlockProduct {
  std::int64_t rows;
  std::int64_t columns;  ///< Whole vectors.
  std::int64_t depth;
  StridedFloats left;
  StridedFloats right;  ///< Its rows are contiguous.
  FloatRows result;
  bool adds = false;       ///< Whether the result is added to what is there.
  Upcoming upcoming = {};  ///< Fetched little by little, between the tiles of the result.
  /// If not 0, each row of `right` fetches the one that is so many further on. It suits a product of one tile.
  std::int64_t rows_ahead = 0;
};

/// A softmax that sees its scores one block at a time, as in FlashAttention. For each query, it has the highest score
/// so far, and the sums of exp(score - top) and of the values times that. A query whose top rises rescales both.
struct OnlineSoftmax {
  float* tops;
  float* totals;
  FloatRows sums;
  std::int64_t features;
};

struct AttentionLoops {
  std::int64_t lanes;

  void (*multiply)(const BlockProduct& product);
  /// The same for operands whose elements are pairs of bfloat16. Only where `GemmFormat::has_bfloat16`.
  void (*multiply_pairs)(const BlockProduct& product);
  /// scores[query][key] = queries[query] . keys[key], over the queries' stride, which is whole vectors.
  /// It may write up to three more in each row. `rows_ahead` is as in BlockProduct, for the keys.
  void (*dot_rows)(FloatRows queries, std::int64_t query_count, StridedFloats keys, std::int64_t key_count,
                   FloatRows scores, std::int64_t rows_ahead);

  /// Turn scores into weights in place. The first has a row for each query, and the second a column, in whole vectors.
  void (*weigh_rows)(FloatRows scores, std::int64_t queries, std::int64_t keys, const OnlineSoftmax& softmax);
  void (*weigh_columns)(FloatRows scores, std::int64_t keys, const OnlineSoftmax& softmax);

  /// target[i][row] = factor * rows[row][i]. The last row is repeated to fill a whole vector.
  void (*transpose)(std::span<const float* const> rows, std::int64_t length, float factor, FloatRows target);
  /// Of some columns of the rows. Both are NaN if an element is.
  Extremes (*extremes)(std::span<const float* const> rows, std::int64_t begin, std::int64_t end);

  /// These take `count` elements, and a result may be an operand.
  void (*scale)(const float* source, float factor, float* result, std::int64_t count);
  void (*add_scaled)(const float* source, float factor, float* sums, std::int64_t count);
  void (*fill_where)(const float* flags, float flag, float filler, float* scores, std::int64_t count);
  void (*cap)(float* scores, float softcap, std::int64_t count);
  /// From booleans to 0 and 1.
  void (*widen_flags)(const std::byte* flags, float* result, std::int64_t count);

  /// Rotates pairs of features, which are either neighbours or `pairs` apart. The result may be the source.
  void (*rotate)(const float* source, const float* cosines, const float* sines, std::int64_t pairs, bool is_interleaved,
                 float* result);
  /// Copies memory that will not be read soon, past the caches if it can.
  void (*stream)(const std::byte* source, std::byte* target, std::int64_t bytes);
};

const AttentionLoops& attention_loops();

}  // namespace tenon::cpu
