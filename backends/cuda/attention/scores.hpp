// What attention does between its two matmuls: which keys a query sees, and what becomes of their scores.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/fault.hpp"
#include "tenon/kit/attention_window.hpp"

namespace tenon::cuda {

/// Where an operand [batch, heads, rows, columns] holds its elements.
struct HeadPlaces {
  std::int64_t offset = 0;
  std::int64_t sample_stride = 0;
  std::int64_t head_stride = 0;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;

  TENON_HOST_DEVICE std::int64_t operator()(std::int64_t sample, std::int64_t head, std::int64_t row,
                                            std::int64_t column = 0) const {
    return offset + sample * sample_stride + head * head_stride + row * row_stride + column * column_stride;
  }
};

/// The keys that one sample has, and the position of its first query among them.
struct SampleSpan {
  std::int64_t keys;
  std::int64_t first_query;
  bool is_valid = true;
};

/// Lengths that are data stay on the device, so that the host waits for nothing and a recorded graph serves them all.
struct SampleLengths {
  enum class Kind : std::uint8_t {
    fixed,           ///< Every key counts, and the queries follow the past ones.
    key_counts,      ///< Attention's nonpad_kv_seqlen. The queries are the last of these positions.
    last_positions,  ///< GroupQueryAttention's seqlens_k, perhaps with its query_seqlens.
  };

  Kind kind = Kind::fixed;
  std::int64_t queries = 0;
  std::int64_t capacity = 0;
  /// Where the queries start; with `last_positions`, at the latest.
  std::int64_t first_query = 0;
  Source lengths{};
  Source query_lengths{};

  /// What turns an element of `lengths` into a number of keys.
  TENON_HOST_DEVICE int shortfall() const { return kind == Kind::last_positions ? 1 : 0; }

  /// A sample whose lengths are out of range has no keys. One lane passes a fault, to have that reported.
  TENON_HOST_DEVICE SampleSpan of(std::int64_t sample, Fault* fault = nullptr) const {
    if (kind == Kind::fixed) {
      return {capacity, first_query};
    }
    const auto refuse = [&](Fault::Kind why, std::int64_t value, std::int64_t bound) {
      if (fault != nullptr) {
        fault->raise(why, value, bound);
      }
      return SampleSpan{0, 0, false};
    };
    const std::int64_t keys = lengths.as_integer(sample) + shortfall();
    if (kind == Kind::key_counts) {
      return keys >= 0 && keys <= capacity ? SampleSpan{keys, keys - queries}
                                           : refuse(Fault::key_count, keys, capacity);
    }
    const std::int64_t valid = query_lengths.data != nullptr ? query_lengths.as_integer(sample) : queries;
    if (valid < 0 || valid > queries) {
      return refuse(Fault::query_count, valid, queries);
    }
    // A prompt that is padded on the right is longer than its sample, and starts at 0.
    const std::int64_t most = smaller(capacity, first_query + valid);
    return keys >= 0 && keys <= most ? SampleSpan{keys, larger<std::int64_t>(keys - valid, 0)}
                                     : refuse(Fault::last_position, keys - 1, most - 1);
  }
};

enum class Masking : std::uint8_t {
  none,
  add,
  fill_where,   ///< The score becomes `filler` where the mask is true.
  fill_unless,  ///< Where it is false.
};

/// The steps are in this order.
struct Scoring {
  float scale = 1;
  float cap = 0;  ///< If positive, a score becomes cap * tanh(score / cap).
  Masking masking = Masking::none;
  float filler = -INFINITY;
  /// Keeps the meaning of separate nodes: a score plus the mask is rounded to `dtype`, and a query that sees no key
  /// gives NaN, not zeros.
  bool is_spelled_out = false;
  bool zeroes_nan = false;  ///< Weights that are NaN count as zero.
  /// A sink is the score of one more key, whose value is zeros. It is 0 unless `sinks` has one for each head.
  bool has_sinks = false;
  DType dtype = DType::float32;
  /// Only its sides and the mask's width count. The lengths say where the queries are.
  kit::AttentionWindow window;
  SampleLengths lengths;
  HeadPlaces mask_places;
  Source mask{};
  Source sinks{};
  Fault* fault = nullptr;

  TENON_HOST_DEVICE kit::KeyRange keys_of(SampleSpan sample, std::int64_t query) const {
    kit::AttentionWindow placed = window;
    placed.past_keys = sample.first_query;
    return placed.keys_of(query, sample.keys, false);
  }

  TENON_HOST_DEVICE bool fills(std::int64_t mask_place) const {
    return (mask.as<std::uint8_t>(mask_place) != 0) == (masking == Masking::fill_where);
  }

  /// For a key that is within the query's range.
  TENON_HOST_DEVICE float score_of(float dot, std::int64_t mask_place) const {
    const float score = cap > 0 ? cap * std::tanh(dot * scale / cap) : dot * scale;
    if (masking != Masking::add) {
      return masking != Masking::none && fills(mask_place) ? filler : score;
    }
    const float bias = mask.as_float(mask_place);
    if (is_spelled_out) {
      return rounded_float(dtype, score + bias);
    }
    return bias == -INFINITY ? bias : score + bias;
  }

  /// While every key so far is hidden the peak is minus infinity, and the weights must come out as 0, not NaN.
  TENON_HOST_DEVICE static float weight(float score, float peak) {
    return std::exp(score - (peak == -INFINITY ? 0 : peak));
  }

  /// Whether a query whose weights have this total gives zeros, whatever the values are.
  TENON_HOST_DEVICE bool gives_zeros(float total) const {
    return lengths.capacity == 0 || (total == 0 && !is_spelled_out) || (zeroes_nan && (total == 0 || is_nan(total)));
  }

  /// What a query's weighted values are divided by.
  TENON_HOST_DEVICE float divisor(float total, float peak, std::int64_t head) const {
    return has_sinks ? total + weight(sinks.data != nullptr ? sinks.as_float(head) : 0, peak) : total;
  }
};

/// A query's highest score among some keys, and the total of their weights under it.
struct SoftmaxState {
  float peak;
  float total;
};

}  // namespace tenon::cuda
