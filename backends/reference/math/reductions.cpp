// Reductions, searches for an extreme, and running totals.
#include <cmath>
#include <span>

#include "indices.hpp"
#include "math/parts.hpp"
#include "math/scalars.hpp"
#include "tenon/kit/broadcast.hpp"

namespace tenon::reference::math {
namespace {

/// The input's elements, ordered so that those which make one output element lie together.
template <Wide T>
std::vector<T> grouped_elements(const kit::Call& call) {
  const kit::Tensor input = call.input(0);
  Integers kept(input.shape().begin(), input.shape().end());
  for (const std::int64_t axis : call.node().integers("axes")) {
    kept[axis] = 1;
  }
  const std::vector<T> values = read_all<T>(input);
  const std::int64_t group_size = input.count() / call.output().count();
  std::vector<T> grouped(values.size());
  Integers filled(call.output().count(), 0);
  const kit::Broadcast<1> walk(input.shape(), {kept});
  walk.for_each_run(0, walk.count(), [&](std::int64_t position, const auto& offsets, std::int64_t length) {
    for (std::int64_t step = 0; step < length; ++step) {
      const std::int64_t group = offsets[0] + (step * walk.step(0));
      grouped[(group * group_size) + filled[group]++] = values[position + step];
    }
  });
  return grouped;
}

/// Makes one output element from its group, which may be empty.
template <Wide T>
using Reducer = T (*)(std::span<const T> group, DType dtype);

template <Wide T>
void reduce(const kit::Call& call, Reducer<T> reducer) {
  const std::vector<T> grouped = grouped_elements<T>(call);
  std::vector<T> results(call.output().count());
  const std::size_t group_size = grouped.size() / results.size();
  for (std::size_t group = 0; group < results.size(); ++group) {
    results[group] = reducer(std::span(grouped).subspan(group * group_size, group_size), call.output().dtype());
  }
  write_all(call.output(), results);
}

template <Wide T, typename Step>
T fold(std::span<const T> group, std::type_identity_t<T> start, Step step) {
  for (const T element : group) {
    start = step(start, element);
  }
  return start;
}

template <Wide T>
T sum(std::span<const T> group) {
  return fold(group, 0, plus<T>);
}

template <Wide T>
T sum_of_squares(std::span<const T> group) {
  return fold(group, 0, [](T total, T x) { return plus(total, times(x, x)); });
}

template <Wide T>
T largest(std::span<const T> group, DType dtype) {
  return fold(group, limits_of<T>(dtype).lowest, larger<T>);
}

double log_sum_exp(std::span<const double> group, DType /*dtype*/) {
  const double peak = largest(group, DType::float64);
  if (!std::isfinite(peak)) {
    return peak;
  }
  return peak + std::log(fold(group, 0, [peak](double total, double x) { return total + std::exp(x - peak); }));
}

/// Adds a kernel from a generic lambda that captures nothing.
template <typename Formula>
void add_reduction(kit::Registry& registry, const char* op, Formula /*formula*/) {
  registry.kernel(op, [](const kit::Call& call) {
    with_wide_type(call.input(0).dtype(), [&]<Wide T>(T) { reduce<T>(call, Formula{}); });
  });
}

/// For formulas whose steps are not whole numbers, even where the elements are.
void add_real_reduction(kit::Registry& registry, const char* op, Reducer<double> reducer) {
  registry.kernel(op, {.run = [reducer](const kit::Call& call) { reduce<double>(call, reducer); }});
}

template <Wide T>
void find_extremes(const kit::Call& call) {
  const bool wants_largest = call.node().is("ArgMax");
  const bool takes_last = call.node().flag("select_last_index");
  const auto beats = [&](T x, T y) { return !is_nan(y) && (is_nan(x) || (wants_largest ? x > y : x < y)); };
  const std::vector<T> values = read_all<T>(call.input(0));
  const AxisSplit split(call.input(0).shape(), call.node().integer("axis"));
  Integers found(split.lane_count(), 0);
  for (std::int64_t lane = 0; lane < split.lane_count(); ++lane) {
    for (std::int64_t step = 1; step < split.size; ++step) {
      const T best = values[split.at(lane, found[lane])];
      const T next = values[split.at(lane, step)];
      if (takes_last ? !beats(best, next) : beats(next, best)) {
        found[lane] = step;
      }
    }
  }
  write_all(call.output(), found);
}

void arg_extreme(const kit::Call& call) {
  with_wide_type(call.input(0).dtype(), [&]<Wide T>(T) { find_extremes<T>(call); });
}

template <Wide T>
void accumulate_lanes(const kit::Call& call) {
  const bool multiplies = call.node().is("CumProd");
  const bool is_exclusive = call.node().flag("exclusive");
  const bool is_reversed = call.node().flag("reverse");
  std::vector<T> values = read_all<T>(call.input(0));
  const AxisSplit split(call.input(0).shape(), call.node().integer("axis"));
  for (std::int64_t lane = 0; lane < split.lane_count(); ++lane) {
    T total = multiplies ? 1 : 0;
    for (std::int64_t step = 0; step < split.size; ++step) {
      T& element = values[split.at(lane, is_reversed ? split.size - 1 - step : step)];
      const T before = total;
      total = multiplies ? total * element : total + element;
      element = is_exclusive ? before : total;
    }
  }
  write_all(call.output(), values);
}

void cumulative(const kit::Call& call) {
  with_wrapping_type(call.input(0).dtype(), [&]<Wide T>(T) { accumulate_lanes<T>(call); });
}

}  // namespace

void add_reductions(kit::Registry& registry) {
  add_reduction(registry, "ReduceSum", [](auto group, DType) { return sum(group); });
  add_reduction(registry, "ReduceSumSquare", [](auto group, DType) { return sum_of_squares(group); });
  add_reduction(registry, "ReduceMax", [](auto group, DType dtype) { return largest(group, dtype); });
  add_reduction(registry, "ReduceMin", []<Wide T>(std::span<const T> group, DType dtype) {
    return fold(group, limits_of<T>(dtype).highest, smaller<T>);
  });
  add_reduction(registry, "ReduceProd",
                []<Wide T>(std::span<const T> group, DType) { return fold(group, 1, times<T>); });
  add_reduction(registry, "ReduceMean", []<Wide T>(std::span<const T> group, DType) {
    return quotient(sum(group), static_cast<T>(group.size()));
  });
  add_reduction(registry, "ReduceL1", []<Wide T>(std::span<const T> group, DType) {
    return fold(group, 0, [](T total, T x) { return plus(total, magnitude(x)); });
  });
  add_real_reduction(registry, "ReduceL2", [](auto group, DType) { return std::sqrt(sum_of_squares(group)); });
  add_real_reduction(registry, "ReduceLogSum", [](auto group, DType) { return std::log(sum(group)); });
  add_real_reduction(registry, "ReduceLogSumExp", log_sum_exp);
  registry.kernel("ArgMax", arg_extreme);
  registry.kernel("ArgMin", arg_extreme);
  registry.kernel("CumSum", cumulative);
  registry.kernel("CumProd", cumulative);
}

}  // namespace tenon::reference::math
