// The jobs that write what a sort or a count has selected: for TopK, NonZero, Compress and NonMaxSuppression.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/copy_job.hpp"
#include "kernels/fault.hpp"
#include "selection/sort_jobs.hpp"
#include "tenon/kit/boxes.hpp"

namespace tenon::cuda {

struct TopKJob {
  static constexpr const char* name = "the top-k kernel";

  std::int64_t count;
  int unit;
  AxisRows from;
  AxisRows to;
  const SortKey* keys;
  std::int64_t keys_per_row;
  const std::byte* input;
  std::byte* values;  ///< Either output may be null.
  std::int64_t* indices;

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    AxisRows::Place place = to.place(position);
    place.along = keys[to.row(place) * keys_per_row + place.along].position;
    if (values != nullptr) {
      move_unit(unit, values + position * unit, input + from.position(place) * unit);
    }
    if (indices != nullptr) {
      indices[position] = place.along;
    }
  }
};

/// The positions of the flags that are not zero.
struct Selected {
  std::int64_t count;
  std::int64_t flag_count;
  const std::int64_t* running_counts;

  TENON_HOST_DEVICE std::int64_t operator[](std::int64_t index) const {
    std::int64_t low = 0;
    for (std::int64_t high = flag_count - 1; low < high;) {
      const std::int64_t middle = (low + high) / 2;
      if (running_counts[middle] > index) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return low;
  }
};

struct NonZeroJob {
  static constexpr const char* name = "the nonzero kernel";

  std::int64_t count;
  int rank;
  Divisor sizes[Indexer::most_axes];
  Selected selected;
  std::int64_t* coordinates;

  TENON_HOST_DEVICE void operator()(std::int64_t index) const {
    std::int64_t position = selected[index];
    for (int axis = rank - 1; axis >= 0; --axis) {
      const auto [outer, coordinate] = sizes[axis].split(position);
      coordinates[axis * count + index] = coordinate;
      position = outer;
    }
  }
};

/// Both tensors are counted in units.
struct CompressJob {
  static constexpr const char* name = "the compress kernel";

  std::int64_t count;
  int unit;
  std::int64_t axis_size;
  AxisRows from;
  AxisRows to;
  Selected selected;
  const std::byte* input;
  std::byte* result;
  Fault* fault;

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    AxisRows::Place place = to.place(position);
    place.along = selected[place.along];
    if (place.along >= axis_size) {
      fault->raise(Fault::index_out_of_range, place.along, axis_size);
    }
    move_unit(unit, result + position * unit, place.along < axis_size ? input + from.position(place) * unit : nullptr);
  }
};

/// A team takes one class of one sample, whose boxes are sorted by score, and flags those that survive. It holds a
/// candidate in each lane, and keeps the best of them until none is left.
struct SuppressionJob {
  static constexpr const char* name = "the suppression kernel";
  static constexpr int most_lanes = 256;

  std::int64_t count;
  Divisor classes;
  std::int64_t box_count;
  bool is_centered;
  const float* boxes;
  const float* scores;
  const std::int64_t* most_kept;  ///< Each of these three may be null.
  const float* overlap_threshold;
  const float* score_threshold;
  const SortKey* keys;
  std::uint32_t* kept_boxes;
  std::uint8_t* survives;  ///< In the order of the keys. They start as zeros.
  Fault* fault;

  template <typename Team>
  TENON_HOST_DEVICE void operator()(std::int64_t row, const Team& team) const {
    const float threshold = overlap_threshold != nullptr ? *overlap_threshold : 0;
    if (is_nan(threshold) || threshold < 0 || threshold > 1) {
      return fault->raise(Fault::overlap_threshold, 0);
    }
    const std::int64_t start = row * box_count;
    const float* const sample = boxes + 4 * classes.quotient(row) * box_count;
    const auto overlap = [&](std::int64_t box, std::int64_t better) {
      return kit::BoundingBox(sample + 4 * box, is_centered)
                 .intersection_over_union({sample + 4 * better, is_centered}) > threshold;
    };
    const std::int64_t most = most_kept != nullptr ? *most_kept : 0;
    float* const is_candidate = team.shared;
    std::int64_t kept = 0;
    for (std::int64_t first = 0; first < box_count && kept < most; first += team.lanes) {
      const auto box_of = [&](int lane) { return keys[start + first + lane].position; };
      if (score_threshold != nullptr && scores[start + box_of(0)] <= *score_threshold) {
        return;
      }
      team.each([&](int lane) {
        bool stays = first + lane < box_count && passes(scores[start + box_of(lane)]);
        for (std::int64_t better = 0; stays && better < kept; ++better) {
          stays = !overlap(box_of(lane), kept_boxes[start + better]);
        }
        is_candidate[lane] = stays ? 1 : 0;
      });
      for (; kept < most; ++kept) {
        const int best = team.reduce([&](int lane) { return is_candidate[lane] != 0 ? lane : team.lanes; },
                                     [](int x, int y) { return smaller(x, y); });
        if (best == team.lanes) {
          break;
        }
        team.each([&](int lane) {
          if (lane == best) {
            kept_boxes[start + kept] = box_of(lane);
            survives[start + first + lane] = 1;
          }
          if (lane == best || (is_candidate[lane] != 0 && overlap(box_of(lane), box_of(best)))) {
            is_candidate[lane] = 0;
          }
        });
      }
    }
  }

  TENON_HOST_DEVICE bool passes(float score) const {
    return score_threshold != nullptr ? score > *score_threshold : !is_nan(score);
  }
};

/// Writes the sample, the class and the box of each survivor.
struct SurvivorsJob {
  static constexpr const char* name = "the surviving boxes kernel";

  std::int64_t count;
  Divisor classes;
  Divisor box_count;
  Selected selected;
  const SortKey* keys;
  std::int64_t* result;

  TENON_HOST_DEVICE void operator()(std::int64_t index) const {
    const std::int64_t position = selected[index];
    const auto [sample, label] = classes.split(box_count.quotient(position));
    result[3 * index] = sample;
    result[3 * index + 1] = label;
    result[3 * index + 2] = keys[position].position;
  }
};

}  // namespace tenon::cuda
