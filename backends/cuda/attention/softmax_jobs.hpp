// The passes over rows of scores that go with the libraries' attention, and the one that ends split attention.
#pragma once

#include <cmath>
#include <cstdint>

#include "attention/scores.hpp"
#include "kernels/packets.hpp"
#include "kernels/row_jobs.hpp"

namespace tenon::cuda {

/// Numbers the rows of an array [batch, heads, rows, ...] whose first row is for the query `first_query`.
struct QueryRows {
  struct Place {
    std::int64_t sample;
    std::int64_t head;
    std::int64_t query;
  };

  Divisor heads;
  Divisor rows;
  std::int64_t first_query = 0;

  TENON_HOST_DEVICE Place operator()(std::int64_t number) const {
    const Divisor::Split row = rows.split(number);
    const Divisor::Split head = heads.split(row.quotient);
    return {head.quotient, head.remainder, first_query + row.remainder};
  }
};

/// A job in which a team takes one query's row of a matrix. Either axis may be padded.
struct KeyRows : Rows {
  QueryRows place_of;
  Scoring scoring;

  TENON_HOST_DEVICE std::int64_t mask_place(QueryRows::Place place, std::int64_t key) const {
    return scoring.mask_places(place.sample, place.head, place.query, key);
  }
  TENON_HOST_DEVICE kit::KeyRange seen_by(QueryRows::Place place) const {
    return scoring.keys_of(scoring.lengths.of(place.sample), place.query);
  }
};

/// Turns the products of queries and keys into weights, in place. A MergeJob divides by their totals.
struct AttentionWeightsJob : KeyRows {
  static constexpr const char* name = "the kernel for attention's weights";

  float* products;
  SoftmaxState* states;

  template <typename Team>
  TENON_HOST_DEVICE void operator()(std::int64_t row, const Team& team) const {
    const QueryRows::Place place = place_of(row);
    if (place.query >= scoring.lengths.queries) {
      return;
    }
    const kit::KeyRange seen = seen_by(place);
    float* const cells = products + row * length;
    const float highest = peak(team, [&](std::int64_t key) {
      const bool is_seen = key >= seen.begin && key < seen.end;
      return cells[key] = is_seen ? scoring.score_of(cells[key], mask_place(place, key)) : -INFINITY;
    });
    const float total = sum(team, [&](std::int64_t key) { return cells[key] = Scoring::weight(cells[key], highest); });
    team.each([&](int lane) {
      if (lane == 0) {
        states[row] = {highest, total};
        scoring.lengths.of(place.sample, scoring.fault);
      }
    });
  }
};

/// Writes the mask, the window and the padding as one term that cuDNN adds to the scores.
///
/// Nothing says what cuDNN makes of a query that sees no key, or whose mask is so large that it absorbs the scores.
/// Such a row gets zeros and a flag, and an AttentionJob computes it afterwards.
struct AttentionBiasJob : KeyRows {
  static constexpr const char* name = "the kernel for attention's bias";
  static constexpr float largest_peak = 256;
  /// A term or a filler this low hides its key.
  static constexpr float hiding = -30000;

  Target bias;
  std::uint8_t* flags;

  template <typename Team>
  TENON_HOST_DEVICE void operator()(std::int64_t row, const Team& team) const {
    const QueryRows::Place place = place_of(row);
    const kit::KeyRange seen = place.query < scoring.lengths.queries ? seen_by(place) : kit::KeyRange{0, 0};
    const auto term = [&](std::int64_t key) {
      if (key < seen.begin || key >= seen.end) {
        return -INFINITY;
      }
      if (scoring.masking == Masking::add) {
        return scoring.mask.as_float(mask_place(place, key));
      }
      return scoring.masking != Masking::none && scoring.fills(mask_place(place, key)) ? -INFINITY : 0.0F;
    };
    const float highest = peak(team, term);
    const bool is_ordinary = std::fabs(highest) <= largest_peak;
    // The softmax ignores a shift, and terms near 0 lose least in a narrow type.
    for_each_column(team, [&](std::int64_t key) {
      const float shifted_term = is_ordinary ? term(key) - highest : 0;
      bias.set_float(row * length + key, shifted_term > hiding ? shifted_term : -INFINITY);
      if (key == 0) {
        flags[row] = is_ordinary ? 0 : 1;
      }
    });
  }
};

/// Joins each query's sums over separate ranges of keys, and divides by their total weight.
struct MergeJob {
  static constexpr const char* name = "the kernel that ends attention";

  std::int64_t count;  ///< Rows times packets.
  Divisor packets;
  QueryRows place_of;
  std::int64_t features;
  /// The sums are [batch, heads, rows, splits, pitch], and the states the same without the last.
  std::int64_t splits;
  std::int64_t pitch;
  Scoring scoring;
  HeadPlaces result_places;
  const float* sums;
  const SoftmaxState* states;
  Target result;

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    const Divisor::Split row = packets.split(position);
    const QueryRows::Place place = place_of(row.quotient);
    if (place.query >= scoring.lengths.queries) {
      return;
    }
    const std::int64_t column = row.remainder * packet_size;
    const int length = packet_length(column, features);
    const std::int64_t first = row.quotient * splits;
    SoftmaxState whole{-INFINITY, 0};
    for (std::int64_t part = first; part < first + splits; ++part) {
      whole.peak = std::fmax(whole.peak, states[part].peak);
    }
    Packet merged{};
    for (std::int64_t part = first; part < first + splits; ++part) {
      const float decay = Scoring::weight(states[part].peak, whole.peak);
      const Packet terms = load_packet({sums, DType::float32}, part * pitch + column, length);
      whole.total += decay * states[part].total;
      for (int index = 0; index < packet_size; ++index) {
        merged.elements[index] += decay * terms.elements[index];
      }
    }
    const float divisor = scoring.divisor(whole.total, whole.peak, place.head);
    merged = scoring.gives_zeros(whole.total) ? Packet{} : mapped(merged, [&](float sum) { return sum / divisor; });
    store_packet(result, result_places(place.sample, place.head, place.query, column), merged, length,
                 result_places.column_stride);
  }
};

}  // namespace tenon::cuda
