// Follows a value to its readers.
#include "passes/precision.hpp"

#include <algorithm>
#include <initializer_list>
#include <vector>

#include "ops/matmul/linear.hpp"

namespace tenon::cpu {
namespace {

/// Looking no further keeps the passes linear in the size of the graph.
constexpr std::size_t most_followed_values = 64;

bool is_one_of(kit::Node node, std::initializer_list<const char*> ops) {
  return std::ranges::any_of(ops, [node](const char* op) { return node.is(op); });
}

/// Whether the outputs of a node are as good with an error in its inputs as they would be with one of its own.
bool absorbs_errors(kit::Node node) {
  return is_block_matmul(node) ||
         is_one_of(node, {"MatMul", "Gemm", "Conv", "ConvTranspose", "Attention", "Shape", "Size", "IsNaN", "IsInf",
                          "QuantizeLinear", "DynamicQuantizeLinear"});
}

bool makes_decision(kit::Node node, kit::Tensor value) {
  for (std::size_t index = 0; index < node.output_count(); ++index) {
    if (node.output(index) && !is_float(node.output(index).dtype()) && !is_one_of(node, {"MaxPool", "Dropout"})) {
      return true;
    }
  }
  return is_one_of(node, {"Floor", "Ceil", "Round", "Sign", "Hardmax", "Range", "OneHot"}) ||
         (is_one_of(node, {"Resize", "GridSample", "RoiAlign"}) && node.input(0) != value);
}

}  // namespace

bool decides_index(const kit::Graph& graph, kit::Tensor value) {
  std::vector<kit::Tensor> reached{value};
  for (std::size_t next = 0; next < std::min(reached.size(), most_followed_values); ++next) {
    const kit::Tensor current = reached[next];
    for (std::size_t index = 0; index < std::min(graph.consumer_count(current), most_followed_values); ++index) {
      const kit::Node reader = graph.consumer(current, index);
      if (!reader || absorbs_errors(reader)) {
        continue;
      }
      if (makes_decision(reader, current)) {
        return true;
      }
      for (std::size_t output = 0; output < reader.output_count(); ++output) {
        if (reader.output(output) && is_float(reader.output(output).dtype())) {
          kit::enlist(reached, reader.output(output));
        }
      }
    }
  }
  return false;
}

bool is_only_multiplied_in_bfloat16(const kit::Graph& graph, const Backend& backend, kit::Tensor value) {
  while (kit::only_reshapes(graph.sole_consumer(value))) {
    value = graph.sole_consumer(value).output();
  }
  const std::size_t readers = graph.consumer_count(value);
  if (value.is_result() || readers == 0 || readers > most_followed_values) {
    return false;
  }
  for (std::size_t index = 0; index < readers; ++index) {
    const kit::Node reader = graph.consumer(value, index);
    std::optional<Projection> projection = reader ? find_float_projection(reader, 0) : std::nullopt;
    if (!projection || projection->depth % 2 != 0) {
      return false;
    }
    projection->is_exact = decides_index(graph, reader.output());
    if (!choose_for_linear(backend, value, {&*projection, 1}).uses_bfloat16()) {
      return false;
    }
  }
  return true;
}

}  // namespace tenon::cpu
