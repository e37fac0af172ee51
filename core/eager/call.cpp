#include "core/eager/call.hpp"

#include "core/eager/deferred/deferred.hpp"
#include "core/eager/device_choice.hpp"
#include "core/eager/outputs.hpp"
#include "core/eager/routine.hpp"
#include "core/eager/session.hpp"
#include "core/eager/sparse/storage.hpp"
#include "core/engine/process.hpp"

namespace tenon {
namespace {

void check_writes(const Call& call) {
  check_modes({"operator ", call.definition.name}, call.inputs, call.outputs);
  for (const Output& output : call.outputs) {
    if (is_given(output)) {
      require_writable(output.array);
    }
  }
  for (std::size_t position = 0; position < call.inputs.size(); ++position) {
    const Operand* operand = call.definition.signature.input(position);
    if (operand != nullptr && operand->is_mutated && call.inputs[position]) {
      require_writable(call.inputs[position]);
    }
  }
}

}  // namespace

void make_call(const Call& call) {
  throw_if_cancelled();
  const Modes& modes = thread_modes();
  if (modes.recorder != nullptr && modes.recorder->serve(call)) {
    return;
  }
  check_writes(call);
  if (modes.is_deferring) {
    defer_call(call);
    return;
  }
  bool is_dense = true;
  for (const Array& input : call.inputs) {
    is_dense = (!input || materialised(input).storage == StorageKind::dense) && is_dense;
  }
  for (const Output& output : call.outputs) {
    is_dense = (!is_given(output) || materialised(output.array).storage == StorageKind::dense) && is_dense;
  }
  if (is_dense) {
    call_dense(call);
  } else {
    call_sparse(call);
  }
}

void call_operator(std::string_view domain, std::string_view op, std::span<const Array> inputs,
                   std::span<Output> outputs, const Attributes& attributes, const Device* device) {
  Arguments arguments{inputs, outputs};
  std::optional<Device> fallback;
  if (session_among(arguments) == nullptr) {
    arguments.requested = device != nullptr ? device : &fallback.emplace();
  }
  const std::shared_ptr<Session>& session = *session_among(arguments);
  const Definition* definition = operators_of(*session).find(domain, op);
  if (definition == nullptr) {
    unsupported("no operator {} is defined in the domain \"{}\"", op, domain);
  }
  const Place place = choose_place({"operator ", op}, &definition->signature, arguments, *session);
  make_call({session, place, *definition, attributes, inputs, outputs});
}

Modes& thread_modes() {
  thread_local Modes modes;
  return modes;
}

Training::Training(bool is_on) : previous_(std::exchange(thread_modes().is_training, is_on)) {}

Training::~Training() { thread_modes().is_training = previous_; }

Bulk::Bulk(std::size_t size) : previous_(thread_bulking().size) {
  if (size == 0) {
    invalid("a bulk needs room for at least one call");
  }
  thread_bulking().size = size;
}

Bulk::~Bulk() {
  thread_bulking() = {previous_, 0};
  Process::wake_engines();
}

OperatorState::OperatorState() : kept_(std::make_shared<KeptState>()) {}

}  // namespace tenon
