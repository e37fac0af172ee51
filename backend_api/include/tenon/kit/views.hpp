// Strided views, and the operators that only move data written as copies between such views.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "tenon/kit/node.hpp"
#include "tenon/kit/strides.hpp"

namespace tenon::kit {

/// Elements of a tensor seen as an array, as with PyTorch's `as_strided`. Strides and the offset count elements, and a
/// stride may be zero or negative.
struct StridedView {
  std::vector<std::int64_t> shape;
  Strides strides;
  std::int64_t offset = 0;

  /// A whole tensor that is stored in row-major order.
  static StridedView contiguous(Sizes sizes) { return {{sizes.begin(), sizes.end()}, contiguous_strides(sizes)}; }
  /// A whole tensor [N, C, spatial...] that is stored as NHWC.
  static StridedView channels_last(Sizes sizes) { return {{sizes.begin(), sizes.end()}, channels_last_strides(sizes)}; }

  bool operator==(const StridedView&) const = default;

  /// Axis i of the result is axis `order[i]` of this view.
  StridedView permuted(Sizes order) const {
    return {kit::permuted(shape, order), kit::permuted(strides, order), offset};
  }
  /// Repeated as NumPy would repeat it.
  StridedView broadcast(Sizes wider) const {
    return {{wider.begin(), wider.end()}, broadcast_strides(shape, strides, wider.size()), offset};
  }
  /// Keeps `count` elements of one axis, from `start` on and `step` apart.
  StridedView sliced(std::size_t axis, std::int64_t start, std::int64_t count, std::int64_t step = 1) const {
    StridedView view = *this;
    view.shape[axis] = count;
    view.offset += start * strides[axis];
    // A step that is never taken may be too large to multiply.
    view.strides[axis] *= count > 1 ? step : 1;
    return view;
  }
  /// Splits one axis into two, of which the first has the size `outer`. That is a divisor of its size, and not 0.
  StridedView unflattened(std::ptrdiff_t axis, std::int64_t outer) const {
    StridedView view = *this;
    view.shape[axis] /= outer;
    view.strides.insert(view.strides.begin() + axis, strides[axis] * view.shape[axis]);
    view.shape.insert(view.shape.begin() + axis, outer);
    return view;
  }
  /// Keeps the axes from `begin` up to `end`.
  StridedView axes(std::size_t begin, std::size_t end) const {
    return {{shape.data() + begin, shape.data() + end}, {strides.data() + begin, strides.data() + end}, offset};
  }
};

/// A copy from a view of one of a node's inputs to a view, of the same shape, of one of its outputs.
struct ViewCopy {
  StridedView source;
  StridedView target;
  std::size_t input = 0;
  std::size_t output = 0;
};

namespace detail {

inline ViewCopy slice_copy(Node node, StridedView source, const StridedView& target) {
  const Sizes starts = node.integers("starts");
  const Sizes steps = node.integers("steps");
  for (std::size_t axis = 0; axis < target.shape.size(); ++axis) {
    source = source.sliced(axis, starts[axis], target.shape[axis], steps[axis]);
  }
  return {std::move(source), target};
}

/// Each axis becomes two: one that counts the repeats, along which the source stands still, and then the input's own.
inline ViewCopy tile_copy(StridedView source, StridedView target) {
  for (std::ptrdiff_t axis = std::ssize(source.shape); axis-- > 0;) {
    target = target.unflattened(axis, target.shape[axis] / source.shape[axis]);
    source = source.unflattened(axis, 1);
  }
  return {source.broadcast(target.shape), target};
}

/// Sees both sides of DepthToSpace or SpaceToDepth as [batch, channel, row, row in block, column, column in block].
inline ViewCopy block_shuffle_copy(Node node, const StridedView& source, const StridedView& target) {
  const bool to_space = node.is("DepthToSpace");
  const StridedView& deep = to_space ? source : target;
  const StridedView& wide = to_space ? target : source;
  const std::int64_t block = node.integer("blocksize");
  const StridedView in_wide = wide.unflattened(3, deep.shape[3]).unflattened(2, deep.shape[2]);
  const StridedView in_deep =
      node.has("mode") && node.text("mode") == "CRD"
          ? deep.unflattened(1, wide.shape[1]).unflattened(2, block).permuted({{0, 1, 4, 2, 5, 3}})
          : deep.unflattened(1, block).unflattened(2, block).permuted({{0, 3, 4, 1, 5, 2}});
  return to_space ? ViewCopy{in_deep, in_wide} : ViewCopy{in_wide, in_deep};
}

/// Concat and Split, where the parts lie one after another in the whole.
inline std::vector<ViewCopy> part_copies(Node node, const StridedView& whole, std::span<const StridedView> parts) {
  const auto axis = static_cast<std::size_t>(node.integer("axis"));
  std::vector<ViewCopy> copies;
  std::int64_t start = 0;
  for (std::size_t index = 0; index < parts.size(); ++index) {
    const StridedView& part = parts[index];
    if (product(part.shape) > 0) {
      const StridedView place = whole.sliced(axis, start, part.shape[axis]);
      copies.push_back(node.is("Concat") ? ViewCopy{part, place, index, 0} : ViewCopy{place, part, 0, index});
      start += part.shape[axis];
    }
  }
  return copies;
}

}  // namespace detail

/// The copies that compute a Concat, DepthToSpace, Expand, Slice, SpaceToDepth, Split, Tile or Transpose whose sizes
/// are known. The backend chooses the layouts, and gives a view of each output and of each input that holds data: all
/// of Concat's, and otherwise the first. No copy is empty.
inline std::vector<ViewCopy> copies_of(Node node, std::span<const StridedView> inputs,
                                       std::span<const StridedView> outputs) {
  const StridedView& source = inputs.front();
  const StridedView& target = outputs.front();
  if (node.is("Concat")) {
    return detail::part_copies(node, target, inputs);
  }
  if (node.is("Split")) {
    return detail::part_copies(node, source, outputs);
  }
  if (product(target.shape) == 0) {
    return {};
  }
  if (node.is("Transpose")) {
    return {{source.permuted(node.integers("perm")), target}};
  }
  if (node.is("Expand")) {
    return {{source.broadcast(target.shape), target}};
  }
  if (node.is("Slice")) {
    return {detail::slice_copy(node, source, target)};
  }
  if (node.is("Tile")) {
    return {detail::tile_copy(source, target)};
  }
  if (node.is("DepthToSpace") || node.is("SpaceToDepth")) {
    return {detail::block_shuffle_copy(node, source, target)};
  }
  unsupported(node.op(), " is not a strided copy");
}

}  // namespace tenon::kit
