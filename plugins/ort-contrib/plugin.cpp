// The operators that ONNX Runtime's optimiser and quantiser leave in published files.
#include "operators.hpp"

namespace tenon::ort_contrib {
namespace {

void fill(kit::Registry& registry) {
  add_activations(registry);
  add_classical(registry);
  add_tokenizer(registry);
  add_causal_conv(registry);
  add_linear_attention(registry);
  add_packed_sequences(registry);
  add_gates(registry);
  add_multimodal_rotary(registry);
  add_experts(registry);
  add_grouped_matmul_nbits(registry);
  add_normalizations(registry);
  add_matmul_conv(registry);
  add_quantized(registry);
  add_matmul_nbits(registry);
  add_matmul_bnb4(registry);
  add_gather_block_quantized(registry);
  add_attention(registry);
  add_rotary_embedding(registry);
  add_group_query_attention(registry);
}

constexpr tenon_plugin plugin =
    kit::plugin<fill>("ort-contrib", TENON_VERSION, "The operators of ONNX Runtime's optimiser and quantiser");

}  // namespace
}  // namespace tenon::ort_contrib

TENON_EXPORT_PLUGIN(tenon::ort_contrib::plugin)
