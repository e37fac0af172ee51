#include "core/plan/planner.hpp"

#include <algorithm>

#include "core/infer/dynamic_inferer.hpp"
#include "core/plan/plan_writer.hpp"
#include "tenon/abi/async.h"

namespace tenon {
namespace {

/// Recording and replaying fewer steps saves nothing.
constexpr std::size_t fewest_captured_steps = 2;

Integers evaluated(std::span<const Dim> sizes, Bindings bindings) {
  Integers numbers;
  numbers.reserve(sizes.size());
  for (const Dim& size : sizes) {
    numbers.push_back(size.evaluate(bindings));
  }
  return numbers;
}

std::vector<Dim> as_dims(const Integers& numbers) { return {numbers.begin(), numbers.end()}; }

/// The types of a segment's values for one set of sizes. Most come from evaluating the inferred expressions.
class ConcreteTypes final : public TypeSource {
 public:
  ConcreteTypes(const GraphContext& graph_context, Bindings bindings)
      : TypeSource(graph_context.graph, graph_context.is_result), graph_(graph_context.graph), bindings_(bindings) {}

  /// For a value that arrives, or that a rule has just given.
  void set(ValueId value, ValueType type) { known_.insert_or_assign(value, std::move(type)); }
  /// Those of the open node that is being planned.
  void set_facts(std::vector<Fact> facts) { open_facts_ = std::move(facts); }

  /// Nothing if it is the kernel's to give.
  std::optional<Integers> shape(ValueId value) const {
    const auto known = known_.find(value);
    if (known == known_.end()) {
      return evaluated(graph_.type(value).shape.value(), bindings_);
    }
    return known->second.shape ? constants_of(*known->second.shape) : std::nullopt;
  }

  /// Kernels see as constants only what is the same on every call.
  ValueType type(ValueId value) const override {
    const ValueType& inferred = graph_.type(value);
    if (inferred.constant) {
      return inferred;
    }
    const auto known = known_.find(value);
    return ValueType::tensor(inferred.dtype,
                             known != known_.end() ? known->second.shape : as_dims(shape(value).value()));
  }

  /// Rules see the elements too, wherever they are known.
  ValueType type_with_elements(ValueId value) const {
    const ValueType& inferred = graph_.type(value);
    const auto known = known_.find(value);
    ValueType concrete = known != known_.end() && !inferred.constant ? known->second : type(value);
    if (inferred.contents && !concrete.contents) {
      concrete.contents = as_dims(evaluated(*inferred.contents, bindings_));
    }
    return concrete;
  }

  std::vector<Fact> facts(const Node& node) const override {
    if (node.is_open) {
      return open_facts_;
    }
    std::vector<Fact> concrete = node.facts;
    for (Fact& fact : concrete) {
      for (Dim& value : fact.values) {
        value = value.evaluate(bindings_);
      }
    }
    return concrete;
  }

 private:
  const Graph& graph_;
  Bindings bindings_;
  std::unordered_map<ValueId, ValueType> known_;
  std::vector<Fact> open_facts_;
};

bool is_capturable(const Plan& plan, const Step& step) {
  if (step.backend == nullptr || step.backend->capture.begin == nullptr || step.kind == Step::Kind::wait) {
    return false;
  }
  if (step.kernel) {
    const Definition* definition = step.node->definition;
    const bool differs_per_run = definition != nullptr && (!definition->is_pure() || definition->is_data_dependent);
    const std::uint64_t flags = step.kernel->created().kernel().table.flags;
    if (differs_per_run || (flags & (std::uint64_t{TENON_KERNEL_NO_CAPTURE} | TENON_KERNEL_ASYNC)) != 0) {
      return false;
    }
  }
  const auto operands = std::span(plan.operands).subspan(step.first_operand, step.input_count + step.output_count);
  return step.kind != Step::Kind::copy && std::ranges::all_of(operands, [&](std::size_t operand) {
           const PlannedTensor* tensor = operand != no_index ? &plan.tensors[operand] : nullptr;
           return tensor == nullptr || tensor->block == no_index || tensor->place == step.backend ||
                  plan.blocks[tensor->block].kind == MemoryBlock::Kind::constant;
         });
}

std::vector<Capture> find_captures(const Plan& plan) {
  std::vector<Capture> captures;
  for (std::size_t first = 0; first < plan.steps.size();) {
    std::size_t end = first;
    std::size_t working = 0;
    for (; end < plan.steps.size(); ++end) {
      const Step& step = plan.steps[end];
      if (step.backend == plan.steps[first].backend && is_capturable(plan, step)) {
        ++working;
      } else if (step.kind != Step::Kind::view || end == first) {
        break;
      }
    }
    if (working >= fewest_captured_steps) {
      captures.push_back({first, end});
    }
    first = std::max(end, first + 1);
  }
  return captures;
}

class Planner {
 public:
  Planner(const Schedule& schedule, std::span<std::int64_t> bindings)
      : schedule_(schedule),
        graph_(schedule.graph()),
        bindings_(bindings),
        types_(schedule.graph_context(), bindings) {}

  Plan run(const Segment& segment, const PlanRequest& request) {
    writer_.reserve(segment.end - segment.begin);
    for (std::size_t index = 0; index < segment.incoming.size(); ++index) {
      const ValueId value = segment.incoming[index];
      const Arrival& arrival = request.arrivals[index];
      const DType dtype = graph_.type(value).dtype;
      types_.set(value,
                 arrival.elements ? ValueType::of(arrival.elements) : ValueType::tensor(dtype, as_dims(arrival.shape)));
      writer_.add_incoming({value, dtype, arrival.shape, arrival.place, arrival.layout, arrival.layout_owner});
    }
    for (std::size_t position = segment.begin; position < segment.end; ++position) {
      enforce(schedule_.checks_before(position), bindings_);
      add(schedule_.operation(position), {});
    }
    if (&segment == &schedule_.segments().back()) {
      enforce(schedule_.checks_before(segment.end), bindings_);
    }
    for (std::size_t index = 0; index < segment.outgoing.size(); ++index) {
      const ValueId value = segment.outgoing[index];
      if (types_.shape(value)) {  // Else its kernel sizes it, and sends it out itself.
        // The main graph's results go to the caller, who must get memory of their own.
        const bool is_callers = schedule_.is_main() && schedule_.graph_context().is_result[value];
        writer_.send_out(entered(value), request.to_host[index], request.allows_private_layouts,
                         !is_callers && !schedule_.has_mutation());
      }
    }
    Plan plan = writer_.finish(schedule_.reuses_in_place());
    plan.settled = std::move(settled_);
    plan.captures = schedule_.captures() ? find_captures(plan) : std::vector<Capture>();
    return plan;
  }

 private:
  /// `context` is why a region's members run one by one.
  void add(Operation& operation, const std::string& context) {
    const Node& node = operation.node();
    if (node.is_open) {
      apply_rule(node);
    } else if (!node.fused && node.definition->execution == Execution::contents) {
      return;  // Most are a reshape's target, which nothing reads. `entered` evaluates the others.
    }
    std::vector<std::optional<Integers>> shapes;
    shapes.reserve(node.outputs.size());
    bool has_work = !node.fused && node.definition->has_effects();
    try {
      for (const ValueId output : node.outputs) {
        const auto& shape = shapes.emplace_back(output != no_value ? types_.shape(output) : std::nullopt);
        has_work = (output != no_value && (!shape || checked_count(*shape) > 0)) || has_work;
      }
    } catch (const Error& fault) {
      throw kernel_fault(graph_, node, types_, fault);
    }

    const Execution execution = node.fused ? Execution::kernel : node.definition->execution;
    if (std::ranges::all_of(node.outputs,
                            [&](ValueId output) { return output == no_value || graph_.type(output).constant; }) &&
        execution != Execution::kernel) {
      return;
    }
    if (execution == Execution::contents) {
      add_contents(node, shapes.front().value());
    } else if (!has_work) {
      add_empty_outputs(node, shapes);
    } else if (execution == Execution::view) {
      const bool needs_copy = schedule_.is_mutated(node.input(0)) || schedule_.is_mutated(node.output());
      writer_.add_view(entered(node.input(0)), node.output(), shapes.front().value(), node, needs_copy);
    } else {
      add_kernel(operation, shapes, context);
    }
  }

  void apply_rule(const Node& node) {
    std::vector<ValueType> types;
    std::vector<const ValueType*> inputs;
    types.reserve(node.inputs.size());
    inputs.reserve(node.inputs.size());
    for (const ValueId input : node.inputs) {
      inputs.push_back(input == no_value ? nullptr : &types.emplace_back(types_.type_with_elements(input)));
    }
    // A plan has any rank that the actual values give. The executor holds it to the runtime's limit.
    RuleResult result = infer_concrete(graph_, node, inputs, {.rank = SIZE_MAX});
    for (std::size_t position = 0; position < node.outputs.size(); ++position) {
      const ValueId output = node.outputs[position];
      if (output == no_value) {
        continue;
      }
      types_.set(output, std::move(result.outputs[position]));
      if (const std::optional<Integers> shape = types_.shape(output)) {
        bind_symbols(graph_.values[output], *shape, bindings_);
        for (const std::size_t axis : graph_.values[output].defining_axes) {
          settled_.emplace_back(graph_.type(output).shape.value()[axis].symbol()->id, (*shape)[axis]);
        }
      }
    }
    types_.set_facts(std::move(result.facts));
  }

  /// Constants, and the values that follow from sizes, enter the plan when they are first needed.
  ValueId entered(ValueId value) {
    if (writer_.has(value)) {
      return value;
    }
    if (const ConstantPtr& constant = graph_.type(value).constant) {
      writer_.add_constant(value, constant, true);
      return value;
    }
    const ValueType type = types_.type_with_elements(value);
    const Integers elements = constants_of(type.contents.value_or(std::vector<Dim>())).value();
    writer_.add_constant(value, Constant::from_integers(type.dtype, types_.shape(value).value(), elements), false);
    return value;
  }

  void add_contents(const Node& node, const Integers& shape) {
    if (checked_count(shape) > most_carried_elements) {
      const Error reason(Status::unsupported,
                         fmt::format("the result has more than {} elements", most_carried_elements));
      throw kernel_fault(graph_, node, types_, reason);
    }
    entered(node.output());
  }

  void add_empty_outputs(const Node& node, const std::vector<std::optional<Integers>>& shapes) {
    for (std::size_t position = 0; position < node.outputs.size(); ++position) {
      if (const ValueId output = node.outputs[position]; output != no_value) {
        writer_.add_result({output, graph_.type(output).dtype, shapes[position].value()}, nullptr);
      }
    }
  }

  std::vector<const tenon_layout*> arriving_layouts(const Node& node, const CreatedKernel& created) const {
    // A kernel that another plugin added to the backend knows nothing of its layouts.
    const bool is_own = created.kernel().plugin == created.backend().name;
    std::vector<const tenon_layout*> layouts;
    layouts.reserve(node.inputs.size());
    for (const ValueId input : kernel_inputs(node)) {
      layouts.push_back(is_own ? writer_.layout_for(input, created.backend()) : nullptr);
    }
    return layouts;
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
    const Backend& backend = prepared.created().backend();
    const tenon_kernel& table = prepared.created().kernel().table;
    const bool on_host = position < 64 && ((table.host_inputs >> position) & 1U) != 0 && !backend.is_on_host();
    return writer_.fetch(entered(input), on_host ? nullptr : place_of(backend), on_host ? nullptr : request.wanted,
                         &backend, (table.flags & TENON_KERNEL_UNALIGNED_CONSTANTS) != 0);
  }

  std::size_t output_tensor(ValueId output, const std::optional<Integers>& shape, const tenon_layout* layout,
                            const Backend& backend) {
    if (output == no_value) {
      return no_index;
    }
    PlannedTensor tensor{output, graph_.type(output).dtype, shape.value_or(Integers()), place_of(backend), layout};
    if (shape) {
      return writer_.add_result(std::move(tensor), &backend);
    }
    tensor.layout = nullptr;
    tensor.partial_type = std::make_shared<ValueType>(types_.type(output));
    for (const Dim& size : tensor.partial_type->shape.value_or(Shape())) {
      tensor.shape.push_back(size.is_constant() ? size.constant() : TENON_UNKNOWN);
    }
    return writer_.add_description(std::move(tensor));
  }

  void add_kernel(Operation& operation, const std::vector<std::optional<Integers>>& shapes,
                  const std::string& context) {
    const Node& node = operation.node();
    auto [prepared, reason] = operation.prepare(
        types_, bindings_, [&](const CreatedKernel& created) { return arriving_layouts(node, created); });
    reason = context.empty() || reason.empty() ? context + reason : fmt::format("{}; {}", context, reason);
    if (!prepared) {
      for (Operation& part : operation.parts()) {
        add(part, reason);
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
      outputs.push_back(
          output_tensor(node.outputs[position], shapes[position], prepared->output_layout(position), backend));
    }
    const std::size_t scratch =
        prepared->scratch_bytes() > 0 ? writer_.add_scratch(prepared->scratch_bytes(), place_of(backend)) : no_index;
    writer_.add_step(
        {.backend = &backend, .scratch = scratch, .kernel = prepared, .node = &node, .reason = std::move(reason)},
        inputs, outputs);
    for (std::size_t position = 0; position < inputs.size() && !node.fused; ++position) {
      if (inputs[position] != no_index && node.definition->signature.input(position)->is_mutated &&
          !prepared->inputs()[position].is_skipped) {
        writer_.mark_written(inputs[position]);
      }
    }
  }

  const Schedule& schedule_;
  const Graph& graph_;
  std::span<std::int64_t> bindings_;
  ConcreteTypes types_;
  PlanWriter writer_;
  std::vector<std::pair<std::uint32_t, std::int64_t>> settled_;
};

}  // namespace

Plan plan_segment(const Schedule& schedule, const Segment& segment, const PlanRequest& request,
                  std::span<std::int64_t> bindings) {
  return Planner(schedule, bindings).run(segment, request);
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
