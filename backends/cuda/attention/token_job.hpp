// The job that takes GroupQueryAttention's new tokens: it normalizes and rotates the queries and the keys, and writes
// the keys and the values into their caches. A team takes one head of one token.
#pragma once

#include <cmath>
#include <cstdint>

#include "attention/scores.hpp"
#include "kernels/journal.hpp"
#include "kernels/row_jobs.hpp"

namespace tenon::cuda {

/// The queries, the keys or the values.
struct TokenPart {
  std::int64_t heads;  ///< 0 for queries that need no change.
  std::int64_t tokens;
  float epsilon;
  HeadPlaces from;
  HeadPlaces to;
  Source fresh;
  Source norm_weight;
  Target target;
  Journal journal;
};

struct Rotation {
  std::int64_t pairs = 0;  ///< 0 for none.
  std::int64_t table_rows = 0;
  bool is_interleaved = false;
  Source cosines{};
  Source sines{};
  Source position_ids{};
  /// total_sequence_length, if on a first prompt every sample is to count on from the first of the position_ids.
  Source total{};

  TENON_HOST_DEVICE std::int64_t row_of(std::int64_t sample, std::int64_t step, std::int64_t tokens,
                                        std::int64_t first_position) const {
    if (position_ids.data == nullptr) {
      return first_position + step;
    }
    if (total.data == nullptr || total.as_integer(0) != tokens) {
      return position_ids.as_integer(sample * tokens + step);
    }
    const std::int64_t first = position_ids.as_integer(0);
    return has_row(first) ? first + step : first;
  }

  TENON_HOST_DEVICE bool has_row(std::int64_t row) const { return row >= 0 && row < table_rows; }

  /// `head(feature)` gives the features before the rotation.
  template <typename Head>
  TENON_HOST_DEVICE float rotated(const Head& head, std::int64_t feature, std::int64_t row) const {
    if (feature >= 2 * pairs) {
      return head(feature);
    }
    const std::int64_t pair = is_interleaved ? feature >> 1 : feature - (feature < pairs ? 0 : pairs);
    const std::int64_t first = is_interleaved ? 2 * pair : pair;
    const float x = head(first);
    const float y = head(first + (is_interleaved ? 1 : pairs));
    const float cosine = cosines.as_float(row * pairs + pair);
    const float sine = sines.as_float(row * pairs + pair);
    return feature == first ? x * cosine - y * sine : x * sine + y * cosine;
  }
};

/// Its rows are [batch, steps, the heads of all parts], and as long as a head. The steps are the new tokens, and then
/// the positions by which the caches grow, which get zeros unless a new token lands there.
struct TokenJob : Rows {
  static constexpr const char* name = "the kernel that appends tokens";
  enum Part : int { queries, keys, values, part_count };

  Divisor all_heads;
  Divisor steps;
  std::int64_t past_length;
  SampleLengths lengths;
  Rotation rotation;
  TokenPart parts[part_count];
  Fault* fault;

  template <typename Team>
  TENON_HOST_DEVICE void operator()(std::int64_t item, const Team& team) const {
    const Divisor::Split token = all_heads.split(item);
    const Divisor::Split place = steps.split(token.quotient);
    const std::int64_t sample = place.quotient;
    const std::int64_t step = place.remainder;
    int which = queries;
    std::int64_t head = token.remainder;
    for (; head >= parts[which].heads; ++which) {
      head -= parts[which].heads;
    }
    // The attention that follows reports lengths that are out of range.
    const SampleSpan span = lengths.of(sample);
    const TokenPart& part = parts[which];
    if (span.is_valid && step < part.tokens) {
      take_token(team, which, sample, head, step, span.first_query);
    } else if (which != queries && step >= lengths.queries) {
      const std::int64_t position = past_length + step - lengths.queries;
      if (position < span.first_query || position >= span.first_query + part.tokens) {
        for_each_column(
            team, [&](std::int64_t feature) { part.target.set_float(part.to(sample, head, position, feature), 0); });
      }
    }
  }

 private:
  template <typename Team>
  TENON_HOST_DEVICE void take_token(const Team& team, int which, std::int64_t sample, std::int64_t head,
                                    std::int64_t step, std::int64_t first_position) const {
    const TokenPart& part = parts[which];
    const std::int64_t from = part.from(sample, head, step);
    const bool is_normalized = part.norm_weight.data != nullptr;
    float inverse = 1;
    if (is_normalized) {
      const float squares = sum(team, [&](std::int64_t feature) {
        const float element = part.fresh.as_float(from + feature);
        return element * element;
      });
      inverse = 1 / std::sqrt(squares / static_cast<float>(length) + part.epsilon);
    }
    const auto normalized = [&](std::int64_t feature) {
      const float element = part.fresh.as_float(from + feature);
      return is_normalized ? element * inverse * part.norm_weight.as_float(feature) : element;
    };

    const bool rotates = which != values && rotation.pairs > 0;
    const std::int64_t row = rotates ? rotation.row_of(sample, step, lengths.queries, first_position) : 0;
    const std::int64_t position = which == queries ? step : first_position + step;
    const std::int64_t to = part.to(sample, head, position);
    const std::int64_t record = (sample * part.heads + head) * part.tokens + step;
    for_each_column(team, [&](std::int64_t feature) {
      if (rotates && !rotation.has_row(row)) {
        if (feature == 0) {
          fault->raise(Fault::index_out_of_range, row, rotation.table_rows);
        }
        return;
      }
      if (position < past_length) {
        part.journal.save(record, part.target, to, feature);
      }
      part.target.set_float(to + feature, rotates ? rotation.rotated(normalized, feature, row) : normalized(feature));
    });
  }
};

}  // namespace tenon::cuda
