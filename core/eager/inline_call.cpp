#include "core/eager/inline_call.hpp"

#include <algorithm>
#include <array>

#include "core/eager/call_key.hpp"
#include "core/eager/named_attributes.hpp"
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

/// A call of one output, on plain cells.
struct ShortCall {
  const std::shared_ptr<Session>& session;
  std::string_view op;
  const NamedAttributes& attributes;
  std::span<const Array> inputs;
  std::span<Cell* const> cells;
};

bool has_one_required_output(const Definition& definition) {
  const std::vector<Operand>& outputs = definition.signature.outputs;
  return !outputs.empty() && !outputs.front().is_variadic &&
         std::all_of(outputs.begin() + 1, outputs.end(), [](const Operand& output) { return output.is_optional; });
}

/// A call that is wrong gets no entry, and is left to say why the long way. So are large calls, which would only fill
/// the table, and slices, whose offsets would.
[[gnu::cold]] void add_shortcut(Shortcuts::Slot& slot, const ShortCall& call, std::string_view key, bool has_elements) {
  try {
    const Definition& definition = call.session->operator_names().find(call.op, 0);
    Shortcuts::Entry entry{std::string(key)};
    for (std::size_t position = 0; position < call.cells.size(); ++position) {
      const Operand* operand = definition.signature.input(position);
      entry.inputs.push_back(call.cells[position]->type);
      if (operand == nullptr ||
          (entry.inputs.back()->bytes() > most_light_bytes && definition.execution != Execution::view)) {
        return;
      }
      entry.read_by_rule |= operand->is_read_by_rule && !has_elements ? 1U << position : 0;
    }
    if (!has_one_required_output(definition) || definition.name == "Slice") {
      entry.read_by_rule = 0;
    } else if (entry.read_by_rule == 0) {
      Output output;
      const Attributes attributes = attributes_for(definition, call.attributes);
      std::shared_ptr<const Dispatch> dispatch =
          call.session->dispatches().find({call.session, nullptr, definition, attributes, call.inputs, {&output, 1}});
      const bool is_short = (dispatch->direct || dispatch->viewed != no_index) && dispatch->constants.empty();
      entry.dispatch = is_short ? std::move(dispatch) : nullptr;
    }
    Shortcuts::fill(slot, std::make_unique<Shortcuts::Entry>(std::move(entry)));
  } catch (const Error&) {
    return;
  }
}

/// Null the first time, and once the table is full.
const Shortcuts::Entry* shortcut_for(const ShortCall& call, std::string_view key, bool has_elements = false) {
  const auto [entry, slot] = call.session->shortcuts().find(key, call.cells);
  if (entry == nullptr && slot != nullptr) {
    add_shortcut(*slot, call, key, has_elements);
  }
  return entry;
}

/// Returns false for a tensor, which is too large for a key.
bool add_attributes(CallKey& key, const NamedAttributes& attributes) {
  for (const auto& [name, value] : attributes) {
    const detail::HeldAttribute& held = detail::held(value);
    key.add(name);
    key.add(static_cast<std::int64_t>(held.index()));
    if (const auto* number = std::get_if<std::int64_t>(&held)) {
      key.add(*number);
    } else if (const auto* real = std::get_if<float>(&held)) {
      key.add_bytes(real, sizeof *real);
    } else if (const auto* text = std::get_if<std::string>(&held)) {
      key.add(*text);
    } else if (const auto* numbers = std::get_if<Integers>(&held)) {
      key.add(*numbers);
    } else {
      return false;
    }
  }
  return key.is_whole();
}

/// For a call that has attributes, or inputs that its rule reads. `bare` is its entry by name alone, if it has one.
const Shortcuts::Entry* keyed_shortcut_for(const ShortCall& call, const Shortcuts::Entry* bare) {
  CallKey key;
  key.add_bytes(call.op.data(), call.op.size());
  if (!add_attributes(key, call.attributes)) {
    return nullptr;
  }
  const Shortcuts::Entry* entry = bare != nullptr ? bare : shortcut_for(call, key.text());
  if (entry == nullptr || entry->read_by_rule == 0) {
    return entry;
  }
  key.add(-1);
  for (std::size_t position = 0; position < call.cells.size(); ++position) {
    if (((entry->read_by_rule >> position) & 1U) != 0) {
      const ConstantPtr* elements = call.cells[position]->known_elements();
      if (elements == nullptr) {
        return nullptr;
      }
      key.add(*elements);
    }
  }
  return shortcut_for(call, key.text(), true);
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

bool try_shortcut(std::string_view op, std::span<const Array> inputs, Output& output,
                  const NamedAttributes& attributes) {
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
  const ShortCall call{session, op, attributes, inputs, std::span(read).first(inputs.size())};
  const Shortcuts::Entry* entry = attributes.empty() ? shortcut_for(call, op) : nullptr;
  if (!attributes.empty() || (entry != nullptr && entry->read_by_rule != 0)) {
    entry = keyed_shortcut_for(call, entry);
  }
  if (entry == nullptr || !entry->dispatch || !may_take_result(output, *entry->dispatch->types[0], inputs, session)) {
    return false;
  }
  if (entry->dispatch->viewed != no_index) {
    run_dispatch({session, entry->dispatch, inputs, {&output, 1}});
    return true;
  }
  return run_direct(session, *entry->dispatch, inputs, read, {&output, 1});
}

}  // namespace tenon
