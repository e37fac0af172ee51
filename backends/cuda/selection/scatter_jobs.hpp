// ScatterElements and ScatterND. The updates are sorted by their targets, so that one thread applies all that meet, in
// their own order. No result then depends on timing, as it would with atomics.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/copy_job.hpp"
#include "kernels/fault.hpp"
#include "kernels/number_types.hpp"
#include "selection/sort_jobs.hpp"

namespace tenon::cuda {

/// Ranks each update, which is one element or one slice, by the number of the one that it replaces.
struct ScatterTargetsJob {
  static constexpr const char* name = "the scatter index kernel";
  /// The target of an update whose index is out of range.
  static constexpr std::uint64_t nowhere = ~std::uint64_t{0};

  struct Axis {
    std::int64_t size;
    std::int64_t stride;
  };

  std::int64_t count;
  Indexer base;  ///< An update's target, were its indices 0.
  int tuple_size;
  Axis axes[Indexer::most_axes];
  Source indices;
  SortKey* keys;
  Fault* fault;

  TENON_HOST_DEVICE void operator()(std::int64_t update) const { keys[update] = SortKey::of(target(update), update); }

  TENON_HOST_DEVICE std::uint64_t target(std::int64_t update) const {
    std::int64_t offset = base(update);
    for (int axis = 0; axis < tuple_size; ++axis) {
      const std::int64_t index = indices.as_integer(update * tuple_size + axis);
      if (index < -axes[axis].size || index >= axes[axis].size) {
        fault->raise(Fault::index_out_of_range, index, axes[axis].size);
        return nowhere;
      }
      offset += (index < 0 ? index + axes[axis].size : index) * axes[axis].stride;
    }
    return offset;
  }
};

/// A position is one unit of one sorted update. With a reduction, a unit is an element.
struct ScatterJob {
  static constexpr const char* name = "the scatter kernel";

  enum class Reduction : std::uint8_t { none, add, mul, max, min, mean };

  std::int64_t count;
  std::int64_t update_count;
  Divisor slice_units;
  int unit;
  Reduction reduction;
  const SortKey* keys;
  Source updates;
  Target result;

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    const auto [sorted, within] = slice_units.split(position);
    const std::uint64_t target = keys[sorted].rank();
    // The last update wins, and a reduction starts at the first.
    if (target == ScatterTargetsJob::nowhere || hits(reduction == Reduction::none ? sorted + 1 : sorted - 1, target)) {
      return;
    }
    const std::int64_t to = static_cast<std::int64_t>(target) * slice_units.size() + within;
    if (reduction == Reduction::none) {
      move_unit(unit, static_cast<std::byte*>(result.data) + to * unit,
                static_cast<const std::byte*>(updates.data) + source(sorted, within) * unit);
    } else if (is_floating(result.dtype)) {
      reduce_floats(sorted, within, to);
    } else {
      reduce_integers(sorted, within, to);
    }
  }

  TENON_HOST_DEVICE bool hits(std::int64_t sorted, std::uint64_t target) const {
    return sorted >= 0 && sorted < update_count && keys[sorted].rank() == target;
  }
  TENON_HOST_DEVICE std::int64_t source(std::int64_t sorted, std::int64_t within) const {
    return keys[sorted].position * slice_units.size() + within;
  }

  template <typename T>
  TENON_HOST_DEVICE T combine(T held, T update) const {
    switch (reduction) {
      case Reduction::mul: return times(held, update);
      case Reduction::max: return larger(held, update);
      case Reduction::min: return smaller(held, update);
      default: return plus(held, update);
    }
  }

  TENON_HOST_DEVICE void reduce_floats(std::int64_t first, std::int64_t within, std::int64_t to) const {
    float held = Source{result.data, result.dtype}.as_float(to);
    double sum = held;
    std::int64_t end = first;
    for (; hits(end, keys[first].rank()); ++end) {
      const float update = updates.as_float(source(end, within));
      if (reduction == Reduction::mean) {
        sum += update;
      } else {
        held = stored_as(result.dtype, combine(held, update));
      }
    }
    result.set_float(
        to, reduction == Reduction::mean ? static_cast<float>(sum / static_cast<double>(end - first + 1)) : held);
  }

  TENON_HOST_DEVICE void reduce_integers(std::int64_t first, std::int64_t within, std::int64_t to) const {
    std::int64_t held = Source{result.data, result.dtype}.as_integer(to);
    std::int64_t end = first;
    for (; hits(end, keys[first].rank()); ++end) {
      held = combine(held, updates.as_integer(source(end, within)));
    }
    // A mean counts the data's own element, and rounds down.
    const std::int64_t others = end - first;
    result.set_integer(to, reduction == Reduction::mean ? (held < 0 ? held - others : held) / (others + 1) : held);
  }
};

}  // namespace tenon::cuda
