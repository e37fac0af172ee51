// Questions that passes and fused kernels ask about nodes.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <vector>

#include "tenon/kit/graph.hpp"
#include "widened.hpp"

namespace tenon::cpu {

/// The value of a float32 or float16 constant with one element.
inline std::optional<float> scalar_constant(kit::Node node, kit::Tensor value) {
  if (!value || !value.is_constant() || !is_real(value.dtype()) || value.count() != 1) {
    return std::nullopt;
  }
  return real_constant(node, value).front();
}

/// The input of a binary node that is not `value`; `value` itself if it is both.
inline kit::Tensor other_input(kit::Node node, kit::Tensor value) { return node.input(node.input(0) == value ? 1 : 0); }

/// The factor, if the node multiplies or divides `value` by an ordinary constant number and keeps its rank.
inline std::optional<float> scaling_of(kit::Node node, kit::Tensor value) {
  const bool divides = node.is("Div") && node.input(0) == value;
  if ((!divides && !node.is("Mul")) || node.output().rank() != value.rank()) {
    return std::nullopt;
  }
  const std::optional<float> number = scalar_constant(node, other_input(node, value));
  return number && std::isnormal(*number) ? std::optional(divides ? 1 / *number : *number) : std::nullopt;
}

/// Whether the node's output has the bytes of its first input.
inline bool only_reshapes(kit::Node node) {
  return node.is("Reshape") || node.is("Flatten") || node.is("Squeeze") || node.is("Unsqueeze") ||
         node.is("Identity") || (node.is("Cast") && node.input(0).dtype() == node.output().dtype());
}

/// The producer of a value that has just one reader.
inline kit::Node private_producer(const kit::Graph& graph, kit::Tensor value) {
  return graph.sole_consumer(value) ? graph.producer(value) : kit::Node();
}

/// A node that is not fused counts as its own single member.
inline std::size_t members_of(kit::Node node) { return std::max<std::size_t>(node.member_count(), 1); }
inline kit::Node member_of(kit::Node node, std::size_t index) {
  return node.member_count() == 0 ? node : node.member(index);
}

/// The position of an item in a list, to which it is added if it is new.
template <typename Item>
std::size_t enlist(std::vector<Item>& list, const Item& item) {
  const auto position = static_cast<std::size_t>(std::find(list.begin(), list.end(), item) - list.begin());
  if (position == list.size()) {
    list.push_back(item);
  }
  return position;
}

}  // namespace tenon::cpu
