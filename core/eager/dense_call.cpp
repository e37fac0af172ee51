// The last layer of a call: chooses the cheapest way to give dense arrays their elements.
#include <algorithm>

#include "core/eager/copies.hpp"
#include "core/eager/inline_call.hpp"
#include "core/eager/outputs.hpp"
#include "core/eager/session.hpp"

namespace tenon {
namespace {

const CellPtr& cell_of(const Array& array) { return ArrayAccess::shared_state(array)->cell; }

Run run_for(const Call& call, const Dispatch& dispatch, std::span<const CellPtr> outputs) {
  Run run{.routine = dispatch.routine, .outputs = {outputs.begin(), outputs.end()}, .state = call.state};
  run.may_overwrite = dispatch.may_overwrite;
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
  if (dispatch.direct && !is_observed && (watch == nullptr || watch->signals.empty()) &&
      try_direct(call.session, dispatch, call.inputs, call.outputs)) {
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
