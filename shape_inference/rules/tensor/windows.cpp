// Rules of the operators that cut a window out of a tensor or widen it: Slice, Pad and CenterCropPad.
#include <algorithm>
#include <optional>
#include <utility>

#include "shape_inference/rules/tensor/carrying.hpp"
#include "shape_inference/rules/tensor/lists.hpp"
#include "shape_inference/rules/tensor/rules.hpp"

namespace tenon::rules {
namespace {

/// Exporters write "to the end" as some number this large or larger: 2^31 - 1 or 999999999, say.
constexpr std::int64_t far = std::int64_t{1} << 29;

/// A start or an end as a position from the front, not yet clamped to the axis.
Dim position_on(Rule& rule, const Dim& index, const Dim& size) {
  if (index.is_constant()) {
    const std::int64_t number = index.constant();
    if (number >= far && (number >= largest_size || rule.assume(at_most(size, number)))) {
      return size;
    }
    if (number <= -far && (number < -largest_size || rule.assume(at_most(size + number, -1)))) {
      return -1;
    }
    return number < 0 ? index + size : index;
  }
  if (proves(at_most(index, -1)) || (index.bounds().high <= 0 && rule.assume(at_most(index, -1)))) {
    return index + size;
  }
  return rule.assume(at_least(index, 0)) ? index : index + (is_less(index, 0) * size);
}

struct AxisSlice {
  Dim start = 0;
  Dim step = 1;
  Dim length;
};

AxisSlice slice_on(const Dim& size, const Dim& start, const Dim& end, std::int64_t step) {
  const std::int64_t stride = std::abs(std::max(step, -largest_size));
  // Any step past the axis takes one element; a shorter one spares kernels an overflow.
  const Dim short_stride = stride < far ? stride : min(stride, max(size, 1));
  if (step > 0) {
    // This is min(end, size) - max(start, 0), in the form that simplifies best.
    const Dim span = min(min(end - start, end), min(size - start, size));
    return {min(max(start, 0), size), short_stride, ceil_divide(max(span, 0), stride)};
  }
  const Dim first = min(max(start, 0), size - 1);
  return {first, -short_stride, ceil_divide(max(min(first - end, first + 1), 0), stride)};
}

/// The axes that an optional input lists, or else the first `count`. Leaves the output open if they are unknown.
Integers chosen_axes(Rule& rule, std::size_t input, std::size_t count) {
  const std::optional<Integers> axes = rule.has_input(input) ? List(rule, input, "axes").numbers() : first_axes(count);
  if (!axes) {
    leave_open(rule, unknown_shape(rule, rule.shape(0).size()));
  }
  return Rule::axes(*axes, rule.rank(0));
}

void require_paddable(Rule& rule, const Dim& size, const Dim& begin, const Dim& end) {
  for (const Dim& amount : {begin, end}) {
    if (amount.is_constant()) {
      rule.require_at_least("each pad", amount, -largest_size);
    }
  }
  rule.require(at_least(size + begin + end, 0), "pads of {} and {} remove more than the size {}", {begin, end, size});
  if (const std::string& mode = rule.attributes().text("mode"); mode != "constant") {
    const Dim kept = size + min(begin, 0) + min(end, 0);
    rule.require(either(at_least(kept, 1), at_most(max(begin, end), 0)),
                 "mode " + mode + " needs an element to pad with, but pads of {} and {} keep none of {}",
                 {begin, end, size});
  }
}

}  // namespace

void slice(Rule& rule) {
  const Shape& input = rule.shape(0);
  const List starts(rule, 1, "starts");
  const List ends(rule, 2, "ends");
  const Integers axes = chosen_axes(rule, 3, starts.size());
  starts.require_size(axes.size(), "one per axis");
  ends.require_size(axes.size(), "one per start");
  std::optional<Integers> given_steps = Integers(axes.size(), 1);
  if (rule.has_input(4)) {
    const List list(rule, 4, "steps");
    list.require_size(axes.size(), "one per start");
    given_steps = list.numbers();
  }

  Shape output = input;
  if (!starts.is_known() || !ends.is_known() || !given_steps) {
    for (const std::int64_t axis : axes) {
      output[axis] = rule.unknown(input[axis]);
    }
    leave_open(rule, std::move(output));
  }
  std::vector<Dim> firsts(input.size(), 0);
  std::vector<Dim> steps(input.size(), 1);
  for (std::size_t entry = 0; entry < axes.size(); ++entry) {
    const std::int64_t axis = axes[entry];
    if ((*given_steps)[entry] == 0) {
      invalid("the step on axis {} is 0", axis);
    }
    const Dim start = position_on(rule, starts[entry], input[axis]);
    const Dim end = position_on(rule, ends[entry], input[axis]);
    const AxisSlice window = slice_on(input[axis], start, end, (*given_steps)[entry]);
    firsts[axis] = window.start;
    steps[axis] = window.step;
    output[axis] = window.length;
  }
  rule.resolve("starts", firsts);
  rule.resolve("steps", steps);
  if (!constants_of(firsts)) {
    rule.set_shape(0, std::move(output));
    return;
  }
  set_moved(rule, 0, std::move(output), [&](Integers index) {
    for (std::size_t axis = 0; axis < index.size(); ++axis) {
      index[axis] = firsts[axis].constant() + (index[axis] * steps[axis].constant());
    }
    return Origin{0, std::move(index)};
  });
}

void pad(Rule& rule) {
  Shape output = rule.shape(0);
  const std::size_t rank = output.size();
  const List given(rule, 1, "pads");
  require_single(rule, 2, "constant_value");
  const Integers axes = chosen_axes(rule, 3, rank);
  given.require_size(2 * axes.size(), "two per axis");

  std::vector<Dim> pads(2 * rank, 0);
  for (std::size_t entry = 0; entry < axes.size(); ++entry) {
    const auto axis = static_cast<std::size_t>(axes[entry]);
    if (!given.is_known()) {
      output[axis] = rule.unknown();
      continue;
    }
    pads[axis] = given[entry];
    pads[rank + axis] = given[axes.size() + entry];
    require_paddable(rule, output[axis], pads[axis], pads[rank + axis]);
    output[axis] = output[axis] + pads[axis] + pads[rank + axis];
  }
  rule.set_shape(0, std::move(output));
  if (given.is_known()) {
    rule.resolve("pads", std::move(pads));
  }
}

void center_crop_pad(Rule& rule) {
  Shape output = rule.shape(0);
  const std::size_t rank = output.size();
  const Attributes& attributes = rule.attributes();
  const Integers axes =
      attributes.has("axes") ? Rule::axes(attributes.integers("axes"), rule.rank(0)) : first_axes(rank);
  const List target(rule, 1, "shape");
  target.require_size(axes.size(), "one per axis");

  std::vector<Dim> pads(2 * rank, 0);
  for (std::size_t entry = 0; entry < axes.size(); ++entry) {
    const auto axis = static_cast<std::size_t>(axes[entry]);
    const Dim size = target.is_known() ? target[entry] : rule.unknown();
    rule.require_at_least("each size in shape", size, 0);
    const Dim growth = size - output[axis];
    pads[axis] = floor_divide(max(growth, 0), 2) - floor_divide(max(-growth, 0), 2);
    pads[rank + axis] = growth - pads[axis];
    output[axis] = size;
  }
  rule.set_shape(0, std::move(output));
  if (target.is_known()) {
    rule.resolve("pads", std::move(pads));
  }
}

}  // namespace tenon::rules
