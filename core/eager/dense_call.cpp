// The last layer of a call: chooses the cheapest way to give dense arrays their elements.
#include <algorithm>

#include "core/eager/copies.hpp"
#include "core/eager/inline_call.hpp"
#include "core/eager/outputs.hpp"
#include "core/eager/packed_weights.hpp"
#include "core/eager/session.hpp"
#include "core/eager/slices.hpp"

namespace tenon {
namespace {

const CellPtr& cell_of(const Array& array) { return ArrayAccess::shared_state(array)->cell; }

Run run_for(const DispatchedCall& call, std::span<const CellPtr> outputs) {
  const Dispatch& dispatch = *call.dispatch;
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
    run.draw = call.draw ? *call.draw : next_draw(*call.session, dispatch.routine->place());
  }
  if (dispatch.with_weights) {
    run.packed = call.session->packed_calls().find(call.dispatch, run.inputs);
  }
  return run;
}

void give_constants(const DispatchedCall& call) {
  const Dispatch& dispatch = *call.dispatch;
  const Device device = ArrayAccess::device(call.session, dispatch.routine->place());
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
  if (try_slice(call)) {
    return;
  }
  const std::shared_ptr<const Dispatch> dispatch = call.session->dispatches().find(call);
  const Callee callee{"operator ", call.definition.name};
  if (call.state) {
    call.state->bind_to(&call.definition, call.definition.name);
  }
  if (check_given(callee, call.outputs, dispatch->types)) {
    write_indirectly(callee, call.outputs, dispatch->types, [&](std::span<Output> outputs) {
      Call direct = call;
      direct.outputs = outputs;
      call_dense(direct);
    });
    return;
  }
  run_dispatch({call.session, dispatch, call.inputs, call.outputs, call.state, call.draw});
}

void run_dispatch(const DispatchedCall& call) {
  const Dispatch& dispatch = *call.dispatch;
  // Whoever watches sees every call, so those take the long way.
  const Watch* watch = thread_watch().get();
  const bool is_observed = watch != nullptr && !watch->observers.empty();
  if (!is_observed && !dispatch.constants.empty()) {
    give_constants(call);
    return;
  }
  if (dispatch.direct && !is_observed && (watch == nullptr || watch->signals.empty()) &&
      try_direct(call.session, dispatch, call.inputs, call.outputs)) {
    return;
  }
  std::vector<CellPtr> cells;
  cells.reserve(call.outputs.size());
  for (std::size_t position = 0; position < call.outputs.size(); ++position) {
    cells.push_back(cell_for(call.outputs[position], dispatch.types[position], dispatch.routine->place()));
  }
  if (!is_observed && dispatch.viewed != no_index) {
    queue_copy(*call.session, cell_of(call.inputs[dispatch.viewed]),
               *std::ranges::find_if(cells, [](const CellPtr& cell) { return cell != nullptr; }));
  } else {
    submit(*call.session, run_for(call, cells), dispatch.is_light);
  }
  fill_in(call.outputs, cells, call.session);
}

}  // namespace tenon
