// The job that computes attention for a few queries at a time. Their scores never leave the team's shared memory: it
// takes the keys a tile at a time, and rescales its running sums whenever a query meets a new highest score.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/fault.hpp"
#include "kernels/indexer.hpp"
#include "tenon/kit/attention_window.hpp"

namespace tenon::cuda {

/// Where an operand holds the matrix of each head.
struct Places {
  Indexer head;
  std::int64_t row_stride;
  std::int64_t column_stride;

  TENON_HOST_DEVICE std::int64_t start(std::int64_t which, std::int64_t row) const {
    return head(which) + row * row_stride;
  }
};

enum class Masking : std::uint8_t {
  none,
  add,
  fill_where,   ///< The score becomes `filler` where the mask is true.
  fill_unless,  ///< Where it is false.
};

/// What happens between the two matmuls, in this order.
struct Scoring {
  float scale = 1;
  float cap = 0;  ///< If positive, a score becomes cap * tanh(score / cap).
  Masking masking = Masking::none;
  float filler = -INFINITY;
  /// Keeps the meaning of separate nodes: a score plus the mask is rounded to the queries' type, and a query that sees
  /// no key gives NaN, not zeros.
  bool is_spelled_out = false;
  bool zeroes_nan = false;  ///< Weights that are NaN count as zero.
};

struct AttentionJob {
  static constexpr const char* name = "the attention kernel";
  static constexpr int most_lanes = 256;

  std::int64_t count;  ///< Heads times tiles of queries.
  std::int64_t query_count;
  std::int64_t key_count;
  std::int64_t heads_per_sample;
  int query_tile;
  int key_tile;
  int depth;
  int value_depth;
  Scoring scoring;
  kit::AttentionWindow window;
  Places query_places;
  Places key_places;
  Places value_places;
  Places mask_places;
  Places result_places;
  Source queries;
  Source keys;
  Source values;
  Source mask;
  const std::int64_t* key_counts;  ///< Null, or for each sample the keys that are not padding.
  Target result;
  Fault* fault;  ///< For a key count that is out of range.

  /// Positions in shared memory. The pitches are odd, so that lanes which read down a column hit different banks.
  struct Shared {
    int query_pitch;
    int tile_pitch;
    int score_pitch;
    int tile;    ///< Keys, and then their values. The queries lie before it.
    int scores;  ///< And then their weights.
    int sums;    ///< For each query, the weighted values and then the total weight.
    int peaks;
    int decays;
    int end;
  };

  TENON_HOST_DEVICE Shared shared() const {
    Shared at{};
    at.query_pitch = depth | 1;
    at.tile_pitch = larger(depth, value_depth + 1) | 1;
    at.score_pitch = key_tile | 1;
    at.tile = query_tile * at.query_pitch;
    at.scores = at.tile + key_tile * at.tile_pitch;
    at.sums = at.scores + query_tile * at.score_pitch;
    at.peaks = at.sums + query_tile * (value_depth + 1);
    at.decays = at.peaks + query_tile;
    at.end = at.decays + query_tile;
    return at;
  }

  template <typename Team>
  TENON_HOST_DEVICE void operator()(std::int64_t item, const Team& team) const;
};

/// One team's work on one item of the job.
template <typename Team>
class AttentionTile {
 public:
  TENON_HOST_DEVICE AttentionTile(const AttentionJob& job, const Team& team, std::int64_t item)
      : job_(job), team_(team), at_(job.shared()), width_(job.value_depth + 1) {
    const std::int64_t tiles = (job.query_count + job.query_tile - 1) / job.query_tile;
    head_ = item / tiles;
    first_query_ = item % tiles * job.query_tile;
    queries_ = static_cast<int>(smaller<std::int64_t>(job.query_tile, job.query_count - first_query_));
    filled_ = job.key_counts != nullptr ? job.key_counts[head_ / job.heads_per_sample] : job.key_count;
    if (filled_ < 0 || filled_ > job.key_count) {
      job.fault->raise(Fault::index_out_of_range, filled_, job.key_count);
      filled_ = 0;
    }
  }

  TENON_HOST_DEVICE void run() const {
    team_.each([&](int lane) {
      stage(lane, job_.queries, job_.query_places, first_query_, queries_, job_.depth, 0, at_.query_pitch);
      for_cells(lane, width_, [&](int query, int column) { cell(at_.sums, width_, query, column) = 0; });
      for_cells(lane, 1, [&](int query, int) { team_.shared[at_.peaks + query] = -INFINITY; });
    });
    const std::int64_t end = keys_of(first_query_ + queries_ - 1).end;
    for (std::int64_t first = keys_of(first_query_).begin; first < end; first += job_.key_tile) {
      const int keys = static_cast<int>(smaller<std::int64_t>(job_.key_tile, end - first));
      team_.each([&](int lane) {
        stage(lane, job_.keys, job_.key_places, first, keys, job_.depth, at_.tile, at_.tile_pitch);
      });
      team_.each([&](int lane) { score(lane, first, keys); });
      team_.each([&](int lane) {
        stage(lane, job_.values, job_.value_places, first, keys, job_.value_depth, at_.tile, at_.tile_pitch);
        // A column of ones makes the total weight one more weighted sum.
        for (int key = lane; key < keys; key += team_.lanes) {
          cell(at_.tile, at_.tile_pitch, key, job_.value_depth) = 1;
        }
        for_cells(lane, 1, [&](int query, int) { raise_peak(query, keys); });
      });
      team_.each([&](int lane) { weigh(lane, keys); });
      team_.each([&](int lane) { accumulate(lane, keys); });
    }
    team_.each([&](int lane) { finish(lane); });
  }

 private:
  TENON_HOST_DEVICE kit::KeyRange keys_of(std::int64_t query) const {
    return job_.window.keys_of(query, filled_, job_.key_counts != nullptr);
  }

  TENON_HOST_DEVICE float& cell(int base, int pitch, int row, int column) const {
    return team_.shared[base + row * pitch + column];
  }

  /// Visits the lane's share of a matrix that has a row for each query.
  template <typename Visit>
  TENON_HOST_DEVICE void for_cells(int lane, int columns, const Visit& visit) const {
    for (int index = lane; index < queries_ * columns; index += team_.lanes) {
      visit(index / columns, index % columns);
    }
  }

  template <typename Element>
  TENON_HOST_DEVICE void stage_as(int lane, Source source, const Places& places, std::int64_t first, int rows,
                                  int columns, int base, int pitch) const {
    // Several loads are issued before any is used, so that their waits overlap.
    constexpr int burst = 8;
    const std::int64_t start = places.start(head_, first);
    const int count = rows * columns;
    for (int begin = lane; begin < count; begin += burst * team_.lanes) {
      Element loaded[burst];
      for (int step = 0; step < burst; ++step) {
        const int index = smaller(begin + step * team_.lanes, count - 1);
        loaded[step] =
            source.as<Element>(start + index / columns * places.row_stride + index % columns * places.column_stride);
      }
      for (int step = 0; step < burst; ++step) {
        if (const int index = begin + step * team_.lanes; index < count) {
          cell(base, pitch, index / columns, index % columns) = widened(loaded[step]);
        }
      }
    }
  }

  /// Copies rows of an operand, from `first` on, to shared memory.
  TENON_HOST_DEVICE void stage(int lane, Source source, const Places& places, std::int64_t first, int rows, int columns,
                               int base, int pitch) const {
    if (source.dtype == DType::float32) {
      stage_as<float>(lane, source, places, first, rows, columns, base, pitch);
    } else if (source.dtype == DType::float16) {
      stage_as<kit::Float16>(lane, source, places, first, rows, columns, base, pitch);
    } else {
      stage_as<kit::BFloat16>(lane, source, places, first, rows, columns, base, pitch);
    }
  }

  TENON_HOST_DEVICE float rounded_score(float score) const {
    if (job_.queries.dtype == DType::float32) {
      return score;
    }
    return job_.queries.dtype == DType::float16 ? widened(to_float16(score)) : widened(to_bfloat16(score));
  }

  TENON_HOST_DEVICE float adjusted(float dot, std::int64_t query, std::int64_t key, std::int64_t mask_start) const {
    const Scoring& scoring = job_.scoring;
    if (const kit::KeyRange seen = keys_of(query); key < seen.begin || key >= seen.end) {
      return -INFINITY;
    }
    float score = dot * scoring.scale;
    if (scoring.cap > 0) {
      score = scoring.cap * std::tanh(score / scoring.cap);
    }
    if (scoring.masking == Masking::none) {
      return score;
    }
    const std::int64_t place = mask_start + query * job_.mask_places.row_stride + key * job_.mask_places.column_stride;
    if (scoring.masking == Masking::add) {
      const float bias = job_.mask.as_float(place);
      if (scoring.is_spelled_out) {
        return rounded_score(score + bias);
      }
      return bias == -INFINITY ? bias : score + bias;
    }
    return (job_.mask.as<std::uint8_t>(place) != 0) == (scoring.masking == Masking::fill_where) ? scoring.filler
                                                                                                : score;
  }

  TENON_HOST_DEVICE void score(int lane, std::int64_t first, int keys) const {
    const std::int64_t mask_start = job_.mask_places.head(head_);
    for_cells(lane, keys, [&](int query, int key) {
      float dot = 0;
      for (int feature = 0; feature < job_.depth; ++feature) {
        dot += cell(0, at_.query_pitch, query, feature) * cell(at_.tile, at_.tile_pitch, key, feature);
      }
      cell(at_.scores, at_.score_pitch, query, key) = adjusted(dot, first_query_ + query, first + key, mask_start);
    });
  }

  /// While every key so far is hidden the peak is minus infinity, and the weights must come out as 0, not NaN.
  TENON_HOST_DEVICE static float weight(float score, float peak) {
    return std::exp(score - (peak == -INFINITY ? 0 : peak));
  }

  TENON_HOST_DEVICE void raise_peak(int query, int keys) const {
    const float before = team_.shared[at_.peaks + query];
    float peak = before;
    for (int key = 0; key < keys; ++key) {
      peak = std::fmax(peak, cell(at_.scores, at_.score_pitch, query, key));
    }
    team_.shared[at_.peaks + query] = peak;
    team_.shared[at_.decays + query] = weight(before, peak);
  }

  TENON_HOST_DEVICE void weigh(int lane, int keys) const {
    for_cells(lane, keys, [&](int query, int key) {
      float& held = cell(at_.scores, at_.score_pitch, query, key);
      held = weight(held, team_.shared[at_.peaks + query]);
    });
  }

  TENON_HOST_DEVICE void accumulate(int lane, int keys) const {
    for_cells(lane, width_, [&](int query, int column) {
      float sum = 0;
      for (int key = 0; key < keys; ++key) {
        sum += cell(at_.scores, at_.score_pitch, query, key) * cell(at_.tile, at_.tile_pitch, key, column);
      }
      float& held = cell(at_.sums, width_, query, column);
      held = held * team_.shared[at_.decays + query] + sum;
    });
  }

  TENON_HOST_DEVICE void finish(int lane) const {
    const Places& places = job_.result_places;
    const std::int64_t start = places.start(head_, first_query_);
    for_cells(lane, job_.value_depth, [&](int query, int column) {
      const float total = cell(at_.sums, width_, query, job_.value_depth);
      const bool is_zero = job_.key_count == 0 || (total == 0 && !job_.scoring.is_spelled_out) ||
                           (job_.scoring.zeroes_nan && (total == 0 || is_nan(total)));
      job_.result.set_float(start + query * places.row_stride + column * places.column_stride,
                            is_zero ? 0 : cell(at_.sums, width_, query, column) / total);
    });
  }

  const AttentionJob& job_;
  const Team& team_;
  AttentionJob::Shared at_;
  int width_;
  int queries_;
  std::int64_t head_;
  std::int64_t first_query_;
  std::int64_t filled_;  ///< The keys of this sample that are not padding.
};

template <typename Team>
TENON_HOST_DEVICE void AttentionJob::operator()(std::int64_t item, const Team& team) const {
  AttentionTile<Team>(*this, team, item).run();
}

}  // namespace tenon::cuda
