// Picks the code for an operator that the core runs, and runs those on optionals and the app's own.
#include "core/execute/flow/operators.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/execute/flow/parts.hpp"
#include "core/ops/app_operators.hpp"
#include "core/ops/flow/scan_layout.hpp"

namespace tenon {
namespace flow {
namespace {

/// Later steps were planned for the inferred type. A size that the value itself defines can be anything.
bool is_as_inferred(const Tensor& tensor, const GraphValue& value, Bindings bindings) {
  const std::optional<Shape>& shape = value.type.shape;
  bool fits = tensor.dtype() == value.type.dtype && (!shape || shape->size() == tensor.shape().size());
  for (std::size_t axis = 0; fits && shape && axis < shape->size(); ++axis) {
    fits =
        std::ranges::count(value.defining_axes, axis) > 0 || (*shape)[axis].evaluate(bindings) == tensor.shape()[axis];
  }
  return fits;
}

void run_app_operator(const AppOperator& operation, CoreCall& call) {
  const Node& node = call.node();
  std::vector<Tensor> results = operation.compute(node.attributes, call.inputs());
  if (results.size() < node.outputs.size()) {
    failed("its kernel gave {} results for {} outputs", results.size(), node.outputs.size());
  }
  for (std::size_t output = 0; output < node.outputs.size(); ++output) {
    if (node.outputs[output] == no_value) {
      continue;
    }
    if (const GraphValue& value = call.graph().values[node.outputs[output]];
        !is_as_inferred(results[output], value, call.bindings())) {
      failed("output {} was inferred as {}, but is {}", output, value.type.to_string(), results[output].type_name());
    }
    call.outputs()[output] = std::move(results[output]);
  }
}

void run_optional(CoreCall& call) {
  const Value* input = find_input(call, 0);
  call.outputs()[0] = input != nullptr ? *input : Value();
}

void run_optional_has_element(CoreCall& call) { call.outputs()[0] = filled(call, {}, find_input(call, 0) != nullptr); }

void run_optional_get_element(CoreCall& call) {
  if (find_input(call, 0) == nullptr) {
    invalid("the optional input has no value");
  }
  run_optional(call);
}

constexpr std::array<std::pair<std::string_view, void (*)(CoreCall&)>, 18> operators{{
    {"If", run_if},
    {"Loop", run_loop},
    {"Scan", run_scan},
    {"SequenceMap", run_sequence_map},
    {"SequenceEmpty", run_sequence_construct},
    {"SequenceConstruct", run_sequence_construct},
    {"SequenceAt", run_sequence_at},
    {"SequenceInsert", run_sequence_insert},
    {"SequenceErase", run_sequence_erase},
    {"SequenceLength", run_sequence_length},
    {"SplitToSequence", run_split_to_sequence},
    {"ConcatFromSequence", run_concat_from_sequence},
    {"Optional", run_optional},
    {"OptionalHasElement", run_optional_has_element},
    {"OptionalGetElement", run_optional_get_element},
    {"ZipMap", run_zip_map},
    {"DictVectorizer", run_dict_vectorizer},
    {"CastMap", run_cast_map},
}};

}  // namespace

const Value* find_input(const CoreCall& call, std::size_t position) {
  const bool is_own = position < call.inputs().size() - call.node().captured_count;
  return is_own && !call.inputs()[position].is_nothing() ? &call.inputs()[position] : nullptr;
}

std::int64_t single_number(const Value& value, std::string_view what) {
  const Tensor& tensor = value.tensor();
  if (tensor.count() != 1) {
    invalid("{} must have one element, got {}", what, tensor.count());
  }
  switch (tensor.dtype()) {
    case DType::boolean: return *static_cast<const std::uint8_t*>(tensor.data());
    case DType::int32: return tensor.values<std::int32_t>().front();
    default: return tensor.values<std::int64_t>().front();
  }
}

}  // namespace flow

bool takes_device_input(const Node& node, std::size_t input) {
  constexpr std::size_t first_carried = 2;
  return (node.is("Loop") && input >= first_carried) || (node.is("Scan") && !ScanLayout(node).is_batched);
}

void run_core_operator(CoreCall& call) {
  if (const AppOperator* operation = app_operator_of(call.node().definition)) {
    return flow::run_app_operator(*operation, call);
  }
  for (const auto& [name, run] : flow::operators) {
    if (call.node().op == name) {
      return run(call);
    }
  }
  unsupported("the core cannot run {}", call.node().op);
}

}  // namespace tenon
