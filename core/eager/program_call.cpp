// Queues a run of a Program on arrays.
#include <algorithm>

#include "core/eager/call.hpp"
#include "core/eager/copies.hpp"
#include "core/eager/deferred/deferred.hpp"
#include "core/eager/device_choice.hpp"
#include "core/eager/locks.hpp"
#include "core/eager/routine.hpp"
#include "core/eager/session.hpp"
#include "core/eager/sparse/storage.hpp"
#include "core/execute/feeds.hpp"
#include "core/execute/handles.hpp"

namespace tenon {
namespace {

/// What a Program keeps for eager calls. It is immutable: a new one takes its place.
struct ProgramRoutines {
  /// For the devices that the config did not choose.
  std::vector<std::pair<Place, std::shared_ptr<const Model>>> models;
  std::vector<std::shared_ptr<const Routine>> routines;  ///< The newest last.
};

constexpr Callee the_program{"", "the Program"};
constexpr std::size_t most_routines = 16;

/// Finds what a Program keeps for eager calls, and adds to it.
class RoutineFinder {
 public:
  RoutineFinder(const Program& program, Place place)
      : program_(program),
        place_(place),
        slot_(RuntimeAccess::state(program).attachments.get<std::shared_ptr<ProgramRoutines>>()) {
    const std::scoped_lock lock(dispatch_mutex());
    known_ = *slot_;
  }

  std::shared_ptr<const Model> model() {
    const std::shared_ptr<const Model>& loaded = RuntimeAccess::model(program_);
    const Devices::Entry& device = loaded->platform()->devices.at(place_);
    if (device.is_configured) {
      return loaded;
    }
    for (const auto& [place, model] : known_ ? known_->models : decltype(known_->models)()) {
      if (place == place_) {
        return model;
      }
    }
    std::shared_ptr<const Model> placed = loaded->placed_by(device.for_programs);
    edit([&](ProgramRoutines& kept) { kept.models.emplace_back(place_, placed); });
    return placed;
  }

  std::shared_ptr<const Routine> routine(const std::shared_ptr<const Compiled>& compiled) {
    for (const auto& kept : known_ ? std::span(known_->routines) : std::span<std::shared_ptr<const Routine>>()) {
      if (&kept->compiled() == compiled.get() && kept->place() == place_) {
        return kept;
      }
    }
    auto made =
        std::make_shared<const Routine>(RuntimeAccess::model(program_)->platform(), compiled, place_, "a Program");
    edit([&](ProgramRoutines& kept) {
      if (kept.routines.size() == most_routines) {
        kept.routines.erase(kept.routines.begin());
      }
      kept.routines.push_back(made);
    });
    return made;
  }

 private:
  /// If two threads do this at once, what the first adds is merely made again later.
  void edit(const std::function<void(ProgramRoutines&)>& change) {
    known_ = std::make_shared<ProgramRoutines>(known_ ? *known_ : ProgramRoutines());
    change(*known_);
    std::shared_ptr<ProgramRoutines> replaced = known_;
    const std::scoped_lock lock(dispatch_mutex());
    slot_->swap(replaced);
  }

  const Program& program_;
  Place place_;
  std::shared_ptr<std::shared_ptr<ProgramRoutines>> slot_;
  std::shared_ptr<ProgramRoutines> known_;
};

/// What the model's inputs are matched against: for a tensor, a type and a shape with no memory.
std::vector<Value> outlines_of(std::span<const Array> inputs) {
  std::vector<Value> outlines(inputs.size());
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    if (const Array& input = inputs[position]) {
      const bool is_tensor = ArrayAccess::state(input).cell->type->is_tensor();
      outlines[position] = is_tensor ? TensorAccess::over(input.dtype(), input.shape(), nullptr) : input.value();
    }
  }
  return outlines;
}

/// Chooses the variant of the model that serves these inputs, and checks what can be checked before it runs.
Run settle_run(const Program& program, std::span<const Value> outlines, Place place) {
  RoutineFinder finder(program, place);
  const std::shared_ptr<const Model> model = finder.model();
  Run run;
  std::shared_ptr<const Compiled> compiled;
  for (const bool makes_assumptions : {true, false}) {
    compiled = model->compiled(model->variant_for(outlines, makes_assumptions));
    run.bindings.assign(compiled->symbols.count, -1);
    if (match_feeds(*compiled, outlines, run.bindings)) {
      break;
    }
  }
  enforce(compiled->main->checks_before(0), run.bindings);
  run.routine = finder.routine(compiled);
  return run;
}

void queue_run(const std::shared_ptr<Session>& session, Run run, std::span<const ArrayTypePtr> types,
               std::span<Output> outputs) {
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    const bool is_skipped = outputs[position].mode == Write::skip;
    run.outputs.push_back(cell_for(is_skipped ? Output() : outputs[position], types[position], run.routine->place()));
  }
  std::vector<CellPtr> cells = run.outputs;
  run.draw = thread_modes().draw ? *thread_modes().draw : next_draw(*session, run.routine->place());
  submit(*session, std::move(run), false);
  fill_in(outputs, cells, session);
}

void run_program(const std::shared_ptr<Session>& session, const Program& program, std::span<const Array> given,
                 std::span<Output> outputs, Place place, const std::shared_ptr<KeptState>& state) {
  std::vector<Array> inputs;
  for (const Array& input : given) {
    const bool is_sparse = input && materialised(input).storage != StorageKind::dense;
    if (is_sparse) {
      warn_once(*session, "a Program computes on dense tensors, so its sparse inputs are made dense");
    }
    inputs.push_back(is_sparse ? densify(input) : input);
  }
  for (const Output& output : outputs) {
    if (is_given(output)) {
      materialised(output.array);
    }
  }
  const std::vector<Value> outlines = outlines_of(inputs);
  Run run;
  session->shielded([&] { run = settle_run(program, outlines, place); });
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    const CellPtr& cell =
        run.inputs.emplace_back(inputs[position] ? ArrayAccess::state(inputs[position]).cell : nullptr);
    if (cell && run.routine->access_to(position) == Access::update) {
      if (!inputs[position].is(given[position])) {
        unsupported("the Program writes to input {}, which must then be dense", position);
      }
      require_writable(inputs[position]);
      cell->is_written = true;
    }
  }
  if (state) {
    run.state = state;
    state->bind_to(RuntimeAccess::model(program).get(), the_program.name);
  }
  std::vector<ArrayTypePtr> types;
  for (const ValueId output : run.routine->graph().outputs) {
    types.push_back(ArrayType::of(run.routine->graph().type(output), run.bindings));
    require_placeable(*types.back(), place);
  }
  if (check_given(the_program, outputs, types)) {
    write_indirectly(the_program, outputs, types,
                     [&](std::span<Output> direct) { queue_run(session, std::move(run), types, direct); });
  } else {
    queue_run(session, std::move(run), types, outputs);
  }
}

}  // namespace

void call_into(std::span<Output> outputs, const Program& program, Inputs given, const CallOptions& options) {
  throw_if_cancelled();
  if (given.size() > program.inputs().size() || outputs.size() != program.outputs().size()) {
    invalid("the Program has {} inputs and {} outputs, but was given {} and {}", program.inputs().size(),
            program.outputs().size(), given.size(), outputs.size());
  }
  std::vector<Array> inputs(given.begin(), given.end());
  inputs.resize(program.inputs().size());
  const std::shared_ptr<Session> session = Session::of(RuntimeAccess::model(program)->platform());
  const Place place =
      choose_place(the_program, nullptr, {inputs, outputs, options.device ? &*options.device : nullptr}, *session);
  check_modes(the_program, inputs, outputs);
  const Modes modes = thread_modes();
  for (const Output& output : outputs) {
    if (is_given(output)) {
      admit_write(inputs, output.array);
    }
  }
  if (modes.is_deferring) {
    if (options.state) {
      unsupported("a call of a Program with an OperatorState cannot be deferred or traced");
    }
    defer_run(program, inputs, outputs, ArrayAccess::device(session, place));
  } else {
    run_program(session, program, inputs, outputs, place, options.state ? ArrayAccess::kept(*options.state) : nullptr);
  }
  if (modes.recorder != nullptr) {
    modes.recorder->record_run(program, inputs, outputs);
  }
}

std::vector<Array> call(const Program& program, Inputs inputs, const CallOptions& options) {
  std::vector<Output> outputs(program.outputs().size());
  call_into(outputs, program, inputs, options);
  std::vector<Array> arrays;
  std::ranges::transform(outputs, std::back_inserter(arrays), &Output::array);
  return arrays;
}

}  // namespace tenon
