#include "core/eager/routine.hpp"

#include <algorithm>

#include "core/eager/copies.hpp"
#include "core/eager/session.hpp"
#include "core/execute/step_events.hpp"
#include "core/execute/transfers.hpp"
#include "core/os/float_mode.hpp"

namespace tenon {
namespace {

/// Whether the node may fail for reasons that its graph does not show.
bool is_opaque_node(const Node& node) {
  return !node.subgraphs.empty() || (node.definition != nullptr && !node.definition->plugin.empty()) ||
         std::ranges::any_of(node.body, is_opaque_node);
}

bool is_standard_float_math(const Schedule& schedule) {
  const auto may_be_index = [](const GraphValue& value) {
    return is_integer(value.type.dtype) && !value.type.constant && !value.type.contents;
  };
  for (std::size_t position = 0; position < schedule.operation_count(); ++position) {
    if (is_opaque_node(schedule.operation(position).node())) {
      return false;
    }
  }
  return std::ranges::none_of(schedule.graph().values, may_be_index);
}

/// Lends a workspace an OperatorState's memory, or none, for one run.
class StateScope {
 public:
  StateScope(Workspace& workspace, KeptState* kept) : workspace_(workspace), nodes_(kept ? kept->nodes : fresh_) {
    workspace_.swap_states(nodes_);
  }
  StateScope(const StateScope&) = delete;
  StateScope& operator=(const StateScope&) = delete;
  ~StateScope() { workspace_.swap_states(nodes_); }

 private:
  Workspace& workspace_;
  NodeStates fresh_;
  NodeStates& nodes_;
};

class RunTask final : public EagerTask {
 public:
  RunTask(Session& session, Run run) : session_(session), run_(std::move(run)), routine_(*run_.routine) {
    for (std::size_t position = 0; position < run_.inputs.size(); ++position) {
      const std::optional<Access> access = routine_.access_to(position);
      CellPtr& input = run_.inputs[position];
      input = access ? std::move(input) : nullptr;
      use(input, access.value_or(Access::read));
      if (access == Access::update) {
        written_.push_back(input);
      }
    }
    for (const CellPtr& output : run_.outputs) {
      use(output, Access::write);
      written_.push_back(output);
    }
    if (run_.state) {
      uses.add(run_.state->variable, Access::update);
    }
  }

 private:
  void perform() override {
    const FloatModeScope float_mode_scope(session_.platform()->config.flush_denormals);
    const LaneTask task{.label = routine_.label(),
                        .reads = run_.inputs,
                        .writes = written_,
                        .keeps = run_.routine,
                        .watch = watch(),
                        .waits = is_synchronous(),
                        .may_reject_data = routine_.may_reject_data()};
    session_.lane(routine_.place()).run(task, [&](Workspace& workspace) {
      const StateScope state(workspace, run_.state.get());
      workspace.set_epoch(run_.draw);
      const std::vector<std::pair<Cell*, Tensor>> backups = back_up_mutated(workspace);
      try {
        if (is_observed(workspace) && !routine_.backend().empty()) {
          compute_as_one_step(workspace);
        } else {
          compute(workspace);
        }
      } catch (...) {
        for (const auto& [cell, elements] : backups) {
          cell->store(elements, workspace);
        }
        throw;
      }
    });
  }

  /// The elements of the inputs that kernels write to. Holding a cell's storage is enough, since `Cell::own` then gives
  /// the kernel a copy; only memory that the user can reach is written to where it lies.
  std::vector<std::pair<Cell*, Tensor>> back_up_mutated(Workspace& workspace) const {
    std::vector<std::pair<Cell*, Tensor>> backups;
    for (std::size_t position = 0; position < run_.inputs.size(); ++position) {
      if (Cell* cell = run_.inputs[position].get(); cell != nullptr && routine_.access_to(position) == Access::update) {
        const Tensor elements = cell->value().tensor();
        if (cell->is_shared && cell->type->dtype == DType::boolean) {
          cell->store(elements, workspace);  // Or the kernel would write to a canonical copy.
        }
        backups.emplace_back(cell, cell->is_shared ? duplicated(elements, workspace) : elements);
      }
    }
    return backups;
  }

  void compute(Workspace& workspace) {
    const std::shared_ptr<const Routine> packed = run_.packed ? run_.packed->routine(run_.inputs, workspace) : nullptr;
    const Routine& routine = packed ? *packed : routine_;
    std::vector<Cell*> targets;
    std::vector<std::size_t> donors;
    for (const CellPtr& output : run_.outputs) {
      if (output) {
        const auto same = std::ranges::find(run_.inputs, output);
        targets.push_back(output.get());
        const bool is_in_place = run_.may_overwrite && same != run_.inputs.end() && may_overwrite(*output) &&
                                 routine.access_to(same - run_.inputs.begin());
        donors.push_back(is_in_place ? same - run_.inputs.begin() : no_index);
      }
    }
    std::vector<Value> results(targets.size());
    routine.run(workspace, run_.bindings, input_values(routine, workspace), results, donors);
    // One that is stored may be another's input, so none is until all are ready.
    for (std::size_t position = 0; position < targets.size(); ++position) {
      const Value& result = results[position];
      if (!result.is_tensor() || donors[position] == no_index ||
          TensorAccess::storage(result.tensor()) != targets[position]->storage) {
        results[position] = kept_apart(result, workspace);
      }
    }
    if (std::ranges::any_of(targets, [&](const Cell* target) { return must_confirm_for(*target); })) {
      workspace.stream(*routine_.place()).wait();
    }
    for (std::size_t position = 0; position < targets.size(); ++position) {
      targets[position]->store(results[position], workspace);
    }
  }

  /// Memory that the app can reach cannot be rolled back, so a device writes to it only what is known to be good.
  bool must_confirm_for(const Cell& cell) const {
    return cell.is_shared && cell.place != nullptr && routine_.may_reject_data();
  }

  /// Two of the user's arrays may overlap in ways that a plan cannot see.
  bool may_overwrite(const Cell& cell) const {
    const auto may_overlap = [&](const CellPtr& input) { return input && input.get() != &cell && input->is_shared; };
    return cell.is_shared ? !must_confirm_for(cell) && std::ranges::none_of(run_.inputs, may_overlap)
                          : cell.is_writable();
  }

  std::vector<Value> input_values(const Routine& routine, Workspace& workspace) {
    for (std::size_t position = 0; position < run_.inputs.size(); ++position) {
      if (run_.inputs[position] && routine_.access_to(position) == Access::update) {
        run_.inputs[position]->own(workspace);
      }
    }
    const bool takes_layouts = routine.compiled().main->segments().size() == 1;
    std::vector<Value> values;
    values.reserve(run_.inputs.size());
    for (const CellPtr& input : run_.inputs) {
      Value& value = values.emplace_back(input && routine.access_to(values.size()) ? input->value() : Value());
      if (!takes_layouts && value.is_tensor()) {
        value = densified(value.tensor(), workspace);
      }
    }
    return values;
  }

  /// The result in the routine's place, in memory that neither the user nor the workspace will change.
  Value kept_apart(const Value& result, Workspace& workspace) {
    const auto apart = [&](const Tensor& tensor) {
      const auto is_users = [&](const CellPtr& input) {
        return input && input->is_shared && input->storage == TensorAccess::storage(tensor);
      };
      const bool needs_copy = tensor.dtype() == DType::string || std::ranges::any_of(run_.inputs, is_users);
      return needs_copy ? duplicated(tensor, workspace) : tensor;
    };
    if (result.is_sequence()) {
      std::vector<Tensor> elements;
      std::ranges::transform(result.sequence(), std::back_inserter(elements), apart);
      return elements;
    }
    if (!result.is_tensor()) {
      return result;
    }
    const Place from = TensorAccess::storage(result.tensor())->place;
    if (from == routine_.place()) {
      return apart(result.tensor());
    }
    const Value on_host = from != nullptr ? dense_host_copy(result, workspace) : result;
    return routine_.place() != nullptr ? uploaded(on_host.tensor(), session_.device(*routine_.place()), workspace)
                                       : on_host;
  }

  void compute_as_one_step(Workspace& workspace) {
    const Watch& watching = *workspace.watch();
    const Graph& graph = routine_.graph();
    const auto wait = [&] {
      if (routine_.place() != nullptr) {
        workspace.stream(*routine_.place()).wait();
      }
      return Clock::now();
    };
    const bool wants_values = watching.values() != ObservedValues::none;
    StepEvent event;
    event.op = routine_.label();
    event.backend = routine_.backend();
    for (std::size_t position = 0; wants_values && position < run_.inputs.size(); ++position) {
      const CellPtr& input = run_.inputs[position];
      const ConstantPtr& constant = graph.type(graph.inputs[position]).constant;
      const Value value = constant ? TensorAccess::of(constant) : (input ? input->value() : Value());
      event.inputs.push_back(dense_host_copy(value, workspace));
    }
    const auto count_bytes = [&](const StepEvent& part) { event.bytes += part.is_transfer ? 0 : part.bytes; };
    Watch inner;
    inner.observers = {std::make_shared<Observer>(Observer::Options{.on_step = count_bytes})};
    workspace.set_watch(&inner);
    event.start = wait();
    compute(workspace);
    event.end = wait();
    for (const CellPtr& output : std::span(run_.outputs).first(wants_values ? run_.outputs.size() : 0)) {
      event.outputs.push_back(output ? dense_host_copy(output->value(), workspace) : Value());
    }
    watching.show(event);
  }

  Session& session_;
  Run run_;
  const Routine& routine_;
  std::vector<CellPtr> written_;
};

}  // namespace

void KeptState::bind_to(const void* user, std::string_view label) {
  const void* earlier = nullptr;
  if (!owner.compare_exchange_strong(earlier, user) && earlier != user) {
    invalid("the OperatorState given to {} has served another operator, Program or runtime", label);
  }
}

Routine::Routine(std::shared_ptr<const Platform> platform, std::shared_ptr<const Compiled> compiled, Place place,
                 std::string label, std::string backend)
    : platform_(std::move(platform)),
      compiled_(std::move(compiled)),
      place_(place),
      label_(std::move(label)),
      backend_(std::move(backend)),
      may_reject_data_(!is_standard_float_math(*compiled_->main)) {}

std::optional<Access> Routine::access_to(std::size_t input) const {
  const ValueId value = graph().inputs[input];
  if (graph().type(value).constant) {
    return std::nullopt;
  }
  return compiled_->main->is_mutated(value) ? Access::update : Access::read;
}

void Routine::run(Workspace& workspace, Bindings bindings, std::span<const Value> inputs, std::span<Value> outputs,
                  std::span<const std::size_t> donors) const {
  std::list<Executor> taken;
  std::unique_lock lock(idle_mutex_);
  if (idle_.empty()) {
    idle_.emplace_back(compiled_, workspace);
  }
  taken.splice(taken.begin(), idle_, idle_.begin());
  lock.unlock();
  std::ranges::copy(bindings, taken.front().bindings().begin());
  taken.front().run_raw(workspace, inputs, outputs, {.results_to_host = place_ == nullptr, .donated_inputs = donors});
  lock.lock();
  idle_.splice(idle_.begin(), taken);
}

void submit(Session& session, Run run, bool is_light) {
  const Place place = run.routine->place();
  session.submit(std::make_unique<RunTask>(session, std::move(run)), place, is_light);
}

void perform_here(Session& session, Run run) { RunTask(session, std::move(run)).run(); }

}  // namespace tenon
