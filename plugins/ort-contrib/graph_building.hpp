// Short runs of nodes that recur in the decompositions, and their checks of a node.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "tenon/kit/builder.hpp"
#include "tenon/kit/node.hpp"

namespace tenon::ort_contrib {

using Integers = std::vector<std::int64_t>;

/// The value itself, if the addend is omitted.
inline kit::Tensor plus(const kit::Builder& builder, kit::Tensor value, kit::Tensor addend) {
  return addend ? builder.op("Add", {value, addend}) : value;
}

inline kit::Tensor unsqueeze(const kit::Builder& builder, kit::Tensor value, const Integers& axes) {
  return builder.op("Unsqueeze", {value, builder.integers(axes)});
}

/// One of the value's sizes, with rank 0.
inline kit::Tensor size_of(const kit::Builder& builder, kit::Tensor value, std::int64_t axis) {
  return builder.op("Gather", {builder.op("Shape", {value}), builder.scalar(axis)});
}

/// 0, 1, 2 and so on, up to but without `count`.
inline kit::Tensor positions(const kit::Builder& builder, kit::Tensor count) {
  return builder.op("Range", {builder.scalar(std::int64_t{0}), count, builder.scalar(std::int64_t{1})});
}

inline std::int64_t known_rank(const char* what, kit::Tensor value) {
  if (value.rank() < 0) {
    kit::unsupported("the rank of ", what, " must be known at load");
  }
  return value.rank();
}

/// The attributes of a window, to pass on to a convolution or a pool.
inline std::vector<kit::Attribute> window_settings(kit::Node node) {
  std::vector<kit::Attribute> settings{{"auto_pad", std::string(node.text("auto_pad"))}};
  for (const char* name : {"kernel_shape", "strides", "dilations", "pads"}) {
    if (node.has(name)) {
      settings.emplace_back(name, node.integers(name));
    }
  }
  return settings;
}

inline void decline_flag(kit::Node node, const char* name) {
  if (node.flag(name)) {
    kit::unsupported(name, " is not supported");
  }
}

/// Declines the node if it has any of these inputs.
inline void decline_inputs(kit::Node node, std::initializer_list<std::pair<std::size_t, const char*>> inputs) {
  for (const auto& [position, name] : inputs) {
    if (node.input(position)) {
      kit::unsupported("the input ", name, " is not supported");
    }
  }
}

}  // namespace tenon::ort_contrib
