// The last layer of a call: chooses the cheapest way to give dense arrays their elements.
#include <algorithm>
#include <array>

#include "core/eager/copies.hpp"
#include "core/eager/dispatch.hpp"
#include "core/eager/outputs.hpp"
#include "core/eager/session.hpp"
#include "core/loader/float_mode.hpp"

namespace tenon {
namespace {

const CellPtr& cell_of(const Array& array) { return ArrayAccess::shared_state(array)->cell; }

Run run_for(const Call& call, const Dispatch& dispatch, std::span<const CellPtr> outputs) {
  Run run{.routine = dispatch.routine, .outputs = {outputs.begin(), outputs.end()}, .state = call.state};
  run.inputs.reserve(call.inputs.size());
  for (const Array& input : call.inputs) {
    const CellPtr& cell = run.inputs.emplace_back(input ? cell_of(input) : nullptr);
    if (cell && dispatch.routine->access_to(run.inputs.size() - 1) == Access::update) {
      cell->is_written = true;
    }
  }
  if (dispatch.is_random) {
    run.draw = call.draw ? *call.draw : call.session->next_draw();
  }
  return run;
}

/// Returns false, having done nothing, if the call would have to wait.
bool try_direct(const Call& call, const Dispatch& dispatch) {
  std::array<Cell*, DirectCall::most_inputs> inputs{};
  std::array<CellPtr, DirectCall::most_outputs> cells;
  std::array<Cell*, DirectCall::most_outputs> outputs{};
  std::size_t output_count = 0;
  Uses uses;
  bool uses_shared_memory = false;
  for (std::size_t position = 0; position < call.inputs.size(); ++position) {
    if (call.inputs[position] && dispatch.routine->access_to(position)) {
      Cell& cell = *(inputs[position] = cell_of(call.inputs[position]).get());
      uses.add(cell.variable, Access::read);
      uses_shared_memory = uses_shared_memory || cell.is_shared;
    }
  }
  for (std::size_t position = 0; position < call.outputs.size(); ++position) {
    if ((cells[position] = cell_for(call.outputs[position], dispatch.types[position], nullptr))) {
      Cell& cell = *(outputs[output_count++] = cells[position].get());
      uses.add(cell.variable, Access::write);
      uses_shared_memory = uses_shared_memory || cell.is_shared;
    }
  }
  Session& session = *call.session;
  const Config& config = session.platform()->config;
  bool has_succeeded = false;
  const bool has_run = session.engine().try_here(uses, [&] {
    const FloatModeScope float_mode_scope(config.flush_denormals);
    if (!dispatch.direct->run(inputs, outputs, session.host())) {
      perform_here(session, run_for(call, dispatch, std::span(cells).first(call.outputs.size())));
    }
    has_succeeded = true;
  });
  if (has_run && !has_succeeded && (uses_shared_memory || config.synchronous)) {
    session.visit(*outputs.front(), Access::read, [] {});
  }
  if (has_run) {
    fill_in(call.outputs, cells, call.session);
  }
  return has_run;
}

void give_constants(const Call& call, const Dispatch& dispatch) {
  const Device device = ArrayAccess::device(call.session, call.place);
  for (std::size_t position = 0; position < call.outputs.size(); ++position) {
    Output& output = call.outputs[position];
    if (is_given(output)) {
      queue_copy(*call.session, cell_of(constant_array(dispatch.constants[position], device)),
                 cell_for(output, nullptr, nullptr));
    } else if (output.mode != Write::skip) {
      output.array = constant_array(dispatch.constants[position], device);
    }
  }
}

}  // namespace

void call_dense(const Call& call) {
  const std::shared_ptr<const Dispatch> found = call.session->dispatches().find(call);
  const Dispatch& dispatch = *found;
  const Callee callee{"operator ", call.definition.name};
  if (call.state) {
    call.state->bind_to(&call.definition, call.definition.name);
  }
  if (check_given(callee, call.outputs, dispatch.types)) {
    write_indirectly(callee, call.outputs, dispatch.types, [&](std::span<Output> outputs) {
      Call direct = call;
      direct.outputs = outputs;
      call_dense(direct);
    });
    return;
  }
  // Whoever watches sees every call, so those take the long way.
  const Watch* watch = thread_watch().get();
  const bool is_observed = watch != nullptr && !watch->observers.empty();
  if (!is_observed && !dispatch.constants.empty()) {
    give_constants(call, dispatch);
    return;
  }
  if (dispatch.direct && !is_observed && (watch == nullptr || watch->signals.empty()) && try_direct(call, dispatch)) {
    return;
  }
  std::vector<CellPtr> cells;
  cells.reserve(call.outputs.size());
  for (std::size_t position = 0; position < call.outputs.size(); ++position) {
    cells.push_back(cell_for(call.outputs[position], dispatch.types[position], call.place));
  }
  if (!is_observed && dispatch.viewed != no_index) {
    queue_copy(*call.session, cell_of(call.inputs[dispatch.viewed]),
               *std::ranges::find_if(cells, [](const CellPtr& cell) { return cell != nullptr; }));
  } else {
    submit(*call.session, run_for(call, dispatch, cells), dispatch.is_light);
  }
  fill_in(call.outputs, cells, call.session);
}

}  // namespace tenon
