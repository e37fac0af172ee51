#include "core/execute/execution_context.hpp"

#include <algorithm>

#include "core/execute/feeds.hpp"
#include "core/graph/limit_checks.hpp"
#include "core/loader/supervisor.hpp"
#include "core/os/float_mode.hpp"

namespace tenon {
namespace {

/// A model that declares no rank for an input is held to the limit only here.
void check_ranks(const Model& model, std::span<const Value> inputs) {
  const Limits& limits = model.platform()->config.limits;
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    try {
      for (const Tensor& tensor : tensors_in(inputs[position])) {
        check_rank(tensor.shape().size(), limits);
      }
    } catch (const Error& fault) {
      throw located(fmt::format("input \"{}\"", model.inputs()[position].name), fault);
    }
  }
}

}  // namespace

void ExecutionContext::carry(const Carry& pairs) {
  if (pairs.empty()) {
    return;
  }
  carried = std::make_unique<CarriedState>(*model, pairs);
  for (const CarriedState::Pair& pair : carried->pairs()) {
    stays_on_device[pair.output] = true;
  }
}

Executor& ExecutionContext::executor_for(std::span<const Value> inputs, const std::vector<bool>& chosen) {
  return executor_for(*model, inputs, chosen);
}

Executor& ExecutionContext::executor_for(const Model& placed, std::span<const Value> inputs,
                                         const std::vector<bool>& chosen) {
  for (const bool makes_assumptions : {true, false}) {
    const auto serves = [&](const Executor& executor) {
      const Variant& variant = executor.compiled().variant;
      bool is_same = &executor.compiled().main->graph_context().policy == &placed.policy() &&
                     variant.makes_assumptions == makes_assumptions && variant.chosen == chosen;
      for (std::size_t position = 0; is_same && position < inputs.size(); ++position) {
        is_same = model->is_overridden(position, inputs) == variant.overridden.contains(position);
      }
      return is_same;
    };
    if (const auto known = std::ranges::find_if(executors, serves); known != executors.end()) {
      executors.splice(executors.begin(), executors, known);
    } else {
      Variant variant = model->variant_for(inputs, makes_assumptions);
      variant.chosen = chosen;
      executors.emplace_front(placed.compiled(variant), workspace, carried.get());
      if (executors.size() > most_variants + 1) {
        executors.pop_back();
      }
    }
    if (match_feeds(executors.front().compiled(), inputs, executors.front().bindings())) {
      break;
    }
  }
  return executors.front();
}

void ExecutionContext::require_whole() const {
  if (is_torn()) {
    failed("another thread was running this Context when the process was forked; make a new one");
  }
}

void ExecutionContext::run(std::span<const Value> inputs, std::span<Value> outputs, const std::vector<bool>& chosen) {
  require_whole();
  running_in = fork_generation();
  const std::unique_ptr<ExecutionContext, void (*)(ExecutionContext*)> end_of_run(
      this, [](ExecutionContext* ended) { ended->running_in = 0; });
  if (inputs.size() != model->inputs().size() || outputs.size() != model->outputs().size()) {
    invalid("the model has {} inputs and {} outputs, but was given {} and {}", model->inputs().size(),
            model->outputs().size(), inputs.size(), outputs.size());
  }
  if (model->failover().is_possible()) {
    run_with_failover(inputs, outputs, chosen);
  } else {
    run_on(*model, inputs, outputs, chosen);
  }
}

void ExecutionContext::run_with_failover(std::span<const Value> inputs, std::span<Value> outputs,
                                         const std::vector<bool>& chosen) {
  for (const Model* placed = &model->failover().serving();; placed = &placed->failover().serving()) {
    NodeStates before = model->failover().has_state() ? workspace.states() : NodeStates();
    take_full_device();
    try {
      run_on(*placed, inputs, outputs, chosen);
      return;
    } catch (const Error& fault) {
      if (!placed->failover().step_in(take_full_device(), fault)) {
        throw;
      }
    }
    if (model->failover().has_state()) {
      workspace.swap_states(before);
    }
    if (carried) {
      carried->move_to_host(workspace);
    }
    workspace.trim();
  }
}

void ExecutionContext::run_on(const Model& placed, std::span<const Value> inputs, std::span<Value> outputs,
                              const std::vector<bool>& chosen) {
  // A run that throws, or that an observer ends, has staged nothing, and so is rolled back.
  const auto end_call = [this](CarriedState* state) { state->end_call(workspace); };
  const std::unique_ptr<CarriedState, decltype(end_call)> transaction(carried.get(), end_call);
  if (carried) {
    inputs = carried->begin_call(inputs, outputs);
  }
  check_ranks(*model, inputs);
  Executor& executor = executor_for(placed, inputs, carried ? carried->outputs_to_compute(chosen) : chosen);
  const FloatModeScope float_mode_scope(model->platform()->config.flush_denormals);
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): a callback may replace the thread's watch.
  const std::shared_ptr<const Watch> watch = thread_watch();
  workspace.set_watch(watch.get());
  executor.run(inputs, outputs, stays_on_device);
}

}  // namespace tenon
