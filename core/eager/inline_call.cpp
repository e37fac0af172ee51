#include "core/eager/inline_call.hpp"

#include <algorithm>
#include <array>

#include "core/eager/outputs.hpp"
#include "core/eager/session.hpp"
#include "core/os/float_mode.hpp"

namespace tenon {
namespace {

using InputCells = std::array<Cell*, DirectCall::most_inputs>;

/// For an input that the direct call has turned out not to take.
[[gnu::cold]] void perform_by_routine(Session& session, const Dispatch& dispatch, std::span<const Array> inputs,
                                      std::span<const CellPtr> outputs) {
  Run run{.routine = dispatch.routine, .outputs = {outputs.begin(), outputs.end()}};
  for (const Array& input : inputs) {
    run.inputs.push_back(input ? ArrayAccess::state(input).cell : nullptr);
  }
  perform_here(session, std::move(run));
}

/// `read` has the cells of the inputs that have not become constants.
bool run_direct(const std::shared_ptr<Session>& session, const Dispatch& dispatch, std::span<const Array> inputs,
                const InputCells& read, std::span<Output> outputs) {
  Uses uses;
  const Config& config = session->platform()->config;
  // A synchronous call, or one on memory that the user can reach, throws where it is made.
  bool throws_own_fault = config.synchronous;
  for (Cell* cell : std::span(read).first(inputs.size())) {
    if (cell != nullptr) {
      uses.add(cell->variable, Access::read);
      throws_own_fault = throws_own_fault || cell->is_shared;
    }
  }
  std::array<CellPtr, DirectCall::most_outputs> cells;
  std::array<Cell*, DirectCall::most_outputs> written{};
  std::size_t written_count = 0;
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    cells[position] = cell_for(outputs[position], dispatch.types[position], nullptr);
    if (Cell* cell = cells[position].get()) {
      written[written_count++] = cell;
      uses.add(cell->variable, Access::write);
      throws_own_fault = throws_own_fault || cell->is_shared;
    }
  }
  const bool has_run = session->engine().try_here(uses, [&] {
    const FloatModeScope float_mode_scope(config.flush_denormals);
    if (!dispatch.direct->run(read, written, dispatch.may_overwrite, session->host())) {
      perform_by_routine(*session, dispatch, inputs, std::span(cells).first(outputs.size()));
    }
    throws_own_fault = false;
  });
  if (has_run && throws_own_fault) {
    session->visit(*written.front(), Access::read, [] {});
  }
  if (has_run) {
    fill_in(outputs, cells, session);
  }
  return has_run;
}

/// Null unless the array is a dense tensor of a settled shape, in the host memory of this runtime.
Cell* plain_cell(const Array& array, const std::shared_ptr<Session>& session) {
  const ArrayState* state = ArrayAccess::shared_state(array).get();
  const bool is_plain = state != nullptr && state->session == session && state->place == nullptr &&
                        !state->is_deferred && state->storage == StorageKind::dense && state->cell->type->shape;
  return is_plain ? state->cell.get() : nullptr;
}

bool may_take_result(const Output& output, const ArrayType& type, std::span<const Array> inputs,
                     const std::shared_ptr<Session>& session) {
  if (!output.array) {
    return output.mode == Write::overwrite;
  }
  const Cell* cell = plain_cell(output.array, session);
  const bool is_input = std::ranges::any_of(inputs, [&](const Array& input) { return input.is(output.array); });
  return cell != nullptr && cell->type->is_same_tensor(type) && !ArrayAccess::shared_state(output.array)->tracking &&
         (output.mode == Write::overwrite || (output.mode == Write::in_place && is_input));
}

/// Null if the call is not direct. A call that is wrong has no entry, and is left to say why the long way.
[[gnu::cold]] std::shared_ptr<const Dispatch> direct_dispatch(const std::shared_ptr<Session>& session,
                                                              std::string_view op, std::span<const Array> inputs) {
  const Definition& definition = session->operator_names().find(op, 0);
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    const Operand* operand = definition.signature.input(position);
    if (operand == nullptr || operand->is_read_by_rule || definition.signature.outputs.size() != 1) {
      return nullptr;
    }
  }
  Output output;
  std::shared_ptr<const Dispatch> dispatch =
      session->dispatches().find({session, nullptr, definition, {}, inputs, {&output, 1}});
  return dispatch->direct && dispatch->constants.empty() ? dispatch : nullptr;
}

[[gnu::cold]] void add_shortcut(Shortcuts::Slot& slot, const std::shared_ptr<Session>& session, std::string_view op,
                                std::span<const Array> inputs) {
  Shortcuts::Entry entry{std::string(op)};
  for (const Array& input : inputs) {
    entry.inputs.push_back(ArrayAccess::state(input).cell->type);
    if (entry.inputs.back()->bytes() > most_light_bytes) {
      return;
    }
  }
  try {
    entry.dispatch = direct_dispatch(session, op, inputs);
  } catch (const Error&) {
    return;
  }
  Shortcuts::fill(slot, std::make_unique<Shortcuts::Entry>(std::move(entry)));
}

}  // namespace

bool try_direct(const std::shared_ptr<Session>& session, const Dispatch& dispatch, std::span<const Array> inputs,
                std::span<Output> outputs) {
  InputCells read{};
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    if (inputs[position] && dispatch.routine->access_to(position)) {
      read[position] = ArrayAccess::shared_state(inputs[position])->cell.get();
    }
  }
  return run_direct(session, dispatch, inputs, read, outputs);
}

bool try_shortcut(std::string_view op, std::span<const Array> inputs, Output& output) {
  const bool has_modes = thread_modes() != Modes() || thread_watch();
  if (has_modes || inputs.empty() || inputs.size() > DirectCall::most_inputs || !inputs.front()) {
    return false;
  }
  const std::shared_ptr<Session>& session = ArrayAccess::shared_state(inputs.front())->session;
  InputCells read{};
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    read[position] = plain_cell(inputs[position], session);
    if (read[position] == nullptr) {
      return false;
    }
  }
  const auto [entry, slot] = session->shortcuts().find(op, std::span(read).first(inputs.size()));
  if (entry == nullptr && slot != nullptr) {
    add_shortcut(*slot, session, op, inputs);
  }
  return entry != nullptr && entry->dispatch && may_take_result(output, *entry->dispatch->types[0], inputs, session) &&
         run_direct(session, *entry->dispatch, inputs, read, {&output, 1});
}

}  // namespace tenon
