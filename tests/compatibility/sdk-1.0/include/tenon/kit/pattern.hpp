// Finding regions for a pass to claim: chains of operators, and the values that cross a region's edge.
#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <span>
#include <unordered_set>
#include <utility>
#include <vector>

#include "tenon/kit/graph.hpp"

namespace tenon::kit {

/// One node of a chain: a standard operator, which may also have to pass a test.
struct Link {
  Link(const char* standard_op, std::function<bool(Node)> test = nullptr) : op(standard_op), accepts(std::move(test)) {}

  bool matches(Node node) const { return node.is(op) && (!accepts || accepts(node)); }

  const char* op;
  std::function<bool(Node)> accepts;
};

/// The nodes from `first` on, if each matches its link and is the only reader of the last one's first
/// output; else none. As in `match_chain(graph, node, {"Conv", {"Clip", is_relu6}})`.
inline std::vector<Node> match_chain(const Graph& graph, Node first, std::initializer_list<Link> links) {
  std::vector<Node> chain;
  Node next = first;
  for (const Link& link : links) {
    if (!link.matches(next)) {
      return {};
    }
    chain.push_back(next);
    next = next.output() ? graph.sole_consumer(next.output()) : Node();
  }
  return chain;
}

/// The second operand of a binary node, whichever side `known` is on. It tests as false if `known` is neither.
inline Tensor other_input(Node node, Tensor known) {
  if (node.input(0) == known) {
    return node.input(1);
  }
  return node.input(1) == known ? node.input(0) : Tensor();
}

/// Whether the operand is a constant of this type with just this one element.
template <typename T>
bool is_scalar(Node node, Tensor operand, T value) {
  return operand && operand.is_constant() && operand.dtype() == dtype_of<T> && operand.count() == 1 &&
         node.constant<T>(operand)[0] == value;
}

/// The values that cross a region's edge, each once, in the order in which the members use or make them.
struct Boundary {
  std::vector<Tensor> inputs;
  /// All that a fusion must write, or a rewrite replace: results of the graph, and values read outside.
  std::vector<Tensor> outputs;
};

inline Boundary boundary_of(const Graph& graph, std::span<const Node> members) {
  std::unordered_set<const tenon_node*> inside;
  for (const Node member : members) {
    inside.insert(member.raw());
  }
  const auto leaves = [&](Tensor value) {
    bool is_read_outside = value.is_result();
    for (std::size_t reader = 0; !is_read_outside && reader < graph.consumer_count(value); ++reader) {
      is_read_outside = !inside.contains(graph.consumer(value, reader).raw());
    }
    return is_read_outside;
  };
  Boundary boundary;
  std::unordered_set<const tenon_tensor*> listed;
  for (const Node member : members) {
    for (std::size_t index = 0; index < member.input_count(); ++index) {
      const Tensor value = member.input(index);
      if (value && !inside.contains(graph.producer(value).raw()) && listed.insert(value.raw()).second) {
        boundary.inputs.push_back(value);
      }
    }
    for (std::size_t index = 0; index < member.output_count(); ++index) {
      if (const Tensor value = member.output(index); value && leaves(value)) {
        boundary.outputs.push_back(value);
      }
    }
  }
  return boundary;
}

}  // namespace tenon::kit
