// MatMulInteger, QLinearMatMul, ConvInteger and QLinearConv.
#include <algorithm>

#include "families.hpp"
#include "kernels/launch.hpp"
#include "layout_choice.hpp"
#include "quantized/integer_product.hpp"
#include "window_geometry.hpp"

namespace tenon::cuda {
namespace {

kit::Refusal refuse_integer_layer(kit::Node node) {
  const IntegerInputs inputs(node);
  for (const kit::Tensor operand : {node.input(0), node.input(inputs.right), node.output()}) {
    if (!is_integer(operand.dtype())) {
      return kit::message("no arithmetic on ", operand.dtype());
    }
  }
  const kit::Tensor scale = node.input(inputs.scale);
  return !scale || is_floating(scale.dtype()) ? "" : kit::message("no arithmetic on ", scale.dtype());
}

/// A RowParameter repeats as a whole, so a parameter may broadcast only along the leading axes of `batch`.
void require_repeating(kit::Tensor parameter, Integers batch, std::int64_t rows) {
  if (!parameter || parameter.rank() <= 2 || parameter.count() == 1) {
    return;
  }
  Integers own(parameter.shape().begin(), parameter.shape().end() - 2);
  own.push_back(parameter.size(-2) * parameter.size(-1));
  own.erase(own.begin(), std::ranges::find_if(own, [](std::int64_t size) { return size != 1; }));
  batch.push_back(rows);
  if (own.size() > batch.size() || !std::equal(own.rbegin(), own.rend(), batch.rbegin())) {
    kit::unsupported("a scale or zero point varies along one axis, and not along a later one");
  }
}

std::unique_ptr<kit::Prepared> prepare_integer_matmul(const kit::Preparation& node, PackedConstants& constants) {
  const IntegerInputs inputs(node);
  const kit::Tensor left = node.input(0);
  const kit::Tensor right = node.input(inputs.right);
  const auto leading = [](kit::Tensor tensor, std::int64_t axes) {
    return Integers(tensor.shape().begin(), tensor.shape().begin() + std::max<std::int64_t>(axes, 0));
  };
  const std::int64_t rows = left.rank() > 1 ? left.size(-2) : 1;
  const std::int64_t columns = right.rank() > 1 ? right.size(-1) : 1;
  const std::int64_t depth = left.size(-1);
  IntegerProduct::Problem problem{.left_batch = leading(left, left.rank() - 2),
                                  .right_batch = leading(right, right.rank() - 2),
                                  .batch = leading(node.output(), std::max(left.rank(), right.rank()) - 2),
                                  .rows = rows,
                                  .columns = columns,
                                  .depth = depth,
                                  .matrix_stride = rows * columns,
                                  .row_stride = columns};
  problem.column_starts = {{kit::product(problem.right_batch), columns}, {depth * columns, 1}};
  problem.along_column = {{depth}, {columns}};
  for (const std::size_t input : {inputs.left_scale, inputs.left_zero_point}) {
    require_repeating(node.input(input), problem.left_batch, rows);
  }
  for (const std::size_t input : {inputs.right_scale, inputs.right_zero_point}) {
    require_repeating(node.input(input), problem.right_batch, columns);
  }
  for (const std::size_t input : {inputs.scale, inputs.zero_point}) {
    require_repeating(node.input(input), problem.batch, rows);
  }

  const std::int64_t left_rows = kit::product(problem.left_batch) * rows;
  const PackRowsJob packing{left_rows, left_rows, Divisor(left_rows), indexer_of({{left_rows}, {depth}}),
                            indexer_of({{depth}, {1}})};
  return kit::prepared([packing, product = IntegerProduct(node, problem, constants)](const kit::Call& call) {
    PackRowsJob bound = packing;
    bound.input = source_of(call.input(0));
    bound.packed = product.left(call);
    launch_teams(call, bound, {product.packing_lanes()});
    product.run(call);
  });
}

Patches patches_of(kit::Node node) {
  if (node.input(0).rank() > 2 + window_axis_count) {
    kit::unsupported("it has more than ", window_axis_count, " spatial axes");
  }
  Patches patches{.group_channels = Divisor(node.input(0).size(1) / node.integer("group")),
                  .channels = node.input(0).size(1)};
  describe_window(node, node.input(0), node.output(), patches.axes);
  for (int axis = 0; axis < window_axis_count; ++axis) {
    patches.outputs[axis] = Divisor(patches.axes[axis].output_size);
    patches.taps[axis] = Divisor(patches.axes[axis].taps);
  }
  return patches;
}

Patches with_images(Patches patches, const kit::Call& call) {
  patches.input = source_of(call.input(0));
  patches.zero_point = source_of(call.input(IntegerInputs(call.node()).left_zero_point));
  return patches;
}

std::unique_ptr<kit::Prepared> prepare_integer_convolution(const kit::Preparation& node, PackedConstants& constants) {
  const Patches patches = patches_of(node);
  read_channels_last(node, 0);
  write_channels_last(node);
  const std::size_t weight = IntegerInputs(node).right;
  const std::int64_t groups = node.integer("group");
  const std::int64_t filters = node.output().size(1);
  const std::int64_t channels = node.input(weight).size(1);
  const std::int64_t taps = kit::product(node.input(weight).shape().subspan(2));
  const std::int64_t pixels = node.output().count() / filters;

  // Padding so few filters would make the matmul mostly zeros.
  if (constexpr std::int64_t fewest_filters = 8; groups > 1 && filters / groups < fewest_filters && channels > 0) {
    node.describe("direct");
    const IntegerConvolutionJob job{pixels * filters, Divisor(filters), Divisor(filters / groups), taps};
    return kit::prepared([job, patches, weight](const kit::Call& call) {
      IntegerConvolutionJob bound = job;
      bound.patches = with_images(patches, call);
      bound.weight = source_of(call.input(weight));
      bound.result = integer_result(call);
      launch_each(call, bound);
    });
  }
  node.describe("im2col, cuBLASLt");
  const IntegerProduct::Problem problem{.left_batch = {groups},
                                        .right_batch = {groups},
                                        .batch = {groups},
                                        .rows = pixels,
                                        .columns = filters / groups,
                                        .depth = taps * channels,
                                        .column_starts = {{filters}, {taps * channels}},
                                        .along_column = {{taps, channels}, {1, taps}},
                                        .matrix_stride = filters / groups,
                                        .row_stride = filters};
  return kit::prepared([=, product = IntegerProduct(node, problem, constants)](const kit::Call& call) {
    launch_teams(call, PackPatchesJob{groups * pixels, Divisor(pixels), with_images(patches, call), product.left(call)},
                 {product.packing_lanes()});
    product.run(call);
  });
}

class IntegerLayer final : public kit::Kernel {
 public:
  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node) override {
    return node.has("group") ? prepare_integer_convolution(node, constants_) : prepare_integer_matmul(node, constants_);
  }

 private:
  PackedConstants constants_;
};

}  // namespace

void add_integer_kernels(kit::Registry& registry) {
  const auto create = [](kit::Node /*node*/, void* /*backend*/) { return std::make_unique<IntegerLayer>(); };
  for (const char* op : {"ConvInteger", "MatMulInteger", "QLinearConv", "QLinearMatMul"}) {
    registry.kernel(on_cuda(op), {.supports = refuse_integer_layer, .create = create});
  }
}

}  // namespace tenon::cuda
