// Reductions, searches for an extreme, and running totals.
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "indices.hpp"
#include "math/elementwise.hpp"
#include "math/parts.hpp"
#include "math/scalars.hpp"

namespace tenon::reference::math {
namespace {

/// Some axes of a dense tensor. Neighbours are merged into one, and there is always at least one.
class AxisSet {
 public:
  struct Axis {
    std::int64_t size;
    std::int64_t stride;
  };

  /// Takes the axes from the last to the first.
  void add(Axis outer) {
    count_ *= outer.size;
    if (axes_.back().size == 1) {
      axes_.back() = outer;
    } else if (axes_.back().size * axes_.back().stride == outer.stride) {
      axes_.back().size *= outer.size;
    } else {
      axes_.push_back(outer);
    }
  }

  std::int64_t count() const { return count_; }
  Axis innermost() const { return axes_.front(); }
  /// Where the element with this row-major number along these axes lies in the tensor.
  std::int64_t offset(std::int64_t number) const {
    std::int64_t result = 0;
    for (const Axis& axis : axes_) {
      result += number % axis.size * axis.stride;
      number /= axis.size;
    }
    return result;
  }

 private:
  std::vector<Axis> axes_{{1, 0}};
  std::int64_t count_ = 1;
};

/// The elements that make one element of the output, read where they lie. There may be none.
template <Wide T>
struct Group {
  const Reader<T>& input;
  const AxisSet& axes;
  std::int64_t first;
  DType dtype;

  template <typename Step>
  T fold(T total, Step step) const {
    const auto [size, stride] = axes.innermost();
    for (std::int64_t done = 0; done < axes.count(); done += size) {
      const std::int64_t start = first + axes.offset(done);
      for (std::int64_t index = 0; index < size; ++index) {
        total = step(total, input[start + (index * stride)]);
      }
    }
    return total;
  }

  T sum() const { return fold(0, plus<T>); }
  T sum_of_squares() const {
    return fold(0, [](T total, T x) { return plus(total, times(x, x)); });
  }
  T largest() const { return fold(limits_of<T>(dtype).lowest, larger<T>); }
};

template <Wide T>
using Reducer = T (*)(const Group<T>&);

template <Wide T>
void reduce(const kit::Call& call, Reducer<T> reducer) {
  const kit::Tensor input = call.input(0);
  AxisSet reduced;
  AxisSet kept;
  if (input.count() == 0) {
    reduced.add({0, 0});  // Its other sizes may be too large to multiply.
  }
  for (std::int64_t axis = input.rank() - 1, stride = 1; axis >= 0 && input.count() > 0; stride *= input.size(axis--)) {
    (std::ranges::binary_search(call.node().integers("axes"), axis) ? reduced : kept).add({input.size(axis), stride});
  }
  const Reader<T> reader(input);
  for_each_chunk(call, [&](Chunk chunk) {
    std::vector<T> results(chunk.count);
    for (std::int64_t position = chunk.first; T& result : results) {
      result = reducer({reader, reduced, kept.offset(position++), input.dtype()});
    }
    write<T>(call.output(), chunk.first, results);
  });
}

double log_sum_exp(const Group<double>& group) {
  const double peak = group.largest();
  if (!std::isfinite(peak)) {
    return peak;
  }
  return peak + std::log(group.fold(0, [peak](double total, double x) { return total + std::exp(x - peak); }));
}

/// Adds a kernel from a generic lambda that captures nothing.
template <typename Formula>
void add_reduction(kit::Registry& registry, const char* op, Formula /*formula*/) {
  registry.kernel(op, [](const kit::Call& call) {
    with_wide_type(call.input(0).dtype(), [&]<Wide T>(T) { reduce<T>(call, Formula{}); });
  });
}

/// For formulas that need floating point even where the elements are integers.
void add_float_reduction(kit::Registry& registry, const char* op, Reducer<double> reducer) {
  registry.kernel(op, {.run = [reducer](const kit::Call& call) { reduce<double>(call, reducer); }});
}

template <Wide T>
void find_extremes(const kit::Call& call) {
  const bool wants_largest = call.node().is("ArgMax");
  const bool takes_last = call.node().flag("select_last_index");
  const auto beats = [&](T x, T y) { return !is_nan(y) && (is_nan(x) || (wants_largest ? x > y : x < y)); };
  const Reader<T> values(call.input(0));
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
void accumulate_lanes(const kit::Call& call, T start, T (*combine)(T, T)) {
  const kit::Node node = call.node();
  const bool is_exclusive = node.has("exclusive") && node.flag("exclusive");
  const bool is_reversed = node.has("reverse") && node.flag("reverse");
  const Reader<T> values(call.input(0));
  const AxisSplit split(call.input(0).shape(), node.integer("axis"));
  for (std::int64_t lane = 0; lane < split.lane_count(); ++lane) {
    T total = start;
    for (std::int64_t step = 0; step < split.size; ++step) {
      const std::int64_t position = split.at(lane, is_reversed ? split.size - 1 - step : step);
      const T before = std::exchange(total, combine(total, values[position]));
      write_one(call.output(), position, is_exclusive ? before : total);
    }
  }
}

void running_sum(const kit::Call& call) {
  with_wrapping_type(call.input(0).dtype(), [&]<Wide T>(T) { accumulate_lanes<T>(call, 0, plus<T>); });
}

void running_product(const kit::Call& call) {
  with_wrapping_type(call.input(0).dtype(), [&]<Wide T>(T) { accumulate_lanes<T>(call, 1, times<T>); });
}

void running_log_sum_exp(const kit::Call& call) {
  accumulate_lanes<double>(call, -std::numeric_limits<double>::infinity(), [](double total, double x) {
    const double peak = larger(total, x);
    return std::isfinite(peak) ? peak + std::log1p(std::exp(smaller(total, x) - peak)) : peak;
  });
}

}  // namespace

void add_reductions(kit::Registry& registry) {
  add_reduction(registry, "ReduceSum", [](const auto& group) { return group.sum(); });
  add_reduction(registry, "ReduceSumSquare", [](const auto& group) { return group.sum_of_squares(); });
  add_reduction(registry, "ReduceMax", [](const auto& group) { return group.largest(); });
  add_reduction(registry, "ReduceMin", []<Wide T>(const Group<T>& group) {
    return group.fold(limits_of<T>(group.dtype).highest, smaller<T>);
  });
  add_reduction(registry, "ReduceProd", []<Wide T>(const Group<T>& group) { return group.fold(1, times<T>); });
  add_reduction(registry, "ReduceMean", []<Wide T>(const Group<T>& group) {
    return quotient(group.sum(), static_cast<T>(group.axes.count()));
  });
  add_reduction(registry, "ReduceL1", []<Wide T>(const Group<T>& group) {
    return group.fold(0, [](T total, T x) { return plus(total, magnitude(x)); });
  });
  add_float_reduction(registry, "ReduceL2", [](const auto& group) { return std::sqrt(group.sum_of_squares()); });
  add_float_reduction(registry, "ReduceLogSum", [](const auto& group) { return std::log(group.sum()); });
  add_float_reduction(registry, "ReduceLogSumExp", log_sum_exp);
  registry.kernel("ArgMax", arg_extreme);
  registry.kernel("ArgMin", arg_extreme);
  registry.kernel("CumSum", running_sum);
  registry.kernel("CumProd", running_product);
  registry.kernel("LogCumSumExp", running_log_sum_exp);
}

}  // namespace tenon::reference::math
