// Definitions of the pools.
#include <cmath>

#include "core/ops/nn/families.hpp"
#include "shape_inference/rules/nn/rules.hpp"

namespace tenon::nn {
namespace {

constexpr std::string_view float_to_float = "input: T -> output: T where T: float";

Define pool(Define definition) {
  return with_window(definition,
                     "The output's shape says how many windows there are. The last may reach past the pads, under "
                     "ceil_mode or if the kernel is larger than the padded input.")
      .required("kernel_shape", TENON_ATTRIBUTE_INTS)
      .attribute("ceil_mode", 0)
      .rule(rules::pool);
}

/// The order of the norm was a float in the first opset.
void make_order_whole(Builder& /*builder*/, Node& node) {
  if (!node.attributes.has("p")) {
    return;
  }
  const float order = node.attributes.number("p");
  if (order != std::floor(order) || std::abs(order) > 0x1p24F) {
    unsupported("p must be a whole number, got {}", order);
  }
  node.attributes.set("p", static_cast<std::int64_t>(order));
}

Decomposition reduce_spatial_axes(const char* reduction) {
  return [reduction](Builder& builder, const Node& node) {
    const ValueId axes = builder.integers(axes_between(2, builder.rank(node.input(0))));
    return builder.ops(reduction, {node.input(0), axes}, 1, {{"noop_with_empty_axes", 1}});
  };
}

}  // namespace

void define_pools(OpRegistry& registry) {
  pool(registry.define("MaxPool", "input: T -> output: T, indices?: int64 where T: float|int8|uint8"))
      .attribute("storage_order", 0);
  pool(registry.define("AveragePool", float_to_float)).attribute("count_include_pad", 0);
  pool(registry.define("LpPool", float_to_float)).attribute("p", 2).upgrade(2, make_order_whole);

  registry.define("GlobalAveragePool", float_to_float)
      .rule(rules::global_pool)
      .decomposition(reduce_spatial_axes("ReduceMean"));
  registry.define("GlobalMaxPool", float_to_float)
      .rule(rules::global_pool)
      .decomposition(reduce_spatial_axes("ReduceMax"));
  registry.define("GlobalLpPool", float_to_float)
      .attribute("p", 2)
      .upgrade(2, make_order_whole)
      .rule(rules::global_pool);

  registry.define("MaxUnpool", "input: T, indices: int64, output_shape?!: int64 -> output: T where T: float", 9)
      .required("kernel_shape", TENON_ATTRIBUTE_INTS)
      .optional("strides", TENON_ATTRIBUTE_INTS)
      .optional("pads", TENON_ATTRIBUTE_INTS)
      .form("The indices are row-major positions in indexed_shape, which is the output's shape.")
      .rule(rules::max_unpool);
}

}  // namespace tenon::nn
