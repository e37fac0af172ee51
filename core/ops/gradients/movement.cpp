// Gradients of the operators that reshape, rearrange, cut and join.
#include <algorithm>
#include <vector>

#include "core/ops/gradients/accumulation.hpp"
#include "core/ops/gradients/families.hpp"

namespace tenon::derivatives {
namespace {

/// The node's own operator, on another first input.
Term applied_to(const Backward& backward, const Term& data) {
  const Node& node = backward.node();
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = data.id();
  return {data.builder(), data.builder().op(node.op, inputs, node.attributes)};
}

/// Each element's place in row-major order, counted from 1.
Term numbered(const Term& value) {
  const Term count = value.then("Size");
  return shaped_like(count.number(1).then("Range", {count + 1, count.number(1)}), value);
}

/// The gradient of any operator that only copies elements of the inputs `data`. Running it with one input's elements
/// replaced by their positions, and the others by zeros, tells where each output element came from. The seed is then
/// scattered back to those positions. The common operators have faster gradients of their own.
void trace_elements_of(Backward& backward, std::initializer_list<std::size_t> data) {
  const Node& node = backward.node();
  for (const std::size_t traced : data) {
    std::vector<ValueId> inputs = node.inputs;
    for (const std::size_t position : data) {
      const Term input = backward.input(position);
      inputs[position] = (position == traced ? numbered(input) : filled(sizes_of(input), DType::int64, 0)).id();
    }
    const Term places(backward.builder(), backward.builder().op(node.op, inputs, node.attributes));
    backward.give(traced, added_at(backward.input(traced), places, backward.seed()));
  }
}

void trace_elements(Backward& backward) { trace_elements_of(backward, {0}); }

void view(Backward& backward) { backward.give(0, shaped_like(backward.seed(), backward.input())); }
void expand(Backward& backward) { backward.give(0, unbroadcast(backward.seed(), backward.input())); }
void apply_again(Backward& backward) { backward.give(0, applied_to(backward, backward.seed())); }

void transpose(Backward& backward) {
  const Integers order = backward.resolved("perm");
  Integers inverse(order.size());
  for (std::int64_t axis = 0; axis < std::ssize(order); ++axis) {
    inverse[order[axis]] = axis;
  }
  backward.give(0, order.empty() ? backward.seed() : backward.seed().then("Transpose", {}, {{"perm", inverse}}));
}

void tile(Backward& backward) {
  const Term x = backward.input();
  const Term pairs = unsqueezed(backward.input(1), {1}).then("Concat", {unsqueezed(sizes_of(x), {1})}, {{"axis", 1}});
  Integers copy_axes;
  for (std::int64_t axis = 0; axis < rank_of(x); ++axis) {
    copy_axes.push_back(2 * axis);
  }
  backward.give(0, summed(reshaped(backward.seed(), flattened(pairs)), copy_axes, false));
}

void concat(Backward& backward) {
  const std::int64_t axis = backward.resolved("axis").front();
  Term begin = backward.seed().integers({0});
  for (std::size_t input = 0; input < backward.node().inputs.size(); ++input) {
    const Term end = begin + sizes_of(backward.input(input), axis, axis + 1);
    if (backward.wants(input)) {
      backward.give(input, backward.seed().then("Slice", {begin, end, end.integers({axis})}));
    }
    begin = end;
  }
}

void split(Backward& backward) {
  std::vector<Term> others;
  for (std::size_t output = 1; output < backward.node().outputs.size(); ++output) {
    others.push_back(backward.seed(output));
  }
  backward.give(0, backward.seed(0).then("Concat", others, {{"axis", backward.attributes().integer("axis")}}));
}

bool has_unit_steps(const Backward& backward) {
  const std::optional<Integers> steps = backward.has_input(4) ? numbers_in(backward.input(4)) : Integers();
  return steps && std::ranges::all_of(*steps, [](std::int64_t step) { return step == 1; });
}

void slice(Backward& backward) {
  if (!has_unit_steps(backward)) {
    trace_elements(backward);
    return;
  }
  const Term x = backward.input();
  const Term starts = backward.input(1);
  const Term axes = backward.input(3);
  // What lies before the window is a slice too, of which only the sizes are read. The other axes have nothing before
  // it.
  const Term front = x.then("Slice", {0 * starts, starts, axes});
  const std::int64_t count = Rule::number(x.builder().shape(starts.id()).at(0));
  const Term listed = backward.has_input(3) ? axes : x.integers(axes_between(0, count));
  const Term before = sizes_of(front).then("Gather", {listed});
  const Term after = (sizes_of(x) - sizes_of(backward.output())).then("Gather", {listed}) - before;
  backward.give(0, backward.seed().then("Pad", {joined({before, after}), omitted(x), listed}));
}

void pad(Backward& backward) {
  const Term x = backward.input();
  const Term seed = backward.seed();
  const Term pads = backward.input(1);
  const Term axes = backward.input(3);
  if (backward.attributes().text("mode") != "constant") {
    backward.give(0, added_at(x, numbered(x).then("Pad", {pads, omitted(x), axes}, backward.attributes()), seed));
    return;
  }
  backward.give(0, seed.then("Pad", {-pads, omitted(x), axes}));
  if (backward.wants(2)) {
    const Term is_added = zeros_like(x).then("Pad", {pads, x.number(1), axes});
    backward.give(2, shaped_like((seed * is_added).then("ReduceSum", {}, {{"keepdims", 0}}), backward.input(2)));
  }
}

void depth_to_space(Backward& backward) {
  backward.give(0, backward.seed().then("SpaceToDepth", {}, backward.attributes()));
}

void space_to_depth(Backward& backward) {
  backward.give(0, backward.seed().then("DepthToSpace", {}, backward.attributes()));
}

}  // namespace

void of_movement(OpRegistry& registry) {
  for (const char* name : {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}) {
    registry.set_gradient(name, view);
  }
  for (const char* name : {"CenterCropPad", "Compress", "GatherND"}) {
    registry.set_gradient(name, trace_elements);
  }
  registry.set_gradient("OneHot", [](Backward& backward) { trace_elements_of(backward, {2}); });
  registry.set_gradient("TensorScatter", [](Backward& backward) { trace_elements_of(backward, {0, 1}); });
  registry.set_gradient("ReverseSequence", apply_again);
  registry.set_gradient("Trilu", apply_again);
  registry.set_gradient("Expand", expand);
  registry.set_gradient("Transpose", transpose);
  registry.set_gradient("Tile", tile);
  registry.set_gradient("Concat", concat);
  registry.set_gradient("Split", split);
  registry.set_gradient("Slice", slice);
  registry.set_gradient("Pad", pad);
  registry.set_gradient("DepthToSpace", depth_to_space);
  registry.set_gradient("SpaceToDepth", space_to_depth);
}

}  // namespace tenon::derivatives
