// The job that computes attention for a few queries at a time. Their scores never leave the team's shared memory: it
// takes the keys a tile at a time, and rescales its running sums whenever a query meets a new highest score.
#pragma once

#include <cmath>
#include <cstdint>

#include "attention/scores.hpp"
#include "kernels/packets.hpp"

namespace tenon::cuda {

/// The heads that share keys and values are a group. Its rows are its first query in each head, then its second, and
/// so on, and so a decoding step reads the cache once.
struct AttentionJob {
  static constexpr const char* name = "the attention kernel";
  static constexpr int most_lanes = 256;

  std::int64_t count;  ///< Samples times groups times tiles of rows times splits.
  Divisor groups;
  Divisor group_heads;
  Divisor row_tiles;
  /// Several teams may split a tile's keys, as in Flash-Decoding. They then leave their sums for a MergeJob.
  Divisor splits;
  int row_tile;
  int key_tile;
  int depth;
  int value_depth;
  Scoring scoring;
  HeadPlaces query_places;
  HeadPlaces key_places;
  HeadPlaces value_places;
  HeadPlaces result_places;
  Source queries;
  Source keys;
  Source values;
  Target result;
  /// With splits: [batch, heads, queries, splits, features], and the same without features.
  float* partial_sums;
  SoftmaxState* states;
  /// After cuDNN, only a tile with a row that has come out as NaN, or that has a flag, is computed again.
  bool only_repairs;
  const std::uint8_t* flags;
  HeadPlaces flag_places;

  /// Positions in shared memory. The pitches are odd, so that lanes which read down a column hit different banks.
  struct Shared {
    int query_pitch;
    int tile_pitch;
    int score_pitch;
    int tile;    ///< Keys, and then their values. The queries lie before it.
    int scores;  ///< And then their weights.
    int sums;    ///< For each row, the weighted values and then the total weight.
    int peaks;
    int decays;
    int end;
  };

  TENON_HOST_DEVICE Shared shared() const {
    Shared at{};
    at.query_pitch = depth | 1;
    at.tile_pitch = larger(depth, value_depth + 1) | 1;
    at.score_pitch = key_tile | 1;
    at.tile = row_tile * at.query_pitch;
    at.scores = at.tile + key_tile * at.tile_pitch;
    at.sums = at.scores + row_tile * at.score_pitch;
    at.peaks = at.sums + row_tile * (value_depth + 1);
    at.decays = at.peaks + row_tile;
    at.end = at.decays + row_tile;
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
    const Divisor::Split split = job.splits.split(item);
    const Divisor::Split tile = job.row_tiles.split(split.quotient);
    const Divisor::Split group = job.groups.split(tile.quotient);
    split_ = split.remainder;
    first_row_ = tile.remainder * job.row_tile;
    group_ = group.remainder;
    sample_ = group.quotient;
    const std::int64_t all_rows = job.scoring.lengths.queries * job.group_heads.size();
    rows_ = static_cast<int>(smaller<std::int64_t>(job.row_tile, all_rows - first_row_));
    span_ = job.scoring.lengths.of(sample_);
  }

  TENON_HOST_DEVICE void run() const {
    if (job_.only_repairs && !needs_repair()) {
      return;
    }
    team_.each([&](int lane) { start(lane); });
    const kit::KeyRange range = own_keys();
    for (std::int64_t first = range.begin; first < range.end; first += job_.key_tile) {
      const int keys = static_cast<int>(smaller<std::int64_t>(job_.key_tile, range.end - first));
      team_.each([&](int lane) { stage(lane, job_.keys, job_.key_places, first, keys, job_.depth); });
      team_.each([&](int lane) { score(lane, first, keys); });
      team_.each([&](int lane) {
        stage(lane, job_.values, job_.value_places, first, keys, job_.value_depth);
        // A column of ones makes the total weight one more weighted sum.
        for (int key = lane; key < keys; key += team_.lanes) {
          cell(at_.tile, at_.tile_pitch, key, job_.value_depth) = 1;
        }
        for_cells(lane, 1, [&](int row, int) { raise_peak(row, keys); });
      });
      team_.each([&](int lane) { weigh(lane, keys); });
      team_.each([&](int lane) { accumulate(lane, keys); });
    }
    team_.each([&](int lane) { finish(lane); });
  }

 private:
  struct Row {
    std::int64_t head;
    std::int64_t query;
  };

  TENON_HOST_DEVICE Row row_at(int row) const {
    const Divisor::Split split = job_.group_heads.split(first_row_ + row);
    return {group_ * job_.group_heads.size() + split.remainder, split.quotient};
  }

  /// This split's share of the keys that any row sees.
  TENON_HOST_DEVICE kit::KeyRange own_keys() const {
    const std::int64_t begin = job_.scoring.keys_of(span_, row_at(0).query).begin;
    const std::int64_t end = job_.scoring.keys_of(span_, row_at(rows_ - 1).query).end;
    const std::int64_t share = job_.splits.quotient(end - begin + job_.splits.size() - 1);
    return {begin + split_ * share, smaller(begin + (split_ + 1) * share, end)};
  }

  TENON_HOST_DEVICE float& cell(int base, int pitch, int row, int column) const {
    return team_.shared[base + row * pitch + column];
  }

  /// Visits the lane's share of a matrix that has the tile's rows.
  template <typename Visit>
  TENON_HOST_DEVICE void for_cells(int lane, int columns, const Visit& visit) const {
    for (int index = lane; index < rows_ * columns; index += team_.lanes) {
      visit(index / columns, index % columns);
    }
  }

  TENON_HOST_DEVICE bool needs_repair() const {
    const auto is_marked = [&](int lane) {
      if (lane >= rows_) {
        return 0;
      }
      const Row row = row_at(lane);
      const Source result{job_.result.data, job_.result.dtype};
      const bool has_flag = job_.flags != nullptr && job_.flags[job_.flag_places(sample_, row.head, row.query)] != 0;
      return has_flag || is_nan(result.as_float(job_.result_places(sample_, row.head, row.query))) ? 1 : 0;
    };
    return team_.reduce(is_marked, [](int x, int y) { return x | y; }) != 0;
  }

  TENON_HOST_DEVICE void start(int lane) const {
    if (lane == 0) {
      job_.scoring.lengths.of(sample_, job_.scoring.fault);
    }
    for_cells(lane, job_.depth, [&](int row, int feature) {
      const Row place = row_at(row);
      cell(0, at_.query_pitch, row, feature) =
          job_.queries.as_float(job_.query_places(sample_, place.head, place.query, feature));
    });
    for_cells(lane, width_, [&](int row, int column) { cell(at_.sums, width_, row, column) = 0; });
    for_cells(lane, 1, [&](int row, int) { team_.shared[at_.peaks + row] = -INFINITY; });
  }

  template <typename Element>
  TENON_HOST_DEVICE void stage_vectors(int lane, const Element* first, std::int64_t stride, int keys,
                                       int packets) const {
    // Several loads are issued before any is used, so that their waits overlap.
    constexpr int burst = 4;
    const int count = keys * packets;
    for (int begin = lane; begin < count; begin += burst * team_.lanes) {
      PacketOf<Element> loaded[burst];
      for (int step = 0; step < burst; ++step) {
        const int index = smaller(begin + step * team_.lanes, count - 1);
        loaded[step] = reinterpret_cast<const PacketOf<Element>*>(first + index / packets * stride)[index % packets];
      }
      for (int step = 0; step < burst; ++step) {
        if (const int index = begin + step * team_.lanes; index < count) {
          float* cells = &cell(at_.tile, at_.tile_pitch, index / packets, index % packets * packet_size);
          for (const Element element : loaded[step].elements) {
            *cells++ = widened(element);
          }
        }
      }
    }
  }

  /// Copies keys or values, from `first` on, to shared memory.
  TENON_HOST_DEVICE void stage(int lane, Source source, const HeadPlaces& places, std::int64_t first, int keys,
                               int features) const {
    const std::int64_t start = places(sample_, group_, first);
    const std::int64_t stride = places.row_stride;
    const int packets = features / packet_size;
    if (places.column_stride != 1 || ((stride | features) & (packet_size - 1)) != 0 ||
        !starts_vector(source.data, source.dtype, start)) {
      for (int index = lane; index < keys * features; index += team_.lanes) {
        cell(at_.tile, at_.tile_pitch, index / features, index % features) =
            source.as_float(start + index / features * stride + index % features * places.column_stride);
      }
    } else if (source.dtype == DType::float32) {
      stage_vectors(lane, static_cast<const float*>(source.data) + start, stride, keys, packets);
    } else if (source.dtype == DType::float16) {
      stage_vectors(lane, static_cast<const kit::Float16*>(source.data) + start, stride, keys, packets);
    } else {
      stage_vectors(lane, static_cast<const kit::BFloat16*>(source.data) + start, stride, keys, packets);
    }
  }

  TENON_HOST_DEVICE void score(int lane, std::int64_t first, int keys) const {
    const Scoring& scoring = job_.scoring;
    for_cells(lane, keys, [&](int row, int key) {
      float dot = 0;
      for (int feature = 0; feature < job_.depth; ++feature) {
        dot += cell(0, at_.query_pitch, row, feature) * cell(at_.tile, at_.tile_pitch, key, feature);
      }
      const Row place = row_at(row);
      const kit::KeyRange seen = scoring.keys_of(span_, place.query);
      cell(at_.scores, at_.score_pitch, row, key) =
          first + key >= seen.begin && first + key < seen.end
              ? scoring.score_of(dot, scoring.mask_places(sample_, place.head, place.query, first + key))
              : -INFINITY;
    });
  }

  TENON_HOST_DEVICE void raise_peak(int row, int keys) const {
    const float before = team_.shared[at_.peaks + row];
    float peak = before;
    for (int key = 0; key < keys; ++key) {
      peak = std::fmax(peak, cell(at_.scores, at_.score_pitch, row, key));
    }
    team_.shared[at_.peaks + row] = peak;
    team_.shared[at_.decays + row] = Scoring::weight(before, peak);
  }

  TENON_HOST_DEVICE void weigh(int lane, int keys) const {
    for_cells(lane, keys, [&](int row, int key) {
      float& held = cell(at_.scores, at_.score_pitch, row, key);
      held = Scoring::weight(held, team_.shared[at_.peaks + row]);
    });
  }

  TENON_HOST_DEVICE void accumulate(int lane, int keys) const {
    for_cells(lane, width_, [&](int row, int column) {
      float sum = 0;
      for (int key = 0; key < keys; ++key) {
        sum += cell(at_.scores, at_.score_pitch, row, key) * cell(at_.tile, at_.tile_pitch, key, column);
      }
      float& held = cell(at_.sums, width_, row, column);
      held = held * team_.shared[at_.decays + row] + sum;
    });
  }

  TENON_HOST_DEVICE void finish(int lane) const {
    const Scoring& scoring = job_.scoring;
    for_cells(lane, job_.value_depth, [&](int row, int column) {
      const Row place = row_at(row);
      const float sum = cell(at_.sums, width_, row, column);
      const SoftmaxState state{team_.shared[at_.peaks + row], cell(at_.sums, width_, row, job_.value_depth)};
      if (job_.splits.size() == 1) {
        job_.result.set_float(
            job_.result_places(sample_, place.head, place.query, column),
            scoring.gives_zeros(state.total) ? 0 : sum / scoring.divisor(state.total, state.peak, place.head));
        return;
      }
      const std::int64_t head = sample_ * job_.groups.size() * job_.group_heads.size() + place.head;
      const std::int64_t part = (head * scoring.lengths.queries + place.query) * job_.splits.size() + split_;
      job_.partial_sums[part * job_.value_depth + column] = sum;
      if (column == 0) {
        job_.states[part] = state;
      }
    });
  }

  const AttentionJob& job_;
  const Team& team_;
  AttentionJob::Shared at_;
  int width_;
  int rows_;
  std::int64_t sample_;
  std::int64_t group_;
  std::int64_t first_row_;
  std::int64_t split_;
  SampleSpan span_;
};

template <typename Team>
TENON_HOST_DEVICE void AttentionJob::operator()(std::int64_t item, const Team& team) const {
  AttentionTile<Team>(*this, team, item).run();
}

}  // namespace tenon::cuda
