// What a pass needs to find a region: sequences of operators, constant operands, and the values that cross its edge.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "tenon/kit/graph.hpp"
#include "tenon/kit/half.hpp"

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

/// The value of a float32, float16 or bfloat16 constant with one element.
inline std::optional<float> scalar_constant(Node node, Tensor operand) {
  if (!operand || !operand.is_constant() || operand.count() != 1) {
    return std::nullopt;
  }
  switch (operand.dtype()) {
    case DType::float32: return node.constant<float>(operand)[0];
    case DType::float16: return static_cast<float>(node.constant<Float16>(operand)[0]);
    case DType::bfloat16: return static_cast<float>(node.constant<BFloat16>(operand)[0]);
    default: return std::nullopt;
  }
}

/// A multiplication or a division by a constant that is finite, and neither zero nor subnormal.
struct Scaling {
  float number;
  bool divides;

  float factor() const { return divides ? 1 / number : number; }
  /// Whether multiplying by `factor` gives what the node gives. For a division, that takes a power of two: 41 * (1 /
  /// 41) is less than 1 in float32, so a Floor after it would see another number.
  bool has_exact_factor() const {
    int exponent = 0;
    return !divides || std::abs(std::frexp(number, &exponent)) == 0.5F;
  }
};

/// The scaling, if the node is a Mul or a Div of `value` by such a constant, and keeps its rank.
inline std::optional<Scaling> match_scaling(Node node, Tensor value) {
  const bool divides = node.is("Div") && node.input(0) == value;
  if ((!divides && !node.is("Mul")) || node.output().rank() != value.rank()) {
    return std::nullopt;
  }
  const std::optional<float> number = scalar_constant(node, other_input(node, value));
  return number && std::isnormal(*number) ? std::optional(Scaling{*number, divides}) : std::nullopt;
}

/// Whether the node's output has the bytes of its first input.
inline bool only_reshapes(Node node) {
  return node.is("Reshape") || node.is("Flatten") || node.is("Squeeze") || node.is("Unsqueeze") ||
         node.is("Identity") || (node.is("Cast") && node.input(0).dtype() == node.output().dtype());
}

/// The producer of a value that has just one reader.
inline Node private_producer(const Graph& graph, Tensor value) {
  return graph.sole_consumer(value) ? graph.producer(value) : Node();
}

/// Whether no other node reads the value, and it is no result of the graph.
inline bool is_read_only_by(const Graph& graph, Tensor value, std::span<const Node> readers) {
  for (std::size_t index = 0; index < graph.consumer_count(value); ++index) {
    if (std::ranges::find(readers, graph.consumer(value, index)) == readers.end()) {
      return false;
    }
  }
  return !value.is_result();
}

/// For a kernel that serves fused and single nodes alike: a node that is not fused counts as its own one member.
inline std::size_t members_of(Node node) { return std::max<std::size_t>(node.member_count(), 1); }
inline Node member_of(Node node, std::size_t index) { return node.member_count() == 0 ? node : node.member(index); }

/// The position of an item in a list, such as a fusion's inputs. A new item is added at the end.
template <typename Item>
std::size_t enlist(std::vector<Item>& list, const Item& item) {
  const auto position = static_cast<std::size_t>(std::ranges::find(list, item) - list.begin());
  if (position == list.size()) {
    list.push_back(item);
  }
  return position;
}

/// A name such as "Conv+Add+Relu". The many QuantizeLinear and DequantizeLinear nodes of a QDQ model show as one word.
inline std::string fusion_name(std::span<const Node> members) {
  std::string name;
  bool is_quantized = false;
  for (const Node member : members) {
    if (member.is("QuantizeLinear") || member.is("DequantizeLinear")) {
      is_quantized = true;
    } else {
      name += name.empty() ? "" : "+";
      name += member.op();
    }
  }
  return is_quantized ? "Quantized" + name : name;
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
