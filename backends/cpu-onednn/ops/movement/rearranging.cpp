// Writes each operator that rearranges elements as strided copies.
#include <algorithm>
#include <memory>
#include <vector>

#include "layouts/channels_last.hpp"
#include "ops/movement/kernels.hpp"
#include "ops/movement/rearrangement.hpp"

namespace tenon::cpu {
namespace {

using Origin = Rearrangement::Origin;

/// A Transpose moves nothing if its input, as it is stored, is the output with its channels last.
kit::StridedView write_transposed(const kit::Preparation& node, const Rearrangement& moves,
                                  const kit::StridedView& input) {
  const kit::Sizes shape = node.output().shape();
  const bool has_channels_last =
      layouts_differ(shape) && input.permuted(node.integers("perm")) == stored_view(shape, true);
  return moves.write(node, 0, has_channels_last);
}

std::unique_ptr<kit::Prepared> prepare_copies(const kit::Preparation& node) {
  auto moves = std::make_unique<Rearrangement>(node);
  std::vector<kit::StridedView> inputs(node.is("Concat") ? node.input_count() : 1);
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    inputs[index] = moves->read(node, index);
  }
  node.skip_inputs_from(inputs.size());
  std::vector<kit::StridedView> outputs(node.output_count());
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    if (!node.output(index)) {
      kit::unsupported("needs every output, to know the size of each part");
    }
    if (node.is("Concat")) {
      outputs[index] = moves->extend(node, node.integer("axis"));
    } else {
      outputs[index] = node.is("Transpose") ? write_transposed(node, *moves, inputs[0]) : moves->write(node, index);
    }
  }
  for (const kit::ViewCopy& copy : kit::copies_of(node, inputs, outputs)) {
    moves->add(copy);
  }
  moves->allow_in_place(node);
  return moves;
}

/// Where a margin of `width` along an axis is read from, within the elements that it lies before or after.
kit::StridedView margin_source(std::string_view mode, const kit::StridedView& inside, std::size_t axis,
                               std::int64_t width, bool before) {
  const std::int64_t kept = inside.shape[axis];
  if (kept == 0 || (mode != "edge" && width >= kept)) {
    kit::unsupported("a margin of ", width, " must be narrower than the ", kept, " elements that it repeats");
  }
  if (mode == "wrap") {
    return inside.sliced(axis, before ? kept - width : 0, width);
  }
  if (mode == "reflect") {
    return inside.sliced(axis, before ? width : kept - 2, width, -1);
  }
  return inside.sliced(axis, before ? 0 : kept - 1, width, 0);
}

/// Copies what is not cropped of the input, then grows the filled box by the two margins of one axis after another.
std::unique_ptr<kit::Prepared> prepare_pad(const kit::Preparation& node) {
  std::vector<std::int64_t> pads(node.integers("pads").begin(), node.integers("pads").end());
  const std::string_view mode = node.text("mode");
  const std::size_t rank = pads.size() / 2;
  auto moves = std::make_unique<Rearrangement>(node);
  kit::StridedView input = moves->read(node, 0);
  kit::StridedView filled = moves->write(node);
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const std::int64_t first = std::max<std::int64_t>(-pads[axis], 0);
    const std::int64_t kept = input.shape[axis] - first + std::min<std::int64_t>(pads[rank + axis], 0);
    if (kept < 0) {
      kit::unsupported("crops more than the input has");
    }
    input = input.sliced(axis, first, kept);
    pads[axis] += first;
    pads[rank + axis] = std::max<std::int64_t>(pads[rank + axis], 0);
    filled = filled.sliced(axis, pads[axis], kept);
  }
  moves->add({input, filled});

  for (std::size_t axis = rank; axis-- > 0;) {
    for (const bool before : {true, false}) {
      const std::int64_t width = pads[before ? axis : rank + axis];
      const kit::StridedView margin = filled.sliced(axis, before ? -width : filled.shape[axis], width);
      if (mode == "constant") {
        moves->add({.source = kit::StridedView().broadcast(margin.shape), .target = margin, .input = 2},
                   node.input(2) ? Origin::input : Origin::zero);
      } else if (width > 0) {
        moves->add({margin_source(mode, filled, axis, width, before), margin}, Origin::output);
      }
    }
    filled = filled.sliced(axis, -pads[axis], node.output().shape()[axis]);
  }
  return moves;
}

}  // namespace

void add_rearranging_kernels(kit::Registry& registry) {
  for (const char* op : {"DepthToSpace", "Expand", "Slice", "Split", "Tile", "Transpose"}) {
    registry.kernel(op, {.supports = refuse_unless_movable, .prepare = prepare_copies});
  }
  for (const char* op : {"Concat", "SpaceToDepth"}) {
    registry.kernel({"", op, 2}, {.supports = refuse_unless_movable, .prepare = prepare_copies});
  }
  registry.kernel("Pad", {.supports = refuse_unless_movable, .prepare = prepare_pad});
}

}  // namespace tenon::cpu
