// The rotary embedding of one token's heads, with angles from tables.
#pragma once

#include <algorithm>
#include <cstdint>

#include "layouts/widened.hpp"
#include "ops/attention/loops.hpp"

namespace tenon::cpu {

/// The tables have a row for each position. They are long and few rows are read, so 16-bit ones are not converted.
class Rotation {
 public:
  /// `buffer` holds two rows of a table.
  Rotation(kit::Tensor cosine_table, kit::Tensor sine_table, bool is_interleaved, float* buffer)
      : cosine_table_(cosine_table),
        sine_table_(sine_table),
        pairs_(cosine_table.size(-1)),
        is_interleaved_(is_interleaved),
        buffer_(buffer) {}

  static void check_position(std::int64_t position, kit::Tensor table) {
    if (position < 0 || position >= table.size(0)) {
      kit::invalid("position ", position, " is out of range for a cache of ", table.size(0));
    }
  }

  void turn_to(std::int64_t row) {
    cosines_ = row_of(cosine_table_, row, buffer_);
    sines_ = row_of(sine_table_, row, buffer_ + pairs_);
  }

  /// Features beyond the rotated ones are kept. The result may be the source.
  void apply(const float* source, float* result, std::int64_t features) const {
    loops_.rotate(source, cosines_, sines_, pairs_, is_interleaved_, result);
    if (source != result) {
      std::copy(source + 2 * pairs_, source + features, result + 2 * pairs_);
    }
  }

 private:
  const float* row_of(kit::Tensor table, std::int64_t row, float* buffer) const {
    if (table.dtype() == DType::float32) {
      return table.data<float>() + row * pairs_;
    }
    widen(table.dtype(), table.data() + byte_size(table.dtype(), row * pairs_), buffer, pairs_);
    return buffer;
  }

  const AttentionLoops& loops_ = attention_loops();
  kit::Tensor cosine_table_;
  kit::Tensor sine_table_;
  std::int64_t pairs_;
  bool is_interleaved_;
  float* buffer_;
  const float* cosines_ = nullptr;
  const float* sines_ = nullptr;
};

}  // namespace tenon::cpu
