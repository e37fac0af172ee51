// The jobs that work out, for each element of the result, where it comes from.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/copy_job.hpp"
#include "kernels/fault.hpp"

namespace tenon::cuda {

/// Gather and GatherElements, in units of `unit` bytes. An index that is out of range gives zeros and a fault.
struct GatherJob {
  static constexpr const char* name = "the gather kernel";

  std::int64_t count;
  int unit;
  std::int64_t axis_size;
  std::int64_t axis_bytes;
  Indexer base;   ///< The bytes of the data before the unit, were its index 0.
  Indexer which;  ///< The position of its index.
  const std::byte* data;
  Source indices;
  std::byte* result;
  Fault* fault;

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    const std::int64_t index = indices.as_integer(which(position));
    const std::byte* source = nullptr;
    if (index < -axis_size || index >= axis_size) {
      fault->raise(Fault::index_out_of_range, index, axis_size);
    } else {
      source = data + base(position) + (index < 0 ? index + axis_size : index) * axis_bytes;
    }
    move_unit(unit, result + position * unit, source);
  }
};

/// GatherND, likewise. Each tuple of indices picks a slice of `slice_units`.
struct TupleGatherJob {
  static constexpr const char* name = "the tuple gather kernel";

  std::int64_t count;
  int unit;
  int tuple_size;
  std::int64_t slice_units;
  std::int64_t tuples_per_batch;
  std::int64_t sizes[Indexer::most_axes];  ///< Of the axes that a tuple indexes.
  const std::byte* data;
  const std::int64_t* indices;
  std::byte* result;
  Fault* fault;

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    const std::int64_t tuple = position / slice_units;
    std::int64_t slice = tuple / tuples_per_batch;
    for (int axis = 0; axis < tuple_size; ++axis) {
      const std::int64_t index = indices[tuple * tuple_size + axis];
      if (index < -sizes[axis] || index >= sizes[axis]) {
        fault->raise(Fault::index_out_of_range, index, sizes[axis]);
        return move_unit(unit, result + position * unit, nullptr);
      }
      slice = slice * sizes[axis] + (index < 0 ? index + sizes[axis] : index);
    }
    move_unit(unit, result + position * unit, data + ((slice - tuple) * slice_units + position) * unit);
  }
};

/// Trilu.
struct TriangleJob {
  static constexpr const char* name = "the triangle kernel";

  std::int64_t count;
  int unit;
  bool keeps_upper;
  std::int64_t rows;
  std::int64_t columns;
  const std::byte* data;
  const std::int64_t* diagonal;  ///< Null for the main one.
  std::byte* result;

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    const std::int64_t own = position % columns - position / columns % rows;
    const std::int64_t edge = diagonal != nullptr ? *diagonal : 0;
    const bool is_kept = keeps_upper ? own >= edge : own <= edge;
    move_unit(unit, result + position * unit, is_kept ? data + position * unit : nullptr);
  }
};

struct PadJob {
  static constexpr const char* name = "the padding kernel";

  enum class Mode : std::uint8_t { constant, edge, reflect, wrap };
  struct Axis {
    std::int64_t padded;
    std::int64_t before;
    std::int64_t kept;  ///< The input's size after cropping. Only Mode::constant allows 0.
    std::int64_t bytes;
  };

  std::int64_t count;
  int unit;
  Mode mode;
  int rank;
  Axis axes[Indexer::most_axes];
  std::int64_t cropped_bytes;
  const std::byte* data;
  const std::byte* constant;  ///< Null for zero.
  std::byte* result;

  /// Where an index that may lie outside the kept elements takes its value from; -1 for the constant.
  TENON_HOST_DEVICE std::int64_t folded(std::int64_t index, std::int64_t kept) const {
    if (index >= 0 && index < kept) {
      return index;
    }
    if (mode == Mode::constant) {
      return -1;
    }
    if (mode == Mode::edge || kept == 1) {
      return index < 0 ? 0 : kept - 1;
    }
    const std::int64_t period = mode == Mode::wrap ? kept : 2 * (kept - 1);
    const std::int64_t phase = (index % period + period) % period;
    return phase < kept ? phase : period - phase;
  }

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    std::int64_t offset = cropped_bytes;
    std::int64_t rest = position;
    bool is_inside = true;
    for (int axis = rank - 1; axis >= 0; --axis) {
      const std::int64_t index = folded(rest % axes[axis].padded - axes[axis].before, axes[axis].kept);
      is_inside = is_inside && index >= 0;
      offset += index * axes[axis].bytes;
      rest /= axes[axis].padded;
    }
    move_unit(unit, result + position * unit, is_inside ? data + offset : constant);
  }
};

struct FillJob {
  static constexpr const char* name = "the fill kernel";

  std::int64_t count;
  int unit;
  WidestUnit pattern;
  std::byte* result;

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    move_unit(unit, result + position * unit, &pattern);
  }
};

struct RangeJob {
  static constexpr const char* name = "the range kernel";

  std::int64_t count;
  Source start;
  Source delta;
  Target result;

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    if (is_floating(result.dtype)) {
      // A float cannot count past 2^24.
      result.set_float(position,
                       static_cast<float>(start.as_float(0) + static_cast<double>(position) * delta.as_float(0)));
    } else {
      result.set_integer(position, plus(start.as_integer(0), times(position, delta.as_integer(0))));
    }
  }
};

}  // namespace tenon::cuda
