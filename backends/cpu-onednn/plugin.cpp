// The fast CPU backend: oneDNN on the host's threads, and Highway kernels where they are faster.
#include "ops/attention/attention.hpp"
#include "ops/backend.hpp"
#include "ops/classical/kernels.hpp"
#include "ops/convolution/kernels.hpp"
#include "ops/elementwise/chain.hpp"
#include "ops/elementwise/dropout.hpp"
#include "ops/matmul/grouped_matmul.hpp"
#include "ops/matmul/kernels.hpp"
#include "ops/movement/kernels.hpp"
#include "ops/quantized/kernels.hpp"
#include "ops/recurrent/hybrid_layers.hpp"
#include "ops/recurrent/recurrent.hpp"
#include "ops/rowwise/kernels.hpp"
#include "ops/signal/kernels.hpp"
#include "ops/spatial/kernels.hpp"
#include "passes/passes.hpp"
#include "tenon/abi/pass_revisions.h"

namespace tenon::cpu {
namespace {

KernelPolicy read_policy(const kit::Settings& settings) {
  const std::string kernels = settings.text("kernels").value_or("auto");
  if (kernels != "auto" && kernels != "onednn" && kernels != "highway") {
    kit::invalid(R"(kernels must be "auto", "onednn" or "highway", got )", kernels);
  }
  const std::string precision = settings.text("precision").value_or("float32");
  if (precision != "float32" && precision != "bfloat16") {
    kit::invalid(R"(precision must be "float32" or "bfloat16", got )", precision);
  }
  KernelPolicy policy{.allows_bfloat16 = precision == "bfloat16", .processor = this_processor()};
  if (kernels != "auto") {
    policy.library = kernels == "onednn" ? Library::onednn : Library::highway;
  }
  return policy;
}

}  // namespace

Backend::Backend(kit::Host /*host*/, const kit::Settings& settings)
    : winograd_(settings.flag("winograd", true)), policy_(read_policy(settings)) {
  // Larger patterns come first, since a chain would claim their scales, biases, activations and sums.
  add_pass("convolution", [this](const kit::Graph& graph) { fuse_convolutions(graph, *this); });
  add_pass("channel-norm", fuse_channel_normalizations);
  add_pass("attention", [this](const kit::Graph& graph) { fuse_attention(graph, *this); });
  add_pass("quantizer-hoisting", hoist_quantizers);
  add_pass("quantized-attention", fuse_quantized_attention);
  add_pass("rotary-embedding", fuse_rotary_embeddings);
  add_pass("image-tokens", fuse_image_tokens);
  add_pass("linear", [this](const kit::Graph& graph) { fuse_linear_layers(graph, *this); });
  add_pass("quantized-matmul", fuse_quantized_matmuls);
  add_pass("tied-embedding", fuse_tied_embeddings);
  add_pass("residual-normalization", fuse_residual_normalizations);
  add_pass("elementwise-chains", fuse_chains);

  static constexpr tenon_pass_revisions revisions{
      sizeof(tenon_pass_revisions), [](void* /*backend*/, const char* pass, const char* op) -> std::int64_t {
        return std::string_view(pass) == "attention" && std::string_view(op) == "Attention" ? 2 : 1;
      }};
  add_extension(TENON_PASS_REVISIONS_EXTENSION, TENON_PASS_REVISIONS_VERSION, &revisions);
}

namespace {

void fill(kit::Registry& registry) {
  registry.backend<Backend>();
  convolution::add_kernels(registry);
  convolution::add_integer_kernels(registry);
  spatial::add_global_pool_kernels(registry);
  spatial::add_lrn_kernel(registry);
  spatial::add_normalization_kernels(registry);
  spatial::add_pool_kernels(registry, prepare_integer_max_pool);
  spatial::add_resize_kernel(registry);
  add_attention_kernel(registry);
  add_block_matmul_kernels(registry);
  add_causal_conv_kernel(registry);
  add_csr_matmul_kernel(registry);
  add_cumulative_sum_kernel(registry);
  add_dropout_kernel(registry);
  add_dynamic_quantize_kernel(registry);
  add_elementwise_kernels(registry);
  add_forest_kernel(registry);
  add_fourier_kernels(registry);
  add_gather_kernels(registry);
  add_group_query_attention_kernel(registry);
  add_grouped_matmul_kernels(registry);
  add_label_kernels(registry);
  add_linear_attention_kernel(registry);
  add_mask_kernels(registry);
  add_matmul_kernels(registry, create_integer_matmul);
  add_ngram_kernel(registry);
  add_normalization_kernels(registry);
  add_ranking_kernels(registry);
  add_rearranging_kernels(registry);
  add_tensor_scatter_kernel(registry);
  add_recurrent_kernels(registry);
  add_reduction_kernels(registry);
  add_rotary_embedding_kernel(registry);
  add_scatter_kernels(registry);
  add_softmax_kernels(registry);
  add_support_vector_kernels(registry);
}

constexpr tenon_plugin plugin = kit::plugin<fill>("cpu-onednn", TENON_VERSION, "Fast CPU kernels and fusions");

}  // namespace
}  // namespace tenon::cpu

TENON_EXPORT_PLUGIN(tenon::cpu::plugin)
