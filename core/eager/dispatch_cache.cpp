#include "core/eager/dispatch_cache.hpp"

#include <algorithm>

#include "core/eager/call_key.hpp"
#include "core/eager/dispatch.hpp"
#include "core/eager/locks.hpp"
#include "core/eager/session.hpp"

namespace tenon {
namespace {

constexpr std::size_t generation_size = 1024;
/// A larger input that a rule reads stays an input, and leaves the result's shape to the run.
constexpr std::int64_t most_elements_read = 1024;

bool is_read_by_rule(const Call& call, std::size_t position) {
  const Operand* operand = call.definition.signature.input(position);
  return operand != nullptr && operand->is_read_by_rule && !operand->is_mutated;
}

ConstantPtr elements_for_rule(const Array& input) {
  const Cell& cell = *ArrayAccess::state(input).cell;
  if (!cell.type->is_tensor() || checked_count(input.shape()) > most_elements_read) {
    return nullptr;
  }
  if (ConstantPtr known = known_elements(input)) {
    return known;
  }
  const Tensor tensor = input.read();
  return Constant::copy_of(tensor.dtype(), tensor.shape(), tensor.data());
}

/// Arithmetic on sizes is left to the rules, since a device would have to be waited for to read its result.
bool is_size_arithmetic(const Call& call) {
  return call.place != nullptr && call.definition.is_pure() && std::ranges::all_of(call.inputs, [](const Array& input) {
           const Cell* cell = input ? ArrayAccess::state(input).cell.get() : nullptr;
           return cell == nullptr ||
                  (cell->type->dtype == DType::int64 && cell->known_elements() != nullptr && cell->shape().size() <= 1);
         });
}

/// Empty if there are none.
std::vector<ConstantPtr> constants_for(const Call& call) {
  std::vector<ConstantPtr> constants;
  const bool wants_all = is_size_arithmetic(call);
  for (std::size_t position = 0; position < call.inputs.size(); ++position) {
    const Array& input = call.inputs[position];
    if (!input || !(wants_all || is_read_by_rule(call, position))) {
      continue;
    }
    constants.resize(call.inputs.size());
    constants[position] = elements_for_rule(input);
    if (const Place place = ArrayAccess::state(input).place; !constants[position] && place != call.place) {
      invalid("operator {}: input {} is on {}, but the call runs on {}", call.definition.name, position, name_of(place),
              name_of(call.place));
    }
  }
  return constants;
}

void write_key(CallKey& key, const Call& call, std::span<const ConstantPtr> constants) {
  enum Tag : std::int64_t { omitted = -1, constant = -2, attribute = -3, whole = -4, outputs = -5 };
  key.add_address(&call.definition);
  key.add_address(call.place);
  key.add(call.opset);
  for (const auto& [name, value] : call.attributes) {
    key.add(attribute);
    key.add(name);
    key.add(value);
  }
  for (std::size_t position = 0; position < call.inputs.size(); ++position) {
    const Array& input = call.inputs[position];
    if (!input) {
      key.add(omitted);
    } else if (!constants.empty() && constants[position]) {
      key.add(constant);
      key.add(constants[position]);
    } else if (const Cell& cell = *ArrayAccess::shared_state(input)->cell; cell.type->is_tensor()) {
      key.add(static_cast<std::int64_t>(cell.type->dtype));
      key.add(cell.is_sized ? cell.shape() : input.shape());
    } else {
      key.add(whole);
      key.add(Integers{static_cast<std::int64_t>(cell.type->dtype), cell.type->is_sequence, cell.type->is_optional});
    }
  }
  key.add(outputs);
  for (const Output& output : call.outputs) {
    key.add(output.mode == Write::skip ? 0 : 1);
  }
}

}  // namespace

std::shared_ptr<const Dispatch> DispatchCache::find(const Call& call) {
  const std::vector<ConstantPtr> constants = constants_for(call);
  CallKey key;
  write_key(key, call, constants);
  const bool is_kept = key.is_whole();
  std::shared_ptr<const Dispatch> dispatch = is_kept ? look_up(key.text()) : nullptr;
  if (!dispatch) {
    call.session->shielded([&] { dispatch = std::make_shared<Dispatch>(compile_call(call, constants)); });
    warn_of_fallback(*call.session, *dispatch);
    if (is_kept) {
      insert(key.text(), dispatch);
    }
  }
  return dispatch;
}

std::shared_ptr<const Dispatch> DispatchCache::find(Session& session, std::string_view key,
                                                    const std::function<CallGraph()>& write) {
  std::shared_ptr<const Dispatch> dispatch = look_up(key);
  if (!dispatch) {
    session.shielded([&] { dispatch = std::make_shared<Dispatch>(compile_graph(session.platform(), write())); });
    warn_of_fallback(session, *dispatch);
    insert(key, dispatch);
  }
  return dispatch;
}

std::shared_ptr<const Dispatch> DispatchCache::look_up(std::string_view key) {
  const std::scoped_lock lock(dispatch_mutex());
  if (const auto young = young_.find(key); young != young_.end()) {
    return young->second;
  }
  const auto old = old_.find(key);
  return old != old_.end() ? young_.insert(old_.extract(old)).position->second : nullptr;
}

void DispatchCache::insert(std::string_view key, const std::shared_ptr<const Dispatch>& dispatch) {
  Generation dropped;
  const std::scoped_lock lock(dispatch_mutex());
  if (young_.size() >= generation_size) {
    dropped = std::exchange(old_, std::exchange(young_, {}));
  }
  young_.emplace(key, dispatch);
}

std::size_t DispatchCache::size() const {
  const std::scoped_lock lock(dispatch_mutex());
  return young_.size() + old_.size();
}

void DispatchCache::clear() {
  std::array<Generation, 2> dropped;
  const std::scoped_lock lock(dispatch_mutex());
  dropped = {std::exchange(young_, {}), std::exchange(old_, {})};
}

void DispatchCache::warn_of_fallback(const Session& session, const Dispatch& dispatch) {
  const Routine& routine = *dispatch.routine;
  std::unique_lock lock(dispatch_mutex());
  if (!dispatch.fallback.empty() && warned_.emplace(routine.label(), routine.place()).second) {
    lock.unlock();
    session.platform()->host.write_log(LogLevel::warning,
                                       fmt::format("{} on {} is copied to the host and runs on {}", routine.label(),
                                                   name_of(routine.place()), dispatch.fallback));
  }
}

}  // namespace tenon
