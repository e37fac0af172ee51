// Kernels that pick elements by their values.
#include <algorithm>
#include <cmath>
#include <compare>
#include <functional>
#include <map>
#include <numeric>
#include <string_view>
#include <vector>

#include "elements.hpp"
#include "indices.hpp"
#include "tenon/kit/strides.hpp"
#include "tensor/kernels.hpp"
#include "tensor/target.hpp"

namespace tenon::reference {
namespace {

/// Compares the elements at two positions of a tensor.
using Order = std::function<std::weak_ordering(std::int64_t, std::int64_t)>;

/// NaN is above every number, and equal to itself.
Order order_of(kit::Tensor tensor) {
  if (tensor.dtype() == DType::string) {
    return [texts = tensor.data<const tenon_string>()](std::int64_t left, std::int64_t right) {
      return std::string_view(texts[left].data, texts[left].length) <=>
             std::string_view(texts[right].data, texts[right].length);
    };
  }
  Order order;
  with_wide_type(tensor.dtype(), [&]<Wide T>(T /*type*/) {
    order = [values = Reader<T>(tensor)](std::int64_t left, std::int64_t right) -> std::weak_ordering {
      if (std::isnan(values[left]) || std::isnan(values[right])) {
        return std::isnan(values[left]) <=> std::isnan(values[right]);
      }
      return (values[left] > values[right]) <=> (values[left] < values[right]);
    };
  });
  return order;
}

/// The first input as Compress and Unique see it: flat, unless the node names an axis.
class Slices {
 public:
  explicit Slices(const kit::Call& call)
      : call_(call),
        shape_(call.node().has("axis") ? Integers(call.input(0).shape().begin(), call.input(0).shape().end())
                                       : Integers{call.input(0).count()}),
        axis_(call.node().has("axis") ? call.node().integer("axis") : 0),
        split_(shape_, axis_) {}

  const AxisSplit& split() const { return split_; }

  /// Sizes the first output, and fills it with these slices.
  void keep(const Integers& slices) const {
    Integers shape = shape_;
    shape[axis_] = std::ssize(slices);
    const kit::Tensor output = call_.size_output(0, shape);
    const Target target(output);
    for (std::int64_t to = 0, outer = 0; to < output.count(); ++outer) {
      for (const std::int64_t slice : slices) {
        target.copy(to, call_.input(0), ((outer * split_.size) + slice) * split_.inner, split_.inner);
        to += split_.inner;
      }
    }
  }

 private:
  kit::Call call_;
  Integers shape_;
  std::int64_t axis_;
  AxisSplit split_;
};

void compress(const kit::Call& call) {
  const Slices input(call);
  const Reader<std::int64_t> flags(call.input(1));
  Integers kept;
  for (std::int64_t slice = 0; slice < call.input(1).count(); ++slice) {
    if (flags[slice] == 0) {
      continue;
    }
    if (slice >= input.split().size) {
      kit::invalid("the condition selects index ", slice, ", which is out of range for size ", input.split().size);
    }
    kept.push_back(slice);
  }
  input.keep(kept);
}

void non_zero(const kit::Call& call) {
  const kit::Tensor input = call.input(0);
  const bool is_text = input.dtype() == DType::string;
  Integers positions;
  for (std::int64_t position = 0; position < input.count(); ++position) {
    if (is_text ? input.data<const tenon_string>()[position].length > 0 : read_one<double>(input, position) != 0) {
      positions.push_back(position);
    }
  }
  const Integers strides = kit::contiguous_strides(input.shape());
  Integers coordinates;
  for (std::int64_t axis = 0; axis < input.rank(); ++axis) {
    for (const std::int64_t position : positions) {
      coordinates.push_back(position / strides[axis] % input.size(axis));
    }
  }
  write_all(call.size_output(0, Integers{input.rank(), std::ssize(positions)}), coordinates);
}

void unique(const kit::Call& call) {
  const Slices input(call);
  const AxisSplit& split = input.split();
  const Order order = order_of(call.input(0));
  const auto precedes = [&](std::int64_t left, std::int64_t right) {
    std::weak_ordering result = std::weak_ordering::equivalent;
    for (std::int64_t lane = 0; result == 0 && lane < split.lane_count(); ++lane) {
      result = order(split.at(lane, left), split.at(lane, right));
    }
    return result < 0;
  };
  // Each group of equal slices, under the first of them.
  std::map<std::int64_t, Integers, decltype(precedes)> groups(precedes);
  for (std::int64_t slice = 0; slice < split.size; ++slice) {
    groups[slice].push_back(slice);
  }
  Integers firsts;
  for (const auto& [first, members] : groups) {
    firsts.push_back(first);
  }
  if (!call.node().flag("sorted")) {
    std::ranges::sort(firsts);
  }

  Integers inverse(static_cast<std::size_t>(split.size));
  Integers counts;
  for (const std::int64_t first : firsts) {
    const Integers& members = groups.at(first);
    for (const std::int64_t member : members) {
      inverse[member] = std::ssize(counts);
    }
    counts.push_back(std::ssize(members));
  }
  const auto write_list = [&](std::size_t output, const Integers& values) {
    if (call.output(output)) {
      write_all(call.size_output(output, Integers{std::ssize(values)}), values);
    }
  };
  input.keep(firsts);
  write_list(1, firsts);
  write_all(call.output(2), inverse);
  write_list(3, counts);
}

void top_k(const kit::Call& call) {
  const std::int64_t axis = call.node().integer("axis");
  const AxisSplit input(call.input(0).shape(), axis);
  const AxisSplit output(call.output().shape(), axis);
  const bool wants_largest = call.node().flag("largest");
  const Order order = order_of(call.input(0));
  const Target values(call.output());
  Integers indices(static_cast<std::size_t>(call.output().count()));
  Integers ranking(static_cast<std::size_t>(input.size));
  for (std::int64_t lane = 0; lane < input.lane_count(); ++lane) {
    std::iota(ranking.begin(), ranking.end(), 0);
    std::ranges::partial_sort(ranking, ranking.begin() + output.size, [&](std::int64_t left, std::int64_t right) {
      const std::weak_ordering result = order(input.at(lane, left), input.at(lane, right));
      return result == 0 ? left < right : (result > 0) == wants_largest;
    });
    for (std::int64_t place = 0; place < output.size; ++place) {
      values.copy(output.at(lane, place), call.input(0), input.at(lane, ranking[place]));
      indices[output.at(lane, place)] = ranking[place];
    }
  }
  write_all(call.output(1), indices);
}

}  // namespace

void add_selecting_kernels(kit::Registry& registry) {
  registry.kernel("Compress", compress);
  registry.kernel("NonZero", non_zero);
  registry.kernel("Unique", unique);
  registry.kernel("TopK", top_k);
}

}  // namespace tenon::reference
