// Moves a QuantizeLinear up past the Reshapes and Transposes before it. The kernel that makes its input can then round,
// and what lies between the two moves bytes in place of floats.
#include <algorithm>
#include <ranges>
#include <vector>

#include "int8/parameters.hpp"
#include "passes/passes.hpp"
#include "tenon/kit/pattern.hpp"

namespace tenon::cpu {
namespace {

/// Exporters put a Reshape, a Transpose and a scale between a projection and attention.
constexpr std::size_t most_passed_nodes = 6;

bool only_moves(kit::Node node) { return node.is("Reshape") || node.is("Transpose"); }

std::optional<kit::Scaling> scaling_of(kit::Node node) {
  return node.is("Mul") || node.is("Div") ? kit::match_scaling(node, node.input(0)) : std::nullopt;
}

/// The nodes that a quantizer may pass, from the last to the first, which is a move. A scale goes along with it.
std::vector<kit::Node> passable_nodes(const kit::Graph& graph, kit::Node quantize) {
  std::vector<kit::Node> nodes;
  for (kit::Node node = kit::private_producer(graph, quantize.input(0));
       nodes.size() < most_passed_nodes && (only_moves(node) || scaling_of(node));
       node = kit::private_producer(graph, node.input(0))) {
    nodes.push_back(node);
  }
  while (!nodes.empty() && !only_moves(nodes.back())) {
    nodes.pop_back();
  }
  return nodes;
}

kit::Tensor repeat_move(const kit::Builder& builder, kit::Node move, kit::Tensor value) {
  if (move.is("Reshape")) {
    return builder.op("Reshape", {value, move.input(1)}, {{"allowzero", move.integer("allowzero")}});
  }
  return builder.op("Transpose", {value}, {{"perm", move.integers("perm")}});
}

void hoist(const kit::Graph& graph, kit::Node quantize, Quantization quantization) {
  const std::vector<kit::Node> passed = passable_nodes(graph, quantize);
  if (passed.empty()) {
    return;
  }
  const kit::Tensor source = passed.back().input(0);
  const kit::Node dequantize = kit::private_producer(graph, source);
  const bool cancels = per_tensor_quantization(dequantize, "DequantizeLinear") == quantization &&
                       std::ranges::all_of(passed, only_moves);
  // The kernels that read quantized values see through a Transpose as it is.
  if (!cancels && std::ranges::none_of(passed, [](kit::Node node) { return node.is("Reshape"); })) {
    return;
  }
  std::vector<kit::Node> region = passed;
  region.push_back(quantize);
  if (cancels) {
    region.push_back(dequantize);
  }
  graph.rewrite(region, [&](const kit::Builder& builder) {
    kit::Tensor value = cancels ? dequantize.input(0) : source;
    for (const kit::Node node : passed | std::views::reverse) {
      if (const std::optional<kit::Scaling> scaling = scaling_of(node)) {
        value = builder.op(scaling->divides ? "Div" : "Mul", {value, builder.scalar(scaling->number)});
      }
    }
    if (!cancels) {
      value = builder.op("QuantizeLinear", {value, quantize.input(1), quantize.input(2)},
                         {{"output_dtype", static_cast<std::int64_t>(quantize.output().dtype())}});
    }
    for (const kit::Node node : passed | std::views::reverse | std::views::filter(only_moves)) {
      value = repeat_move(builder, node, value);
    }
    builder.replace(quantize.output(), value);
  });
}

}  // namespace

void hoist_quantizers(const kit::Graph& graph) {
  graph.for_each_node([&](kit::Node node) {
    if (const std::optional<Quantization> quantization = per_tensor_quantization(node, "QuantizeLinear")) {
      hoist(graph, node, *quantization);
    }
  });
}

}  // namespace tenon::cpu
