// Runs the subgraphs of If, Loop, Scan and SequenceMap.
#include <algorithm>
#include <limits>
#include <utility>

#include "core/execute/flow/body.hpp"
#include "core/execute/flow/operators.hpp"
#include "core/execute/flow/parts.hpp"
#include "core/execute/transfers.hpp"
#include "core/ops/flow/scan_layout.hpp"

namespace tenon::flow {
namespace {

/// Hands the carried values, which are the body's next inputs, to the node's first outputs.
void deliver_carried(CoreCall& call, Body& body, std::size_t first_input, std::size_t count) {
  for (std::size_t output = 0; output < std::min(count, call.outputs().size()); ++output) {
    Value& last = body.input(first_input + output);
    if (last.is_nothing() && !call.graph().type(call.node().outputs[output]).is_optional) {
      invalid("carried value {} is absent, and no iteration has given it a value", output);
    }
    call.outputs()[output] = std::move(last);
  }
}

std::size_t own_input_count(const CoreCall& call) { return call.inputs().size() - call.node().captured_count; }

std::size_t scan_axis(const Value& input, std::int64_t axis) {
  return static_cast<std::size_t>(Rule::axis(axis, std::ssize(input.tensor().shape()), "scan axis"));
}

void require_same(std::string_view what, std::optional<std::int64_t>& known, std::int64_t size) {
  if (known.value_or(size) != size) {
    invalid("{} must match, got {} and {}", what, *known, size);
  }
  known = size;
}

/// `operands` are the states and then the scanned inputs, each with `skipped` axes in front.
std::int64_t scan_length(const ScanLayout& layout, std::span<const Value> operands, std::int64_t skipped) {
  std::optional<std::int64_t> length;
  for (std::size_t index = 0; index < layout.inputs.size(); ++index) {
    const Value& input = operands[layout.state_count + index];
    require_same("scan lengths", length, input.tensor().shape()[scan_axis(input, layout.inputs[index].axis + skipped)]);
  }
  return length.value_or(0);
}

/// Walks the first `length` positions, and leaves the last states as the body's first inputs.
void scan(CoreCall& call, const ScanLayout& layout, std::span<const Value> operands, std::int64_t length, Body& body,
          std::vector<Collected>& collected) {
  std::vector<Tensor> scanned;
  for (std::size_t input = 0; input < operands.size(); ++input) {
    const Value& operand = operands[input];
    if (input < layout.state_count) {
      body.input(input) = operand;
    } else if (has_device_rows(operand.tensor(), scan_axis(operand, layout.inputs[scanned.size()].axis))) {
      scanned.push_back(operand.tensor());
    } else {
      scanned.push_back(on_host(operand, call.workspace()).tensor());
    }
  }
  Iterations iterations(call, body, collected);
  for (std::int64_t step = 0; step < length; ++step) {
    for (std::size_t input = layout.state_count; input < operands.size(); ++input) {
      const ScanLayout::Walk& walk = layout.inputs[input - layout.state_count];
      const std::int64_t position = walk.is_reversed ? length - 1 - step : step;
      const Tensor& whole = scanned[input - layout.state_count];
      const std::size_t axis = scan_axis(operands[input], walk.axis);
      body.input(input) = whole.is_on_host() ? pick(call, whole, axis, position)
                                             : pick_device_row(whole, axis, position, call.workspace());
    }
    iterations.run_one();
    body.carry(0, 0, layout.state_count);
  }
}

/// The length of each item of the batch.
Integers batch_lengths(const CoreCall& call, std::span<const Value> operands, std::int64_t longest) {
  std::optional<std::int64_t> batch;
  for (const Value& operand : operands) {
    require_same("batch sizes", batch, operand.tensor().shape()[scan_axis(operand, 0)]);
  }
  const Value* given = find_input(call, 0);
  if (given == nullptr) {
    return Integers(static_cast<std::size_t>(batch.value_or(0)), longest);
  }
  const std::span<const std::int64_t> lengths = given->tensor().values<const std::int64_t>();
  require_same("batch sizes", batch, std::ssize(lengths));
  for (const std::int64_t length : lengths) {
    if (length < 0 || length > longest) {
      invalid("each of sequence_lens must be from 0 to {}, got {}", longest, length);
    }
  }
  return {lengths.begin(), lengths.end()};
}

/// Arranges the parts of all items as [batch, longest, ...], with zeros past the end of each.
void finish_padded(CoreCall& call, Collected& output, const Integers& lengths, std::int64_t longest) {
  const std::vector<Tensor>& parts = output.parts();
  Integers shape = parts.empty() ? output.presumed_shape(0, 2) : parts.front().shape();
  if (parts.empty()) {
    shape.insert(shape.begin(), {std::ssize(lengths), longest});
    output.result() = output.zeros(std::move(shape));
    return;
  }
  const Tensor padding = output.zeros(std::move(shape));
  std::vector<Tensor> items;
  auto next = parts.begin();
  for (const std::int64_t length : lengths) {
    std::vector<Tensor> steps(next, next + length);
    next += length;
    steps.resize(static_cast<std::size_t>(longest), padding);
    items.push_back(stack(call, steps, 0));
  }
  output.result() = stack(call, items, 0);
}

void run_batched_scan(CoreCall& call, const ScanLayout& layout, std::span<const Value> operands) {
  const std::int64_t longest = scan_length(layout, operands, 1);
  const Integers lengths = batch_lengths(call, operands, longest);
  Body body(call);
  std::vector<Collected> collected = collect_from(call, layout.state_count);
  std::vector<std::vector<Tensor>> states(std::min(layout.state_count, call.outputs().size()));
  for (std::size_t item = 0; item < lengths.size(); ++item) {
    std::vector<Value> own;
    for (const Value& operand : operands) {
      own.emplace_back(pick(call, operand.tensor(), 0, static_cast<std::int64_t>(item)));
    }
    scan(call, layout, own, lengths[item], body, collected);
    for (std::size_t state = 0; state < states.size(); ++state) {
      states[state].push_back(body.input(state).tensor());
    }
  }
  for (std::size_t state = 0; state < states.size(); ++state) {
    call.outputs()[state] = lengths.empty() ? operands[state] : stack(call, states[state], 0);
  }
  for (Collected& output : collected) {
    finish_padded(call, output, lengths, longest);
  }
}

}  // namespace

void run_if(CoreCall& call) {
  // Inference has put then_branch first.
  Body body(call, single_number(call.inputs().front(), "cond") != 0 ? 0 : 1);
  for (std::size_t output = 0; output < call.outputs().size(); ++output) {
    if (!call.is_wanted_on_host(output)) {
      body.leave_in_place(output);
    }
  }
  body.run_once();
  for (std::size_t output = 0; output < call.outputs().size(); ++output) {
    call.outputs()[output] = std::move(body.output(output));
  }
}

void run_loop(CoreCall& call) {
  const Value* trip_count = find_input(call, 0);
  const Value* condition = find_input(call, 1);
  const std::int64_t limit =
      trip_count != nullptr ? single_number(*trip_count, "trip_count") : std::numeric_limits<std::int64_t>::max();
  bool goes_on = condition == nullptr || single_number(*condition, "cond") != 0;

  Body body(call);
  const auto control_shape = [&body](std::size_t input) {
    const std::optional<Shape>& shape = body.graph().type(body.graph().inputs[input]).shape;
    return Integers(shape ? shape->size() : 0, 1);
  };
  const Integers counter_shape = control_shape(0);
  body.input(1) = filled(call, control_shape(1), true);
  const std::size_t carried_count = std::max<std::size_t>(own_input_count(call), 2) - 2;
  for (std::size_t input = 2; input < 2 + carried_count; ++input) {
    body.input(input) = call.take_input(input);
  }

  std::vector<Collected> collected = collect_from(call, carried_count, 1);
  body.leave_in_place(1, carried_count);
  for (const Collected& output : collected) {
    output.stack_in_place(body);
  }
  Iterations iterations(call, body, collected);
  for (std::int64_t iteration = 0; goes_on && iteration < limit; ++iteration) {
    body.input(0) = filled(call, counter_shape, iteration);
    iterations.run_one();
    // ONNX's table ignores this where the node has no `cond`, but that is how ONNX Script writes `for` with `break`.
    goes_on = single_number(body.output(0), "the body's condition") != 0;
    body.carry(1, 2, carried_count);
  }
  deliver_carried(call, body, 2, carried_count);
  for (Collected& output : collected) {
    output.finish(0);
  }
}

void run_scan(CoreCall& call) {
  const ScanLayout layout(call.node());
  const std::span<const Value> operands = call.inputs().first(own_input_count(call)).subspan(layout.first_state());
  if (layout.is_batched) {
    return run_batched_scan(call, layout, operands);
  }
  Body body(call);
  std::vector<Collected> collected = collect_from(call, layout.state_count);
  body.leave_in_place(0, layout.state_count);
  for (std::size_t index = 0; index < collected.size(); ++index) {
    if (layout.outputs[index].axis == 0 && !layout.outputs[index].is_reversed) {
      collected[index].stack_in_place(body);
    }
  }
  scan(call, layout, operands, scan_length(layout, operands, 0), body, collected);
  deliver_carried(call, body, 0, layout.state_count);
  for (std::size_t index = 0; index < collected.size(); ++index) {
    if (layout.outputs[index].is_reversed) {
      std::ranges::reverse(collected[index].parts());
    }
    collected[index].finish(layout.outputs[index].axis);
  }
}

void run_sequence_map(CoreCall& call) {
  const std::span<const Value> operands = call.inputs().first(own_input_count(call));
  std::optional<std::int64_t> length;
  for (const Value& operand : operands) {
    if (operand.is_sequence()) {
      require_same("the lengths of the sequences", length, std::ssize(operand.sequence()));
    }
  }
  Body body(call);
  std::vector<Collected> collected = collect_from(call, 0);
  Iterations iterations(call, body, collected);
  for (std::size_t position = 0; std::cmp_less(position, length.value_or(0)); ++position) {
    for (std::size_t input = 0; input < operands.size(); ++input) {
      const Value& operand = operands[input];
      body.input(input) = operand.is_sequence() ? Value(operand.sequence()[position]) : operand;
    }
    iterations.run_one();
  }
  for (Collected& output : collected) {
    output.result() = std::move(output.parts());
  }
}

}  // namespace tenon::flow
