// The operators that are strided copies: Transpose, Slice, Expand, Tile, Concat, Split and the block shuffles.
#include <utility>

#include "families.hpp"
#include "kernels/copies.hpp"

namespace tenon::cuda {
namespace {

std::unique_ptr<kit::Prepared> launcher(Copies copies) {
  return kit::prepared([copies = std::move(copies)](const kit::Call& call) { copies.run(call); });
}

/// Fills the one output from a view of the first input.
std::unique_ptr<kit::Prepared> copy_of(const kit::Preparation& node, const View& from, const View& to) {
  skip_inputs_from(node, 1);
  Copies copies;
  copies.add(node.output().dtype(), 0, from, 0, to);
  // As when heads are transposed with a single position. In place, there is nothing to launch.
  if (copies.is_plain()) {
    node.allow_in_place(0, 0);
  }
  return launcher(std::move(copies));
}

View make_in(const kit::Preparation& node, std::size_t output, const tenon_layout* layout) {
  node.make_layout(output, layout);
  return View::of(node.output(output).shape(), layout);
}

std::unique_ptr<kit::Prepared> transpose(const kit::Preparation& node) {
  return copy_of(node, take_as_it_arrives(node, 0).permuted(node.integers("perm")), View::of(node.output().shape()));
}

std::unique_ptr<kit::Prepared> slice(const kit::Preparation& node) {
  View from = take_as_it_arrives(node, 0);
  const View to = make_in(node, 0, node.arriving_layout(0));
  from.shape = to.shape;
  for (std::size_t axis = 0; axis < to.shape.size(); ++axis) {
    from.offset += node.integers("starts")[axis] * from.strides[axis];
    // A step that is never taken may be huge.
    from.strides[axis] *= to.shape[axis] > 1 ? node.integers("steps")[axis] : 0;
  }
  return copy_of(node, from, to);
}

std::unique_ptr<kit::Prepared> expand(const kit::Preparation& node) {
  const kit::Sizes shape = node.output().shape();
  return copy_of(node, take_as_it_arrives(node, 0).broadcast(shape), View::of(shape));
}

std::unique_ptr<kit::Prepared> tile(const kit::Preparation& node) {
  const View input = take_as_it_arrives(node, 0);
  View from;
  for (std::size_t axis = 0; axis < input.shape.size(); ++axis) {
    from.shape.insert(from.shape.end(), {node.output().shape()[axis] / input.shape[axis], input.shape[axis]});
    from.strides.insert(from.strides.end(), {0, input.strides[axis]});
  }
  return copy_of(node, from, View::of(from.shape));
}

/// DepthToSpace and SpaceToDepth. Both tensors are seen as [N, C, H, row in block, W, column in block].
std::unique_ptr<kit::Prepared> shuffle_blocks(const kit::Preparation& node) {
  const bool spreads = node.is("DepthToSpace");
  const View from = take_as_it_arrives(node, 0);
  const View to = make_in(node, 0, node.arriving_layout(0));
  const View& deep = spreads ? from : to;
  const View& wide = spreads ? to : from;
  const std::int64_t block = node.integer("blocksize");
  const Integers shape{wide.shape[0], wide.shape[1], deep.shape[2], block, deep.shape[3], block};
  const bool blocks_lead = !spreads || node.text("mode") == "DCR";
  const std::int64_t channel_step = deep.strides[1] * (blocks_lead ? 1 : block * block);
  const std::int64_t block_step = deep.strides[1] * (blocks_lead ? wide.shape[1] : 1);
  const View in_deep{shape,
                     {deep.strides[0], channel_step, deep.strides[2], block * block_step, deep.strides[3], block_step}};
  const View in_wide{shape,
                     {wide.strides[0], wide.strides[1], block * wide.strides[2], wide.strides[2],
                      block * wide.strides[3], wide.strides[3]}};
  return spreads ? copy_of(node, in_deep, in_wide) : copy_of(node, in_wide, in_deep);
}

/// Gives the part of the whole that has this shape, and moves the whole's offset past it.
View take_part(View& whole, std::int64_t axis, const Integers& shape) {
  View part{shape, whole.strides, whole.offset};
  whole.offset += shape[axis] * whole.strides[axis];
  return part;
}

std::unique_ptr<kit::Prepared> concat(const kit::Preparation& node) {
  View whole = make_in(node, 0, node.arriving_layout(0));
  Copies copies;
  for (std::size_t input = 0; input < node.input_count(); ++input) {
    const View part = take_as_it_arrives(node, input);
    if (node.input(input).count() > 0) {
      copies.add(node.output().dtype(), input, part, 0, take_part(whole, node.integer("axis"), part.shape));
    }
  }
  return launcher(std::move(copies));
}

std::unique_ptr<kit::Prepared> split(const kit::Preparation& node) {
  skip_inputs_from(node, 1);
  View whole = take_as_it_arrives(node, 0);
  Copies copies;
  for (std::size_t output = 0; output < node.output_count(); ++output) {
    if (!node.output(output)) {
      kit::unsupported("a part is omitted");
    }
    const View part = make_in(node, output, node.arriving_layout(0));
    copies.add(node.input(0).dtype(), 0, take_part(whole, node.integer("axis"), part.shape), output, part);
  }
  return launcher(std::move(copies));
}

}  // namespace

void add_rearranging_kernels(kit::Registry& registry) {
  registry.kernel(on_cuda("Concat"), {.supports = refuse_unmovable, .prepare = concat});
  registry.kernel(on_cuda("DepthToSpace"), {.supports = refuse_unmovable, .prepare = shuffle_blocks});
  registry.kernel(on_cuda("Expand"), {.supports = refuse_unmovable, .prepare = expand});
  registry.kernel(on_cuda("Slice"), {.supports = refuse_unmovable, .prepare = slice});
  registry.kernel(on_cuda("SpaceToDepth"), {.supports = refuse_unmovable, .prepare = shuffle_blocks});
  registry.kernel(on_cuda("Split"), {.supports = refuse_unmovable, .prepare = split});
  registry.kernel(on_cuda("Tile"), {.supports = refuse_unmovable, .prepare = tile});
  registry.kernel(on_cuda("Transpose"), {.supports = refuse_unmovable, .prepare = transpose});
}

}  // namespace tenon::cuda
