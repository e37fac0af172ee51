// Types a subgraph in outer terms, and keeps its inner symbols from leaking out.
#include "core/infer/flow/boundary.hpp"

#include <algorithm>
#include <utility>

#include "shape_inference/rules/flow/sequences.hpp"

namespace tenon {
namespace {

std::span<Dim> sizes_of(std::optional<Shape>& shape) { return shape ? std::span(*shape) : std::span<Dim>(); }

}  // namespace

void TypedBody::store_in(Subgraph& subgraph) const {
  subgraph.fault = fault;
  if (graph) {
    subgraph.graph = graph;
  }
}

Boundary::Boundary(const Inference& inference, const Node& node, std::span<const ValueType* const> inputs)
    : inference_(inference),
      operands_(inputs.first(inputs.size() - node.captured_count)),
      captured_(inputs.last(node.captured_count)),
      first_inner_symbol_(inference.symbols.count) {}

void Boundary::require_arity(const Subgraph& subgraph, std::size_t input_count, std::size_t least_outputs) const {
  const Graph& graph = *subgraph.graph;
  if (graph.inputs.size() != input_count + captured_.size()) {
    invalid("{} must have {} inputs, got {}", subgraph.name, input_count, graph.inputs.size() - captured_.size());
  }
  if (graph.outputs.size() < least_outputs) {
    invalid("{} must have at least {} outputs, got {}", subgraph.name, least_outputs, graph.outputs.size());
  }
}

TypedBody Boundary::infer(const Subgraph& subgraph, std::vector<ValueType> inputs) {
  for (const ValueType* value : captured_) {
    inputs.push_back(*value);
  }
  try {
    TypedBody body{std::make_shared<Graph>(infer_graph(inference_, *subgraph.graph, inputs))};
    for (const ValueId output : body.graph->outputs) {
      body.outputs.push_back(body.graph->type(output));
    }
    return body;
  } catch (const Error& fault) {
    return {.fault = located("in " + subgraph.name, fault)};
  }
}

bool Boundary::is_outer(const Dim& size) const {
  bool holds = true;
  size.for_each_symbol([&](const Symbol& symbol) { holds = holds && symbol.id < first_inner_symbol_; });
  return holds;
}

ValueType Boundary::exported(ValueType type) {
  const auto are_outer = [this](std::optional<Shape>& sizes) {
    return std::ranges::all_of(sizes_of(sizes), [this](const Dim& size) { return is_outer(size); });
  };
  type.constant = nullptr;
  if (!are_outer(type.contents)) {
    type.contents.reset();
  }
  if (type.length && !is_outer(*type.length)) {
    type.length.reset();
  }
  // An absent value could give a fresh symbol no number.
  if (type.is_optional && !type.is_sequence && !are_outer(type.shape)) {
    type.shape.reset();
  }
  for (Dim& size : sizes_of(type.shape)) {
    if (!is_outer(size)) {
      size = type.is_sequence ? rules::varying_size : fresh_symbol(size.bounds());
    }
  }
  return type;
}

ValueType Boundary::joined(std::string_view what, const ValueType& left, const ValueType& right) {
  if (left.dtype != right.dtype || left.key_dtype != right.key_dtype || left.is_sequence != right.is_sequence) {
    invalid("{} must keep one type, got {} and {}", what, left.to_string(), right.to_string());
  }
  ValueType both{.dtype = left.dtype,
                 .shape = rules::shared_shape(left, right),
                 .is_sequence = left.is_sequence,
                 .is_optional = left.is_optional || right.is_optional,
                 .key_dtype = left.key_dtype,
                 .length = left.length == right.length ? left.length : std::nullopt};
  for (std::size_t axis = 0; !both.is_sequence && both.shape && axis < both.shape->size(); ++axis) {
    if (Dim& size = (*both.shape)[axis]; rules::is_varying(size)) {
      const Interval first = (*left.shape)[axis].bounds();
      const Interval second = (*right.shape)[axis].bounds();
      size = fresh_symbol({std::min(first.low, second.low), std::max(first.high, second.high)});
    }
  }
  return both;
}

Dim Boundary::fresh_symbol(Interval range) {
  const auto as_size = [](std::int64_t end) { return std::clamp<std::int64_t>(end, 0, largest_size); };
  return inference_.symbols.fresh({as_size(range.low), as_size(range.high)});
}

}  // namespace tenon
