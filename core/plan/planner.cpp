#include "core/plan/planner.hpp"

#include <algorithm>

#include "core/plan/concrete_types.hpp"
#include "core/plan/plan_writer.hpp"

namespace tenon {
namespace {

class Planner {
 public:
  Planner(const Schedule& schedule, const Segment& segment, const PlanRequest& request,
          std::span<std::int64_t> bindings)
      : schedule_(schedule),
        segment_(segment),
        request_(request),
        graph_(schedule.graph()),
        bindings_(bindings),
        types_(schedule.graph_context(), bindings) {}

  Plan run() {
    writer_.reserve(segment_.end - segment_.begin);
    operations_.reserve(segment_.end - segment_.begin);
    for (std::size_t index = 0; index < segment_.incoming.size(); ++index) {
      const ValueId value = segment_.incoming[index];
      const Arrival& arrival = request_.arrivals[index];
      types_.add_arrival(value, arrival);
      PlannedTensor tensor{value,         graph_.type(value).dtype, arrival.shape,
                           arrival.place, arrival.layout,           arrival.layout_owner};
      tensor.capacity = arrival.capacity;
      writer_.add_incoming(std::move(tensor));
    }
    for (std::size_t position = segment_.begin; position < segment_.end; ++position) {
      enforce(schedule_.checks_before(position), bindings_);
      add(schedule_.operation(position), position, {});
      for (const ValueId output : schedule_.operation(position).node().outputs) {
        if (schedule_.is_sent_ahead(output) && writer_.has(output)) {
          writer_.fetch(output, nullptr, nullptr, nullptr, true);
        }
      }
    }
    if (&segment_ == &schedule_.segments().back()) {
      enforce(schedule_.checks_before(segment_.end), bindings_);
    }
    send_out();
    Plan plan = writer_.finish(schedule_.reuses_in_place());
    plan.settled = types_.settled();
    plan.operations = std::move(operations_);
    plan.to_host = request_.to_host;
    for (const std::uint32_t symbol : segment_.symbols) {
      plan.symbol_values.push_back(bindings_[symbol]);
    }
    if (schedule_.captures()) {
      plan.find_captures();
    }
    return plan;
  }

 private:
  bool is_state(ValueId value) const {
    return request_.is_state != nullptr && value != no_value && (*request_.is_state)[value];
  }

  /// State comes first, so that it keeps the memory that it was appended in if another value is a view of it.
  void send_out() {
    for (const bool wants_state : {true, false}) {
      for (std::size_t index = 0; index < segment_.outgoing.size(); ++index) {
        const ValueId value = segment_.outgoing[index];
        // A value with no shape is sized by its kernel, which sends it out itself.
        if (is_state(value) != wants_state || !types_.shape(value) ||
            (wants_state && writer_.send_out_with_capacity(entered(value)))) {
          continue;
        }
        // The main graph's results go to the caller, who must get memory of their own.
        const bool is_callers = schedule_.is_main() && schedule_.graph_context().is_result[value] && !wants_state;
        writer_.send_out(entered(value), request_.to_host[index], request_.allows_private_layouts,
                         !is_callers && !schedule_.has_mutation());
      }
    }
  }

  /// `context` is why a region's members run one by one.
  void add(Operation& operation, std::size_t position, const std::string& context) {
    const Node& node = operation.node();
    if (node.is_open) {
      types_.apply_rule(node);
    } else if (is_evaluated(node)) {
      return;  // Most are a reshape's target, which nothing reads. `entered` evaluates the others.
    }
    const bool has_work = types_.has_work(node);
    operations_.push_back({&operation, position, has_work});

    const Execution execution = node.fused ? Execution::kernel : node.definition->execution;
    if (std::ranges::all_of(node.outputs,
                            [&](ValueId output) { return output == no_value || graph_.type(output).constant; }) &&
        execution != Execution::kernel) {
      return;
    }
    if (execution == Execution::contents) {
      entered(node.output());
    } else if (!has_work) {
      add_empty_outputs(node);
    } else if (execution == Execution::view) {
      const bool needs_copy = schedule_.is_mutated(node.input(0)) || schedule_.is_mutated(node.output());
      writer_.add_view(entered(node.input(0)), node.output(), types_.shape(node.output()).value(), node, needs_copy);
    } else {
      add_kernel(operation, position, context);
    }
  }

  /// Constants, and the values that follow from sizes, enter the plan when they are first needed.
  ValueId entered(ValueId value) {
    if (writer_.has(value)) {
      return value;
    }
    if (const ConstantPtr& constant = graph_.type(value).constant) {
      writer_.add_constant(value, constant);
    } else {
      writer_.add_evaluated(value, types_.elements(value));
    }
    return value;
  }

  void add_empty_outputs(const Node& node) {
    for (const ValueId output : node.outputs) {
      if (output != no_value) {
        writer_.add_result({output, graph_.type(output).dtype, types_.shape(output).value()}, nullptr);
      }
    }
  }

  static bool is_host_input(const CreatedKernel& created, std::size_t position) {
    return position < 64 && ((created.kernel().table.host_inputs >> position) & 1U) != 0 &&
           !created.backend().is_on_host();
  }

  Offer offer_to(const CreatedKernel& created, const Node& node) const {
    const Backend& backend = created.backend();
    // A kernel that another plugin added to the backend knows nothing of its layouts.
    const bool is_own = created.kernel().plugin == backend.name;
    const std::span<const ValueId> inputs = kernel_inputs(node);
    Offer offer{std::vector<Offer::Input>(inputs.size())};
    for (std::size_t position = 0; position < inputs.size(); ++position) {
      const PlannedTensor* made = writer_.find_origin(inputs[position]);
      if (made == nullptr) {
        continue;
      }
      const Place place = is_host_input(created, position) ? nullptr : place_of(backend);
      offer.inputs[position] = {
          .layout = is_own && made->layout_owner == &backend ? made->layout : nullptr,
          .capacity = made->place == place ? made->capacity : Capacity(),
          .is_state = is_state(inputs[position]) && std::ranges::binary_search(segment_.incoming, inputs[position])};
    }
    for (std::size_t position = 0; position < std::min<std::size_t>(node.outputs.size(), 64); ++position) {
      offer.state_outputs |= is_state(node.outputs[position]) ? std::uint64_t{1} << position : 0;
    }
    return offer;
  }

  std::size_t input_tensor(const Node& node, std::size_t position, const PreparedKernel& prepared) {
    const ValueId input = node.inputs[position];
    const PreparedKernel::Input& request = prepared.inputs()[position];
    if (input == no_value) {
      return no_index;
    }
    if (request.is_skipped) {
      return writer_.add_description({input, graph_.type(input).dtype, types_.shape(input).value()});
    }
    if (request.accepts_capacity && prepared.offer().inputs[position].capacity) {
      return writer_.origin_index(input);
    }
    const Backend& backend = prepared.created().backend();
    const bool on_host = is_host_input(prepared.created(), position);
    return writer_.fetch(entered(input), on_host ? nullptr : place_of(backend), on_host ? nullptr : request.wanted,
                         &backend, (prepared.created().kernel().table.flags & TENON_KERNEL_UNALIGNED_CONSTANTS) != 0);
  }

  std::size_t output_tensor(ValueId output, const PreparedKernel::Output& request, const Backend& backend) {
    if (output == no_value) {
      return no_index;
    }
    PlannedTensor tensor{output, graph_.type(output).dtype, {}, place_of(backend)};
    std::optional<Integers> shape = types_.shape(output);
    if (!shape) {
      types_.describe_partial(tensor);
      return writer_.add_description(std::move(tensor));
    }
    tensor.shape = std::move(*shape);
    tensor.layout = request.layout;
    tensor.capacity = request.capacity;
    return writer_.add_result(std::move(tensor), &backend);
  }

  void add_kernel(Operation& operation, std::size_t place_in_schedule, const std::string& context) {
    const Node& node = operation.node();
    auto [prepared, reason] =
        operation.prepare(types_, bindings_, [&](const CreatedKernel& created) { return offer_to(created, node); });
    reason = context.empty() || reason.empty() ? context + reason : fmt::format("{}; {}", context, reason);
    if (!prepared) {
      operations_.back().is_split = true;
      for (Operation& part : operation.parts()) {
        add(part, place_in_schedule, reason);
      }
      return;
    }
    const Backend& backend = prepared->created().backend();
    std::vector<std::size_t> inputs;
    std::vector<std::size_t> outputs;
    inputs.reserve(prepared->inputs().size());
    outputs.reserve(node.outputs.size());
    for (std::size_t position = 0; position < prepared->inputs().size(); ++position) {
      inputs.push_back(input_tensor(node, position, *prepared));
    }
    for (std::size_t position = 0; position < node.outputs.size(); ++position) {
      outputs.push_back(output_tensor(node.outputs[position], prepared->outputs()[position], backend));
    }
    const std::size_t scratch =
        prepared->scratch_bytes() > 0 ? writer_.add_scratch(prepared->scratch_bytes(), place_of(backend)) : no_index;
    writer_.add_step(
        {.backend = &backend, .scratch = scratch, .kernel = prepared, .node = &node, .reason = std::move(reason)},
        inputs, outputs);
    for (std::size_t position = 0; position < outputs.size(); ++position) {
      const PreparedKernel::Output& output = prepared->outputs()[position];
      if (output.capacity && std::ranges::binary_search(segment_.released, node.inputs[output.past.value()])) {
        writer_.allow_append(outputs[position], inputs[output.past.value()]);
      }
    }
    for (std::size_t position = 0; position < inputs.size() && !node.fused; ++position) {
      if (inputs[position] != no_index && node.definition->signature.input(position)->is_mutated &&
          !prepared->inputs()[position].is_skipped) {
        writer_.mark_written(inputs[position]);
      }
    }
  }

  const Schedule& schedule_;
  const Segment& segment_;
  const PlanRequest& request_;
  const Graph& graph_;
  std::span<std::int64_t> bindings_;
  ConcreteTypes types_;
  PlanWriter writer_;
  std::vector<PlannedOperation> operations_;
};

}  // namespace

Plan plan_segment(const Schedule& schedule, const Segment& segment, const PlanRequest& request,
                  std::span<std::int64_t> bindings) {
  return Planner(schedule, segment, request, bindings).run();
}

void enforce(std::span<const Check* const> checks, Bindings bindings) {
  for (const Check* check : checks) {
    bool holds = false;
    try {
      holds = check->requirement.condition.holds(bindings);
    } catch (const Error& fault) {
      throw fault_at(*check->site, fault);
    }
    if (!holds) {
      throw broken(*check, bindings);
    }
  }
}

void bind_symbols(const GraphValue& value, std::span<const std::int64_t> actual_shape,
                  std::span<std::int64_t> bindings) {
  if (value.defining_axes.empty() || !value.type.shape) {
    return;
  }
  if (value.type.shape->size() != actual_shape.size()) {
    failed("value \"{}\" was inferred as {}, but has rank {}", value.name, value.type.to_string(), actual_shape.size());
  }
  for (const std::size_t axis : value.defining_axes) {
    bindings[(*value.type.shape)[axis].symbol()->id] = actual_shape[axis];
  }
}

}  // namespace tenon
