// Writes each operator that rearranges elements as strided copies.
#include <algorithm>
#include <memory>
#include <vector>

#include "movement/kernels.hpp"
#include "movement/rearrangement.hpp"

namespace tenon::cpu {
namespace {

using Shape = std::vector<std::int64_t>;

/// The core has resolved the inputs that hold sizes and positions.
void skip_inputs_after_first(const kit::Preparation& node) {
  for (std::size_t index = 1; index < node.input_count(); ++index) {
    if (node.input(index)) {
      node.skip_input(index);
    }
  }
}

void transpose(const kit::Preparation& node, Rearrangement& moves) {
  const kit::Sizes shape = node.output().shape();
  Region source = moves.read(node, 0);
  source.strides = permuted(source.strides, node.integers("perm"));
  const bool has_channels_last = layouts_differ(shape) && source.strides == stored_strides(shape, true);
  if (moves.copy(shape, source, moves.write(node, 0, has_channels_last)).is_plain()) {
    node.allow_in_place(0, 0);
  }
}

void concat(const kit::Preparation& node, Rearrangement& moves) {
  const std::int64_t axis = node.integer("axis");
  std::vector<Region> sources;
  sources.reserve(node.input_count());
  for (std::size_t index = 0; index < node.input_count(); ++index) {
    sources.push_back(moves.read(node, index));
  }
  Region target = moves.write(node);
  for (const Region& source : sources) {
    const kit::Tensor input = node.input(source.operand);
    if (input.count() > 0) {
      moves.copy(input.shape(), source, target);
      target = target.shifted(axis, input.size(axis));
    }
  }
}

void split(const kit::Preparation& node, Rearrangement& moves) {
  const std::int64_t axis = node.integer("axis");
  Region source = moves.read(node, 0);
  for (std::size_t index = 0; index < node.output_count(); ++index) {
    const kit::Tensor output = node.output(index);
    if (!output) {
      kit::unsupported("needs every output, to know the size of each part");
    }
    moves.copy(output.shape(), source, moves.write(node, index));
    source = source.shifted(axis, output.size(axis));
  }
  skip_inputs_after_first(node);
}

void slice(const kit::Preparation& node, Rearrangement& moves) {
  const kit::Sizes shape = node.output().shape();
  const kit::Sizes starts = node.integers("starts");
  const kit::Sizes steps = node.integers("steps");
  Region source = moves.read(node, 0);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    source.offset += starts[axis] * source.strides[axis];
    // A step that is never taken may be as large as an int64.
    source.strides[axis] *= shape[axis] > 1 ? steps[axis] : 0;
  }
  moves.copy(shape, source, moves.write(node));
  skip_inputs_after_first(node);
}

void expand(const kit::Preparation& node, Rearrangement& moves) {
  const kit::Sizes shape = node.output().shape();
  Region source = moves.read(node, 0);
  source.strides = broadcast_strides(node.input(0).shape(), source.strides, shape.size());
  if (moves.copy(shape, source, moves.write(node)).is_plain()) {
    node.allow_in_place(0, 0);
  }
  skip_inputs_after_first(node);
}

void tile(const kit::Preparation& node, Rearrangement& moves) {
  const Region input = moves.read(node, 0);
  const Region output = moves.write(node);
  Shape shape;
  Region source{input.side};
  Region target{output.side};
  for (std::int64_t axis = 0; axis < node.output().rank(); ++axis) {
    const std::int64_t size = node.input(0).size(axis);
    shape.insert(shape.end(), {node.output().size(axis) / size, size});
    source.strides.insert(source.strides.end(), {0, input.strides[axis]});
    target.strides.insert(target.strides.end(), {size * output.strides[axis], output.strides[axis]});
  }
  moves.copy(shape, source, target);
  skip_inputs_after_first(node);
}

/// Sees both sides of DepthToSpace and SpaceToDepth as [batch, channel, row, row in block, column, column in block].
void exchange_depth_and_space(const kit::Preparation& node, Rearrangement& moves) {
  const bool to_space = node.is("DepthToSpace");
  const std::int64_t block = node.integer("blocksize");
  Region source = moves.read(node, 0);
  Region target = moves.write(node);
  const kit::Tensor deep_tensor = to_space ? node.input(0) : node.output();
  const std::int64_t channels = deep_tensor.size(1) / (block * block);
  const bool channel_first = node.has("mode") && node.text("mode") == "CRD";
  Strides& deep = (to_space ? source : target).strides;
  Strides& wide = (to_space ? target : source).strides;
  const std::int64_t channel_stride = channel_first ? block * block * deep[1] : deep[1];
  const std::int64_t block_stride = channel_first ? deep[1] : channels * deep[1];
  deep = {deep[0], channel_stride, deep[2], block * block_stride, deep[3], block_stride};
  wide = {wide[0], wide[1], block * wide[2], wide[2], block * wide[3], wide[3]};
  moves.copy(Shape{deep_tensor.size(0), channels, deep_tensor.size(2), block, deep_tensor.size(3), block}, source,
             target);
}

/// Where a margin of `width` is read from, in an output whose `kept` elements along `axis` start at `inside`.
Region margin_source(std::string_view mode, const Region& inside, std::int64_t axis, std::int64_t kept,
                     std::int64_t width, bool before) {
  if (kept == 0 || (mode != "edge" && width >= kept)) {
    kit::unsupported("a margin of ", width, " must be narrower than the ", kept, " elements that it repeats");
  }
  if (mode == "wrap") {
    return inside.shifted(axis, before ? kept - width : 0);
  }
  const bool reflects = mode == "reflect";
  Region source = inside.shifted(axis, reflects ? (before ? width : kept - 2) : (before ? 0 : kept - 1));
  source.strides[axis] *= reflects ? -1 : 0;
  return source;
}

/// Copies the input, then grows the filled box by the two margins of one axis after another.
void pad(const kit::Preparation& node, Rearrangement& moves) {
  const kit::Sizes pads = node.integers("pads");
  if (std::any_of(pads.begin(), pads.end(), [](std::int64_t width) { return width < 0; })) {
    kit::unsupported("does not crop");
  }
  const std::string_view mode = node.text("mode");
  const std::int64_t rank = node.output().rank();
  Shape box(node.input(0).shape().begin(), node.input(0).shape().end());
  const Region input = moves.read(node, 0);
  Region filled = moves.write(node);
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    filled = filled.shifted(axis, pads[axis]);
  }
  moves.copy(box, input, filled);

  const Region constant{node.input(2) ? Region::Side::input : Region::Side::zeros, 2, Strides(rank, 0)};
  for (std::int64_t axis = rank; axis-- > 0;) {
    const std::int64_t kept = box[axis];
    for (const bool before : {true, false}) {
      const std::int64_t width = pads[before ? axis : rank + axis];
      if (width > 0) {
        box[axis] = width;
        const Region source = mode == "constant" ? constant : margin_source(mode, filled, axis, kept, width, before);
        moves.copy(box, source, filled.shifted(axis, before ? -width : kept));
      }
    }
    box[axis] = node.output().size(axis);
    filled = filled.shifted(axis, -pads[axis]);
  }
}

}  // namespace

void add_rearranging_kernels(kit::Registry& registry) {
  const auto add = [&](const char* op, void (*describe)(const kit::Preparation&, Rearrangement&)) {
    const auto prepare = [describe](const kit::Preparation& node) {
      auto moves = std::make_unique<Rearrangement>(node);
      describe(node, *moves);
      return moves;
    };
    registry.kernel(op, {.supports = refuse_unless_movable, .prepare = prepare});
  };
  add("Concat", concat);
  add("DepthToSpace", exchange_depth_and_space);
  add("Expand", expand);
  add("Pad", pad);
  add("Slice", slice);
  add("SpaceToDepth", exchange_depth_and_space);
  add("Split", split);
  add("Tile", tile);
  add("Transpose", transpose);
}

}  // namespace tenon::cpu
