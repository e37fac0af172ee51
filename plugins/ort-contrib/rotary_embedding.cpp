// ONNX Runtime's RotaryEmbedding, in terms of the standard one.
#include "attention_heads.hpp"
#include "graph_building.hpp"
#include "operators.hpp"

namespace tenon::ort_contrib {
namespace {

using kit::Builder;
using kit::Tensor;

/// A cache may be as wide as half a head though less is rotated. ONNX Runtime then reads it as rows of the narrow
/// width.
Tensor as_rows_of(const Builder& builder, Tensor cache, std::int64_t pairs) {
  if (pairs <= 0 || (cache.rank() == 2 && cache.size(1) == pairs)) {
    return cache;
  }
  const Tensor rows = builder.op("Shape", {cache}, {{"end", 1}});
  const Tensor width = builder.integers({pairs});
  const Tensor elements = builder.op("Reshape", {cache, builder.integers({-1})});
  const Tensor used = builder.op("Slice", {elements, builder.integers({0}), builder.op("Mul", {rows, width})});
  return builder.op("Reshape", {used, builder.op("Concat", {rows, width}, {{"axis", 0}})});
}

void decompose_rotary_embedding(const Builder& builder, kit::Node node) {
  decline_flag(node, "is_packed_batching");
  const Tensor input = node.input(0);
  const bool is_packed = known_rank("the input", input) == 3;
  Tensor token_positions = node.input(1);
  if (known_rank("position_ids", token_positions) < 2) {
    // A single number is the position of the first token.
    const Tensor steps = positions(builder, size_of(builder, input, is_packed ? 1 : 2));
    token_positions = unsqueeze(
        builder, builder.op("Add", {steps, builder.op("Reshape", {token_positions, builder.integers({1})})}), {0});
  }
  std::int64_t heads = is_packed ? node.integer("num_heads") : 0;
  if (is_packed && heads == 0) {
    if (input.size(2) < 0) {
      kit::unsupported("without num_heads, the input's last size must be known at load");
    }
    heads = input.size(2) / (2 * pair_count(node.input(2)));
  }
  const std::int64_t pairs = node.integer("rotary_embedding_dim") / 2;
  const Tensor cosines = as_rows_of(builder, node.input(2), pairs);
  const Tensor sines = as_rows_of(builder, node.input(3), pairs);
  builder.replace(node.output(), builder.op("RotaryEmbedding", {input, cosines, sines, token_positions},
                                            {{"num_heads", heads},
                                             {"interleaved", node.integer("interleaved")},
                                             {"rotary_embedding_dim", node.integer("rotary_embedding_dim")}}));
}

}  // namespace

void add_rotary_embedding(kit::Registry& registry) {
  registry.add(kit::Definition(domain, "RotaryEmbedding",
                               "input: T, position_ids: int64, cos_cache: T, sin_cache: T -> output: T where T: float")
                   .attribute("num_heads", 0)
                   .attribute("rotary_embedding_dim", 0)
                   .attribute("interleaved", 0)
                   .attribute("is_packed_batching", 0)
                   .attribute("scale", 1.0F)
                   .decomposition(decompose_rotary_embedding));
}

}  // namespace tenon::ort_contrib
