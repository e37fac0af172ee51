// Keeps outer sizes usable inside a subgraph, and inner ones from leaking out.
#include "core/infer/flow/boundary.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "shape_inference/rules/flow/sequences.hpp"

namespace tenon {
namespace {

std::span<Dim> sizes_of(std::optional<Shape>& shape) { return shape ? std::span(*shape) : std::span<Dim>(); }

/// A graph learns a symbol only from an axis of a tensor input on which it stands alone. So a size that
/// needs any other symbol gets a stand-in for as long as it is inside.
class StandIns {
 public:
  StandIns(std::span<ValueType> inputs, RuleContext& context) {
    for_each_tensor_size(inputs, [this](const Dim& size) {
      if (const Symbol* symbol = size.symbol()) {
        bound_.insert(symbol->id);
      }
    });
    for_each_tensor_size(inputs, [&](const Dim& size) {
      if (!inside(size)) {
        pairs_.push_back({size, context.fresh_symbol(size.bounds())});
      }
    });
  }

  void enter(ValueType& type) const {
    for (Dim& size : sizes_of(type.shape)) {
      size = inside(size).value_or(rules::varying_size);
    }
    if (type.shape && !type.is_sequence && std::ranges::any_of(*type.shape, rules::is_varying)) {
      type.shape.reset();
    }
    type.length = type.length ? inside(*type.length) : std::nullopt;
    if (type.contents && !std::ranges::all_of(*type.contents, [this](const Dim& item) { return !!inside(item); })) {
      type.contents.reset();
    }
    for (Dim& element : sizes_of(type.contents)) {
      element = *inside(element);
    }
  }

  void leave(ValueType& type) const {
    for (std::optional<Shape>* sizes : {&type.shape, &type.contents}) {
      for (Dim& size : sizes_of(*sizes)) {
        size = outside(size);
      }
    }
    type.length = type.length ? std::optional(outside(*type.length)) : std::nullopt;
  }

 private:
  struct Pair {
    Dim outer;
    Dim stand_in;
  };

  template <typename Visit>
  static void for_each_tensor_size(std::span<ValueType> types, const Visit& visit) {
    for (ValueType& type : types) {
      if (type.is_tensor()) {
        std::ranges::for_each(sizes_of(type.shape), visit);
      }
    }
  }

  std::optional<Dim> inside(const Dim& size) const {
    bool is_bound = true;
    size.for_each_symbol([&](const Symbol& symbol) { is_bound = is_bound && bound_.contains(symbol.id); });
    if (is_bound) {
      return size;
    }
    const auto pair = std::ranges::find(pairs_, size, &Pair::outer);
    return pair == pairs_.end() ? std::nullopt : std::optional(pair->stand_in);
  }

  Dim outside(const Dim& size) const {
    return size.substitute([this](const Symbol& symbol) {
      const auto pair = std::ranges::find(pairs_, symbol.id, [](const Pair& each) { return each.stand_in.symbol()->id; });
      return pair == pairs_.end() ? std::nullopt : std::optional(pair->outer);
    });
  }

  std::set<std::uint32_t> bound_;
  std::vector<Pair> pairs_;
};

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
  const StandIns stand_ins(inputs, *this);
  for (ValueType& input : inputs) {
    stand_ins.enter(input);
  }
  try {
    TypedBody body{std::make_shared<Graph>(infer_graph(inference_, *subgraph.graph, inputs))};
    for (const ValueId output : body.graph->outputs) {
      ValueType& type = body.outputs.emplace_back(body.graph->type(output));
      stand_ins.leave(type);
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
  if (left.dtype != right.dtype || left.is_sequence != right.is_sequence) {
    invalid("{} must keep one type, got {} and {}", what, left.to_string(), right.to_string());
  }
  ValueType both{.dtype = left.dtype,
                 .shape = rules::shared_shape(left, right),
                 .is_sequence = left.is_sequence,
                 .is_optional = left.is_optional || right.is_optional,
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
