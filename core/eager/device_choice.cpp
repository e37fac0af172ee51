#include "core/eager/device_choice.hpp"

#include <optional>

#include "core/eager/session.hpp"

namespace tenon {
namespace {

/// An input, an output, or with no side the request.
struct Argument {
  const char* side = nullptr;
  std::size_t position = 0;
  const Operand* operand = nullptr;

  std::string name() const {
    if (side == nullptr) {
      return "the requested device";
    }
    return fmt::format("{} {}{}", side, position, operand != nullptr ? fmt::format(" ({})", operand->name) : "");
  }
};

class Vote {
 public:
  Vote(Callee callee, const Session& session) : callee_(callee), session_(session) {}

  void require_runtime(const Argument& argument, const Session* owner) const {
    if (owner != &session_) {
      invalid("{}{}: {} belongs to another runtime", callee_.kind, callee_.name, argument.name());
    }
  }

  void add(const Argument& argument, Place place) {
    if (!chosen_) {
      chosen_ = place;
      chooser_ = argument;
    } else if (*chosen_ != place) {
      invalid("{}{}: {} is {}{}, but {} is on {}; Array::to copies between devices", callee_.kind, callee_.name,
              argument.name(), argument.side != nullptr ? "on " : "", name_of(place), chooser_.name(),
              name_of(*chosen_));
    }
  }

  std::optional<Place> chosen() const { return chosen_; }

 private:
  Callee callee_;
  const Session& session_;
  std::optional<Place> chosen_;
  Argument chooser_;
};

}  // namespace

const std::shared_ptr<Session>* session_among(const Arguments& arguments) {
  for (const Array& input : arguments.inputs) {
    if (input) {
      return &ArrayAccess::shared_state(input)->session;
    }
  }
  for (const Output& output : arguments.outputs) {
    if (is_given(output)) {
      return &ArrayAccess::shared_state(output.array)->session;
    }
  }
  return arguments.requested != nullptr ? &ArrayAccess::session(*arguments.requested) : nullptr;
}

Place choose_place(Callee callee, const Signature* signature, const Arguments& arguments, const Session& session) {
  Vote vote(callee, session);
  std::optional<Place> of_rule_inputs;
  for (std::size_t position = 0; position < arguments.inputs.size(); ++position) {
    if (const ArrayState* state = ArrayAccess::shared_state(arguments.inputs[position]).get()) {
      const Argument input{"input", position, signature != nullptr ? signature->input(position) : nullptr};
      vote.require_runtime(input, state->session.get());
      if (input.operand == nullptr || !input.operand->is_read_by_rule || input.operand->is_mutated) {
        vote.add(input, state->place);
      } else if (!of_rule_inputs) {
        of_rule_inputs = state->place;
      }
    }
  }
  for (std::size_t position = 0; position < arguments.outputs.size(); ++position) {
    if (is_given(arguments.outputs[position])) {
      const ArrayState& state = ArrayAccess::state(arguments.outputs[position].array);
      const Argument output{"output", position, signature != nullptr ? signature->output(position) : nullptr};
      vote.require_runtime(output, state.session.get());
      vote.add(output, state.place);
    }
  }
  if (arguments.requested != nullptr) {
    vote.require_runtime({}, ArrayAccess::session(*arguments.requested).get());
    vote.add({}, ArrayAccess::place(*arguments.requested));
  }
  return vote.chosen().value_or(of_rule_inputs.value_or(session.default_place()));
}

}  // namespace tenon
