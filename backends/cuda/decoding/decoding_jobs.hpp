// The jobs that a decoder needs around its attention: rotating by position, and writing into a static KV cache.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/axis_rows.hpp"
#include "kernels/copy_job.hpp"
#include "kernels/fault.hpp"

namespace tenon::cuda {

/// RotaryEmbedding. A position is one element, which reads its partner too.
struct RotaryEmbeddingJob {
  static constexpr const char* name = "the rotary embedding kernel";

  std::int64_t count;
  Divisor head_size;
  std::int64_t pairs;
  bool is_interleaved;
  /// For each head of each token: its place in the positions, or with none its row of the caches.
  Indexer token;
  std::int64_t cache_rows;
  Source input;
  Source cosines;
  Source sines;
  const std::int64_t* positions;
  Target result;
  Fault* fault;

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    const auto [head, index] = head_size.split(position);
    std::int64_t row = token(head);
    if (positions != nullptr) {
      row = positions[row];
      if (row < 0 || row >= cache_rows) {
        fault->raise(Fault::index_out_of_range, row, cache_rows);
        return result.set_float(position, 0);
      }
    }
    float value = input.as_float(position);
    if (index < 2 * pairs) {
      const bool is_second = is_interleaved ? (index & 1) != 0 : index >= pairs;
      const std::int64_t gap = is_interleaved ? 1 : pairs;
      const std::int64_t angle = row * pairs + (is_interleaved ? index >> 1 : index - (is_second ? pairs : 0));
      const float partner = is_second ? input.as_float(position - gap) : -input.as_float(position + gap);
      value = value * cosines.as_float(angle) + partner * sines.as_float(angle);
    }
    result.set_float(position, value);
  }
};

/// TensorScatter's writes, for a run of samples. A position is one unit of the update.
struct CacheWriteJob {
  static constexpr const char* name = "the cache writing kernel";

  std::int64_t count;
  int unit;
  bool is_circular;
  AxisRows update_rows;
  Divisor rows_per_sample;
  std::int64_t size;       ///< The cache's positions.
  std::int64_t row_pitch;  ///< The bytes from one head of the cache to the next.
  const std::byte* update;
  const std::int64_t* starts;  ///< For each sample. If it is null, all have `start`.
  std::int64_t start;
  std::byte* cache;
  Fault* fault;

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    const auto [row, step, within] = update_rows.place(position);
    std::int64_t first = starts != nullptr ? starts[rows_per_sample.quotient(row)] : start;
    if (first < 0 || first > size - update_rows.length.size()) {
      if (!is_circular) {
        return fault->raise(Fault::index_out_of_range, first < 0 || first >= size ? first : size, size);
      }
      first = (first % size + size) % size;
    }
    const std::int64_t slot = first + step < size ? first + step : first + step - size;
    move_unit(unit, cache + row * row_pitch + (slot * update_rows.stride.size() + within) * unit,
              update + position * unit);
  }
};

}  // namespace tenon::cuda
