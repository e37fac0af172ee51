// Runs of nodes that rearrange axes whose sizes may be unknown at load.
#pragma once

#include <cstdint>
#include <vector>

#include "graph_building.hpp"

namespace tenon::ort_contrib::axes {

inline constexpr std::int64_t past_the_last = INT64_MAX;

/// The sizes of the axes from `begin` up to but without `end`, as a list.
inline kit::Tensor sizes(const kit::Builder& builder, kit::Tensor value, std::int64_t begin,
                         std::int64_t end = past_the_last) {
  return builder.op("Shape", {value}, {{"start", begin}, {"end", end}});
}

/// One size, as a list.
inline kit::Tensor size(const kit::Builder& builder, kit::Tensor value, std::int64_t axis) {
  return sizes(builder, value, axis, axis == -1 ? past_the_last : axis + 1);
}

/// To the sizes of several lists in a row, in which 0 is a size like any other.
inline kit::Tensor reshape(const kit::Builder& builder, kit::Tensor value, const std::vector<kit::Tensor>& lists) {
  return builder.op("Reshape", {value, builder.op("Concat", lists, {{"axis", 0}})}, {{"allowzero", 1}});
}

/// Cuts the last axis into pieces whose size is given as a list of one.
inline kit::Tensor split_last(const kit::Builder& builder, kit::Tensor value, kit::Tensor piece) {
  const kit::Tensor count = builder.op("Div", {size(builder, value, -1), piece});
  return reshape(builder, value, {sizes(builder, value, 0, -1), count, piece});
}

/// Makes one axis of the last two.
inline kit::Tensor merge_last(const kit::Builder& builder, kit::Tensor value) {
  const kit::Tensor merged = builder.op("Mul", {size(builder, value, -2), size(builder, value, -1)});
  return reshape(builder, value, {sizes(builder, value, 0, -2), merged});
}

inline kit::Tensor transpose(const kit::Builder& builder, kit::Tensor value, const Integers& order) {
  return builder.op("Transpose", {value}, {{"perm", order}});
}

/// The bounds are lists of one. An omitted value stays omitted.
inline kit::Tensor slice(const kit::Builder& builder, kit::Tensor value, std::int64_t axis, kit::Tensor begin,
                         kit::Tensor end, std::int64_t step = 1) {
  return value ? builder.op("Slice", {value, begin, end, builder.integers({axis}), builder.integers({step})}) : value;
}

}  // namespace tenon::ort_contrib::axes
