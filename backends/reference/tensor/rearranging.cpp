// Kernels that reorder or repeat elements in a fixed pattern.
#include <vector>

#include "elements.hpp"
#include "indices.hpp"
#include "tenon/kit/broadcast.hpp"
#include "tenon/kit/strides.hpp"
#include "tensor/kernels.hpp"
#include "tensor/target.hpp"

namespace tenon::reference {
namespace {

/// Sees the input as having this shape, and copies it with its axes in this order.
void copy_permuted(const kit::Call& call, kit::Sizes shape, kit::Sizes order) {
  const Integers input_strides = kit::contiguous_strides(shape);
  Integers sizes;
  Integers strides;
  for (const std::int64_t axis : order) {
    sizes.push_back(shape[axis]);
    strides.push_back(input_strides[axis]);
  }
  Target(call.output()).copy_strided(call.input(0), sizes, strides);
}

void transpose(const kit::Call& call) { copy_permuted(call, call.input(0).shape(), call.node().integers("perm")); }

void depth_to_space(const kit::Call& call) {
  const std::int64_t block = call.node().integer("blocksize");
  const kit::Sizes input = call.input(0).shape();
  const std::int64_t depth = call.output().size(1);
  if (call.node().text("mode") == "DCR") {
    copy_permuted(call, Integers{input[0], block, block, depth, input[2], input[3]}, Integers{0, 3, 4, 1, 5, 2});
  } else {
    copy_permuted(call, Integers{input[0], depth, block, block, input[2], input[3]}, Integers{0, 1, 4, 2, 5, 3});
  }
}

void space_to_depth(const kit::Call& call) {
  const std::int64_t block = call.node().integer("blocksize");
  const kit::Sizes output = call.output().shape();
  const std::int64_t depth = call.input(0).size(1);
  const Integers order = call.node().text("mode") == "DCR" ? Integers{0, 3, 5, 1, 2, 4} : Integers{0, 1, 3, 5, 2, 4};
  copy_permuted(call, Integers{output[0], depth, output[2], block, output[3], block}, order);
}

void expand(const kit::Call& call) {
  const kit::Sizes shape = call.output().shape();
  Target(call.output()).copy_strided(call.input(0), shape, kit::broadcast_strides(call.input(0).shape(), shape));
}

/// Each axis becomes two: one that counts the repeats and moves nowhere, then the input's own.
void tile(const kit::Call& call) {
  const kit::Sizes input = call.input(0).shape();
  const Integers input_strides = kit::contiguous_strides(input);
  Integers sizes;
  Integers strides;
  for (std::size_t axis = 0; axis < input.size(); ++axis) {
    sizes.insert(sizes.end(), {call.output().shape()[axis] / input[axis], input[axis]});
    strides.insert(strides.end(), {0, input_strides[axis]});
  }
  Target(call.output()).copy_strided(call.input(0), sizes, strides);
}

void reverse_sequence(const kit::Call& call) {
  const kit::Tensor input = call.input(0);
  const std::int64_t batch_axis = call.node().integer("batch_axis");
  const std::int64_t time_axis = call.node().integer("time_axis");
  const std::int64_t steps = input.size(time_axis);
  const Integers lengths = read_integers(call.input(1));
  const Integers strides = kit::contiguous_strides(input.shape());
  const Target target(call.output());
  for (std::int64_t batch = 0; batch < std::ssize(lengths); ++batch) {
    const std::int64_t length = lengths[batch];
    if (length < 0 || length > steps) {
      kit::invalid("sequence length ", length, " is out of range for ", steps, " time steps");
    }
    const auto at = [&](std::int64_t step) { return (batch * strides[batch_axis]) + (step * strides[time_axis]); };
    for (std::int64_t step = 0; step < steps; ++step) {
      target.copy(at(step), input, at(step < length ? length - 1 - step : step), strides[1]);
    }
  }
}

void trilu(const kit::Call& call) {
  const kit::Tensor input = call.input(0);
  const std::int64_t rows = input.size(-2);
  const std::int64_t columns = input.size(-1);
  const std::int64_t diagonal = call.input(1) ? read_one<std::int64_t>(call.input(1)) : 0;
  const bool is_upper = call.node().flag("upper");
  const Target target(call.output());
  target.clear();
  for (std::int64_t position = 0; position < input.count(); ++position) {
    const std::int64_t offset = (position % columns) - (position / columns % rows);
    if (is_upper ? offset >= diagonal : offset <= diagonal) {
      target.copy(position, input, position);
    }
  }
}

void bit_cast(const kit::Call& call) {
  Target(call.output()).copy_all(call.input(0));
  if (call.output().dtype() == DType::boolean) {
    for (std::uint8_t& flag : call.output().elements<std::uint8_t>()) {
      flag = flag != 0 ? 1 : 0;
    }
  }
}

}  // namespace

void add_rearranging_kernels(kit::Registry& registry) {
  registry.kernel("Transpose", transpose);
  registry.kernel("DepthToSpace", depth_to_space);
  registry.kernel({"", "SpaceToDepth", 2}, space_to_depth);
  registry.kernel("Expand", expand);
  registry.kernel("Tile", tile);
  registry.kernel("ReverseSequence", reverse_sequence);
  registry.kernel("Trilu", trilu);
  registry.kernel("BitCast", bit_cast);
}

}  // namespace tenon::reference
