#include "core/execute/feeds.hpp"

#include <algorithm>

namespace tenon {
namespace {

constexpr std::int64_t unbound = -1;

[[noreturn]] void refuse(std::string_view name, const ValueType& type, const Tensor& tensor, std::string_view fault) {
  throw with_detail({Status::invalid, fmt::format("input \"{}\" {}", printable(name), fault)},
                    fmt::format("the model takes {}, and was given {}", type.to_string(), tensor.type_name()));
}

/// Returns false if a symbol has another number already.
bool match_tensor(std::string_view name, const ValueType& type, const Tensor& tensor,
                  std::span<std::int64_t> bindings) {
  if (tensor.dtype() != type.dtype) {
    refuse(name, type, tensor, fmt::format("must hold {}, got {}", type.dtype, tensor.dtype()));
  }
  if (!type.shape) {
    return true;
  }
  const Integers& shape = tensor.shape();
  if (shape.size() != type.shape->size()) {
    refuse(name, type, tensor, fmt::format("must have rank {}, got {}", type.shape->size(), shape.size()));
  }
  bool is_consistent = true;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim& size = (*type.shape)[axis];
    const Symbol* symbol = size.symbol();
    const Interval range = symbol != nullptr ? symbol->range : Interval{size.constant(), size.constant()};
    if (range.low >= 0 && (shape[axis] < range.low || shape[axis] > range.high)) {
      const std::string wanted =
          range.low == range.high ? std::to_string(range.low) : fmt::format("{} to {}", range.low, range.high);
      refuse(name, type, tensor, fmt::format("must have size {} on axis {}, got {}", wanted, axis, shape[axis]));
    }
    if (symbol != nullptr) {
      const std::int64_t earlier = std::exchange(bindings[symbol->id], shape[axis]);
      is_consistent = is_consistent && (earlier == unbound || earlier == shape[axis]);
    }
  }
  return is_consistent;
}

bool match_value(std::string_view name, const ValueType& type, const Value& value, std::span<std::int64_t> bindings) {
  if (value.is_nothing()) {
    if (!type.is_optional) {
      invalid("input \"{}\" ({}) is missing", name, type.to_string());
    }
    return true;
  }
  const bool has_maps = value.is_map() || value.is_map_sequence();
  if (has_maps != type.has_maps() || (value.is_sequence() || value.is_map_sequence()) != type.is_sequence) {
    invalid("input \"{}\" must be {}, got {}", name, type.to_string(),
            value.is_tensor() ? value.tensor().type_name() : std::string(kind_of(value)));
  }
  if (has_maps) {
    // The first keys and values have the types of all.
    const std::span<const Tensor> parts = tensors_in(value);
    if (!parts.empty() && (parts[0].dtype() != type.key_dtype || parts[1].dtype() != type.dtype)) {
      invalid("input \"{}\" must be {}, got keys of {} and values of {}", name, type.to_string(), parts[0].dtype(),
              parts[1].dtype());
    }
    return true;
  }
  if (value.is_tensor()) {
    return match_tensor(name, type, value.tensor(), bindings);
  }
  for (const Tensor& element : value.sequence()) {
    match_tensor(name, type, element, bindings);
    if (TensorAccess::storage(element)->place != nullptr) {
      invalid("input \"{}\" is a sequence, whose tensors must be in host memory; one is on {}", name, element.device());
    }
  }
  return true;
}

bool holds(const Condition& assumption, Bindings bindings) {
  try {
    return assumption.holds(bindings);
  } catch (const Error&) {
    return false;  // The variant without assumptions will say what is wrong with these sizes.
  }
}

}  // namespace

bool match_feeds(const Compiled& compiled, std::span<const Value> inputs, std::span<std::int64_t> bindings) {
  const Graph& graph = compiled.main->graph();
  std::fill_n(bindings.begin(), compiled.symbols.inputs.size(), unbound);
  bool is_consistent = true;
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    const GraphValue& input = graph.values[graph.inputs[position]];
    if (!input.type.constant && (compiled.is_ignored.empty() || !compiled.is_ignored[position])) {
      is_consistent =
          match_value(input.name, compiled.feed_types[position], inputs[position], bindings) && is_consistent;
    }
  }
  return is_consistent && std::ranges::all_of(compiled.assumptions,
                                              [&](const Condition& assumption) { return holds(assumption, bindings); });
}

}  // namespace tenon
