// The public way in: an operator by name, with attributes as the user writes them.
#include <algorithm>

#include "core/eager/call.hpp"
#include "core/eager/device_choice.hpp"
#include "core/eager/inline_call.hpp"
#include "core/eager/named_attributes.hpp"
#include "core/eager/session.hpp"

namespace tenon {
namespace {

constexpr std::string_view training_mode = "training_mode";
constexpr std::int64_t most_outputs = 1 << 20;

/// Says that the call is part of training, in the attribute or the input that the operator has for it. Returns the
/// inputs if it has changed them, and else nothing.
std::vector<Array> add_training_mode(const Definition& definition, Attributes& attributes, Inputs given,
                                     const Device& device) {
  if (schema_of(definition, training_mode) != nullptr && !attributes.has(training_mode)) {
    attributes.set(training_mode, 1);
  }
  const std::vector<Operand>& operands = definition.signature.inputs;
  const std::size_t position = std::ranges::find(operands, training_mode, &Operand::name) - operands.begin();
  if (position == operands.size() || (position < given.size() && given[position])) {
    return {};
  }
  std::vector<Array> inputs(given.begin(), given.end());
  inputs.resize(std::max(inputs.size(), position + 1));
  const DType dtype = operands[position].types.only().value_or(DType::boolean);
  inputs[position] = constant_array(Constant::from_integers(dtype, {}, Integers{1}), device);
  return inputs;
}

std::size_t required_outputs(const Definition& definition) {
  const std::vector<Operand>& outputs = definition.signature.outputs;
  std::size_t count = outputs.size();
  while (count > 0 && outputs[count - 1].is_optional) {
    --count;
  }
  return count;
}

bool are_usual(const CallOptions& options) { return !options.device && !options.state && options.version == 0; }

/// A call before its outputs are known.
class NamedCall {
 public:
  NamedCall(std::string_view op, Inputs inputs, std::span<const Output> given, const NamedAttributes& attributes,
            const CallOptions& options)
      : inputs_(inputs),
        options_(options),
        session_(session_for({inputs, given, requested()})),
        definition_(session_->operator_names().find(op, options.version)),
        place_(choose_place({"operator ", definition_.name}, &definition_.signature, {inputs, given, requested()},
                            *session_)),
        attributes_(attributes_for(definition_, attributes)) {}

  const Definition& definition() const { return definition_; }

  std::size_t usual_output_count() const {
    const std::vector<Operand>& outputs = definition_.signature.outputs;
    if (outputs.empty() || !outputs.back().is_variadic) {
      return required_outputs(definition_);
    }
    if (!attributes_.has("num_outputs") || attributes_.integer("num_outputs") < 1 ||
        attributes_.integer("num_outputs") > most_outputs) {
      invalid("operator {} gives any number of outputs, so the call must say how many", definition_.name);
    }
    return attributes_.integer("num_outputs");
  }

  void make(std::span<Output> outputs) {
    std::vector<Array> trained;
    if (thread_modes().is_training) {
      trained = add_training_mode(definition_, attributes_, inputs_, ArrayAccess::device(session_, place_));
    }
    make_call({session_, place_, definition_, attributes_, trained.empty() ? inputs_ : Inputs(trained), outputs,
               options_.version, options_.state ? ArrayAccess::kept(*options_.state) : nullptr});
  }

 private:
  const Device* requested() const { return options_.device ? &*options_.device : nullptr; }

  const std::shared_ptr<Session>& session_for(const Arguments& arguments) {
    const std::shared_ptr<Session>* session = session_among(arguments);
    return session != nullptr ? *session : ArrayAccess::session(default_device_.emplace());
  }

  Inputs inputs_;
  const CallOptions& options_;
  std::optional<Device> default_device_;
  const std::shared_ptr<Session>& session_;
  const Definition& definition_;
  Place place_;
  Attributes attributes_;
};

}  // namespace

Array call(std::string_view op, Inputs inputs, const NamedAttributes& attributes, const CallOptions& options) {
  Output output;
  if (are_usual(options) && try_shortcut(op, inputs, output, attributes)) {
    return std::move(output.array);
  }
  NamedCall named(op, inputs, {}, attributes, options);
  const std::vector<Operand>& operands = named.definition().signature.outputs;
  if (operands.size() == 1 && !(operands.front().is_variadic && attributes.contains("num_outputs"))) {
    named.make({&output, 1});
    return std::move(output.array);
  }
  std::vector<Output> outputs(std::max(named.usual_output_count(), std::min<std::size_t>(operands.size(), 1)),
                              {Array(), Write::skip});
  if (!outputs.empty()) {
    outputs.front().mode = Write::overwrite;
  }
  named.make(outputs);
  return outputs.empty() ? Array() : outputs.front().array;
}

void call_into(std::span<Output> outputs, std::string_view op, Inputs inputs, const NamedAttributes& attributes,
               const CallOptions& options) {
  if (outputs.size() != 1 || !are_usual(options) || !try_shortcut(op, inputs, outputs.front(), attributes)) {
    NamedCall(op, inputs, outputs, attributes, options).make(outputs);
  }
}

std::vector<Array> call_for(std::size_t output_count, std::string_view op, Inputs inputs,
                            const NamedAttributes& attributes, const CallOptions& options) {
  if (Output output; output_count <= 1 && are_usual(options) && try_shortcut(op, inputs, output, attributes)) {
    return {std::move(output.array)};
  }
  NamedCall named(op, inputs, {}, attributes, options);
  if (output_count > most_outputs) {
    invalid("operator {}: {} outputs are asked for, and a call has at most {}", op, output_count, most_outputs);
  }
  const std::size_t fewest = std::min<std::size_t>(named.definition().signature.outputs.size(), 1);
  std::vector<Output> outputs(output_count > 0 ? output_count : std::max(named.usual_output_count(), fewest));
  named.make(outputs);
  std::vector<Array> arrays;
  std::ranges::transform(outputs, std::back_inserter(arrays), &Output::array);
  return arrays;
}

std::vector<std::string> operator_names(const Runtime& runtime) { return Session::of(runtime)->operator_names().all(); }

}  // namespace tenon
