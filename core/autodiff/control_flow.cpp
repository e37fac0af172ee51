#include "core/autodiff/control_flow.hpp"

#include <algorithm>
#include <unordered_set>

#include "core/autodiff/subgraph_writer.hpp"
#include "core/ops/flow/scan_layout.hpp"
#include "core/ops/math/shaping.hpp"
#include "core/passes/dataflow.hpp"

namespace tenon {
namespace {

using math::Term;
using ValueIds = std::vector<ValueId>;

void append(ValueIds& list, std::span<const ValueId> more) { list.insert(list.end(), more.begin(), more.end()); }

ValueId or_zeros(Builder& builder, ValueId gradient, ValueId value) {
  return gradient != no_value ? gradient : math::zeros_like({builder, value}).id();
}

/// The type of one slice along an axis.
ValueType slice_type(const ValueType& whole, std::int64_t axis) {
  std::optional<Shape> shape = whole.shape;
  if (shape) {
    shape->erase(shape->begin() + Rule::axis(axis, std::ssize(*shape)));
  }
  return ValueType::tensor(whole.dtype, std::move(shape));
}

ValueIds add_captured(SubgraphWriter& writer, const Builder& outer, std::span<const ValueId> captured) {
  ValueIds inputs;
  for (const ValueId value : captured) {
    inputs.push_back(writer.add_input(outer.type(value)));
  }
  return inputs;
}

/// Another If takes the same branch, and goes back through it.
void differentiate_if(const Inference& inference, Backward& backward) {
  const Node& node = backward.node();
  ValueIds captured(node.inputs.begin() + 1, node.inputs.end());
  std::vector<std::size_t> wanted;
  std::vector<std::size_t> seeded;
  for (std::size_t index = 0; index < node.captured_count; ++index) {
    if (backward.wants(1 + index)) {
      wanted.push_back(index);
    }
  }
  for (std::size_t output = 0; output < node.outputs.size(); ++output) {
    if (backward.has_seed(output)) {
      seeded.push_back(output);
      captured.push_back(backward.seed(output).id());
    }
  }
  Node back{.op = "If", .inputs = {node.input(0)}, .captured_count = captured.size()};
  append(back.inputs, captured);
  for (const Subgraph& branch : node.subgraphs) {
    SubgraphWriter writer(inference);
    const ValueIds inputs = add_captured(writer, backward.builder(), captured);
    ValueIds sources;
    std::ranges::transform(wanted, std::back_inserter(sources), [&](std::size_t index) { return inputs[index]; });
    ValueIds gradients(sources.size(), no_value);
    if (!branch.fault) {
      const ValueIds results = writer.replay(*branch.graph, std::span(inputs).first(node.captured_count));
      std::vector<Seed> seeds;
      seeds.reserve(seeded.size());
      for (const std::size_t output : seeded) {
        seeds.push_back({results[output], inputs[node.captured_count + seeds.size()]});
      }
      gradients = writer.differentiate(sources, std::move(seeds));
    }
    for (std::size_t index = 0; index < sources.size(); ++index) {
      gradients[index] = or_zeros(writer.builder(), gradients[index], sources[index]);
    }
    back.subgraphs.push_back(writer.finish(branch.name, gradients));
  }
  const ValueIds gradients = backward.builder().add(std::move(back), wanted.size());
  for (std::size_t index = 0; index < wanted.size(); ++index) {
    backward.give(1 + wanted[index], {backward.builder(), gradients[index]});
  }
}

/// Backpropagation through time. The loop runs once more, to record what it carries into each iteration. A Scan then
/// goes through that history backwards, and runs the body there and back for each entry.
///
/// The body's inputs are a Loop's counter and condition, the carried values, a Scan's slices, and the captured values.
/// They line up with the node's own inputs.
class LoopGradient {
 public:
  LoopGradient(const Inference& inference, Backward& backward)
      : inference_(inference),
        backward_(backward),
        outer_(backward.builder()),
        node_(backward.node()),
        body_(*node_.subgraphs.front().graph),
        is_loop_(node_.is("Loop")),
        first_carried_(is_loop_ ? 2 : 0),
        first_captured_(body_.inputs.size() - node_.captured_count),
        first_sliced_(first_captured_) {
    if (!is_loop_) {
      const ScanLayout layout(node_);
      if (layout.is_batched) {
        unsupported("it has a gradient from opset 9 on");
      }
      first_sliced_ = layout.state_count;
      sliced_axes_ = layout.inputs;
      stacked_axes_ = layout.outputs;
    }
    stacked_axes_.resize(node_.outputs.size());
  }

  void write() {
    if (node_.subgraphs.front().fault) {
      pass_seeds_through();
      return;
    }
    find_active_inputs();
    record_history();
    scan_backwards();
  }

 private:
  std::size_t carried_count() const { return first_sliced_ - first_carried_; }
  /// For the node's output at a position. A Loop's body gives its condition first.
  std::size_t body_output(std::size_t output) const { return output + (is_loop_ ? 1 : 0); }
  const ValueType& input_type(std::size_t input) const { return body_.type(body_.inputs[input]); }
  bool has_seed(std::size_t output) const { return output < node_.outputs.size() && backward_.has_seed(output); }

  /// A body with a fault has not run.
  void pass_seeds_through() {
    for (std::size_t carried = 0; carried < carried_count(); ++carried) {
      if (has_seed(carried)) {
        backward_.give(first_carried_ + carried, backward_.seed(carried));
      }
    }
  }

  /// Those that are wanted, and the carried values that come to follow from one.
  void find_active_inputs() {
    std::unordered_set<ValueId> active;
    for (std::size_t input = 0; input < body_.inputs.size(); ++input) {
      if (backward_.wants(input)) {
        active.insert(body_.inputs[input]);
      }
    }
    for (bool has_grown = true; std::exchange(has_grown, false);) {
      spread_activity(body_, body_.nodes, active);
      for (std::size_t carried = 0; carried < carried_count(); ++carried) {
        if (active.contains(body_.outputs[body_output(carried)])) {
          has_grown = active.insert(body_.inputs[first_carried_ + carried]).second || has_grown;
        }
      }
    }
    for (std::size_t input = 0; input < body_.inputs.size(); ++input) {
      if (active.contains(body_.inputs[input])) {
        (input < first_sliced_ || input >= first_captured_ ? summed_ : stacked_).push_back(input);
      }
    }
  }

  /// A value whose shape changes as it is carried cannot be stacked, and goes into a sequence.
  bool is_kept_in_sequence(std::size_t input) const {
    const std::optional<Shape>& shape = input_type(input).shape;
    return is_loop_ && input >= first_carried_ && (!shape || shape != outer_.type(node_.inputs[input]).shape);
  }

  void record_history() {
    SubgraphWriter writer(inference_);
    Node again{.op = node_.op, .attributes = node_.attributes, .captured_count = node_.captured_count};
    again.attributes.erase("scan_output_axes");
    again.attributes.erase("scan_output_directions");
    ValueIds inputs;
    ValueIds sequences;
    ValueIds stacks;
    for (std::size_t input = 0; input < first_sliced_; ++input) {
      inputs.push_back(writer.add_input(input_type(input)));
      again.inputs.push_back(node_.input(input));
    }
    for (std::size_t input = 0; input < first_sliced_; ++input) {
      if (!is_kept_in_sequence(input)) {
        stacks.push_back(inputs[input]);
        continue;
      }
      const DType dtype = input_type(input).dtype;
      again.inputs.push_back(outer_.op("SequenceEmpty", {}, {{"dtype", static_cast<std::int64_t>(dtype)}}));
      const ValueId sequence = writer.add_input({.dtype = dtype, .is_sequence = true});
      sequences.push_back(writer.builder().op("SequenceInsert", {sequence, inputs[input]}));
    }
    for (std::size_t input = first_sliced_; input < body_.inputs.size(); ++input) {
      inputs.push_back(writer.add_input(input_type(input)));
      again.inputs.push_back(node_.input(input));
    }
    ValueIds outputs = writer.replay(body_, inputs);
    outputs.resize(body_output(carried_count()));
    append(outputs, sequences);
    append(outputs, stacks);
    again.subgraphs.push_back(writer.finish("body", outputs));

    const ValueIds results = outer_.add(std::move(again), carried_count() + sequences.size() + stacks.size());
    finals_.assign(results.begin(), results.begin() + static_cast<std::ptrdiff_t>(carried_count()));
    std::size_t next_sequence = carried_count();
    std::size_t next_stack = next_sequence + sequences.size();
    for (std::size_t input = 0; input < first_sliced_; ++input) {
      history_.push_back(results[is_kept_in_sequence(input) ? next_sequence++ : next_stack++]);
    }
  }

  /// Its states are the gradients of the carried values, and the sums of those of the captured ones.
  void scan_backwards() {
    SubgraphWriter writer(inference_);
    Node back{.op = "Scan"};
    ValueIds states;
    for (const std::size_t input : summed_) {
      const bool is_carried = input < first_sliced_;
      const std::size_t carried = input - first_carried_;
      back.inputs.push_back(is_carried && has_seed(carried)
                                ? backward_.seed(carried).id()
                                : or_zeros(outer_, no_value, is_carried ? finals_[carried] : node_.inputs[input]));
      states.push_back(writer.add_input(ValueType::tensor(input_type(input).dtype, input_type(input).shape)));
    }

    Integers axes;
    Integers directions;
    const auto scan_over = [&](ValueId whole, ScanLayout::Walk forward, ValueType slice) {
      back.inputs.push_back(whole);
      axes.push_back(forward.axis);
      directions.push_back(forward.is_reversed ? 0 : 1);
      return writer.add_input(std::move(slice));
    };
    ValueIds inputs(body_.inputs.size());
    for (std::size_t input = 0; input < first_captured_; ++input) {
      if (input >= first_sliced_) {
        inputs[input] = scan_over(node_.inputs[input], sliced_axes_[input - first_sliced_], input_type(input));
      } else if (!is_kept_in_sequence(input)) {
        inputs[input] = scan_over(history_[input], {}, input_type(input));
      }
    }
    // Until the body is replayed, these name its outputs by position.
    std::vector<Seed> seeds;
    for (std::size_t output = carried_count(); output < node_.outputs.size(); ++output) {
      if (has_seed(output)) {
        const ValueId whole = backward_.seed(output).id();
        const ScanLayout::Walk forward = stacked_axes_[output - carried_count()];
        seeds.push_back({body_output(output), scan_over(whole, forward, slice_type(outer_.type(whole), forward.axis))});
      }
    }
    back.attributes = {
        {"num_scan_inputs", std::ssize(axes)}, {"scan_input_axes", axes}, {"scan_input_directions", directions}};

    const std::size_t own_count = back.inputs.size();
    for (std::size_t input = 0; input < body_.inputs.size(); ++input) {
      if (input >= first_captured_) {
        inputs[input] = writer.add_input(outer_.type(back.inputs.emplace_back(node_.inputs[input])));
      } else if (is_kept_in_sequence(input)) {
        inputs[input] = entry_of(writer, writer.add_input(outer_.type(back.inputs.emplace_back(history_[input]))),
                                 inputs[0], input_type(input));
      }
    }
    back.captured_count = back.inputs.size() - own_count;
    back.subgraphs.push_back(writer.finish("body", step_back(writer, inputs, states, std::move(seeds))));
    give_gradients(std::move(back));
  }

  /// A sequence forgets the sizes that its members share, and even their rank if it began empty.
  static ValueId entry_of(SubgraphWriter& writer, ValueId sequence, ValueId iteration, const ValueType& type) {
    Builder& builder = writer.builder();
    const Term entry(builder, builder.op("SequenceAt", {sequence, math::as_scalar({builder, iteration}).id()}));
    if (!type.shape || builder.type(entry.id()).shape) {
      return entry.id();
    }
    return math::reshaped(entry, math::reshaped(entry.then("Shape"), entry.integers({std::ssize(*type.shape)}))).id();
  }

  /// Returns the next states, and then the gradients of the slices.
  ValueIds step_back(SubgraphWriter& writer, const ValueIds& inputs, const ValueIds& states,
                     std::vector<Seed> seeds) const {
    const ValueIds results = writer.replay(body_, inputs);
    for (Seed& seed : seeds) {
      seed.result = results[seed.result];
    }
    ValueIds sources;
    for (const std::size_t input : summed_) {
      if (input < first_sliced_) {
        seeds.push_back({results[body_output(input - first_carried_)], states[sources.size()]});
      }
      sources.push_back(inputs[input]);
    }
    std::ranges::transform(stacked_, std::back_inserter(sources), [&](std::size_t input) { return inputs[input]; });
    ValueIds gradients = writer.differentiate(sources, std::move(seeds));
    for (std::size_t index = 0; index < sources.size(); ++index) {
      ValueId& gradient = gradients[index];
      if (index < summed_.size() && summed_[index] >= first_captured_) {
        gradient = gradient != no_value ? writer.builder().op("Add", {states[index], gradient}) : states[index];
      } else {
        gradient = or_zeros(writer.builder(), gradient, sources[index]);
      }
    }
    return gradients;
  }

  void give_gradients(Node back) {
    Integers axes;
    Integers directions;
    for (const std::size_t input : stacked_) {
      axes.push_back(sliced_axes_[input - first_sliced_].axis);
      directions.push_back(sliced_axes_[input - first_sliced_].is_reversed ? 0 : 1);
    }
    if (!stacked_.empty()) {
      back.attributes.set("scan_output_axes", axes);
      back.attributes.set("scan_output_directions", directions);
    }
    const ValueIds gradients = outer_.add(std::move(back), summed_.size() + stacked_.size());
    for (std::size_t index = 0; index < gradients.size(); ++index) {
      backward_.give(index < summed_.size() ? summed_[index] : stacked_[index - summed_.size()],
                     {outer_, gradients[index]});
    }
  }

  const Inference& inference_;
  Backward& backward_;
  Builder& outer_;
  const Node& node_;
  const Graph& body_;
  bool is_loop_;
  std::size_t first_carried_;
  std::size_t first_captured_;
  std::size_t first_sliced_;
  std::vector<ScanLayout::Walk> sliced_axes_;
  std::vector<ScanLayout::Walk> stacked_axes_;
  /// The active inputs: those that are carried or captured, and those that are sliced.
  std::vector<std::size_t> summed_;
  std::vector<std::size_t> stacked_;
  /// The last carried values, and for each input before the sliced ones its value in every iteration.
  ValueIds finals_;
  ValueIds history_;
};

}  // namespace

Gradient control_flow_gradient(const Inference& inference, const Node& node) {
  if (!node.is("If") && !node.is("Loop") && !node.is("Scan")) {
    return {};
  }
  return [&inference](Backward& backward) {
    if (is_unrepeatable(backward.node())) {
      unsupported("its gradient would run its body again, which draws random numbers or has effects");
    }
    if (backward.node().is("If")) {
      differentiate_if(inference, backward);
    } else {
      LoopGradient(inference, backward).write();
    }
  };
}

std::vector<Term> add_scan(const Inference& inference, const ScanRequest& request) {
  Builder& outer = request.sliced.front().builder();
  SubgraphWriter writer(inference);
  Node scan{.op = "Scan", .captured_count = request.captured.size()};
  const auto inputs_for = [&](const std::vector<Term>& operands, bool are_sliced) {
    std::vector<Term> inputs;
    for (const Term& operand : operands) {
      const ValueType type = outer.type(scan.inputs.emplace_back(operand.id()));
      inputs.emplace_back(writer.builder(), writer.add_input(are_sliced ? slice_type(type, 0)
                                                                        : ValueType::tensor(type.dtype, type.shape)));
    }
    return inputs;
  };
  const std::vector<Term> states = inputs_for(request.states, false);
  const std::vector<Term> slices = inputs_for(request.sliced, true);
  const std::vector<Term> captured = inputs_for(request.captured, false);
  ValueIds outputs;
  std::ranges::transform(request.step(states, slices, captured), std::back_inserter(outputs), &Term::id);
  const std::int64_t direction = request.is_reversed ? 1 : 0;
  scan.attributes = {{"num_scan_inputs", std::ssize(slices)},
                     {"scan_input_directions", Integers(slices.size(), direction)},
                     {"scan_output_directions", Integers(outputs.size() - states.size(), direction)}};
  scan.subgraphs.push_back(writer.finish("body", outputs));
  std::vector<Term> results;
  for (const ValueId result : outer.add(std::move(scan), outputs.size())) {
    results.emplace_back(outer, result);
  }
  return results;
}

}  // namespace tenon
