// The fast CPU backend: Highway kernels chosen at run time, and oneDNN on the host's threads.
#include "ops/attention/attention.hpp"
#include "ops/backend.hpp"
#include "ops/convolution/kernels.hpp"
#include "ops/elementwise/chain.hpp"
#include "ops/matmul/kernels.hpp"
#include "ops/movement/kernels.hpp"
#include "ops/quantized/kernels.hpp"
#include "ops/recurrent/recurrent.hpp"
#include "ops/rowwise/kernels.hpp"
#include "ops/spatial/kernels.hpp"
#include "passes/passes.hpp"

namespace tenon::cpu {

Backend::Backend(kit::Host /*host*/, const kit::Settings& settings) : winograd_(settings.flag("winograd", true)) {
  // Larger patterns come first, since a chain would claim their scales, biases, activations and sums.
  add_pass("convolution", fuse_convolutions);
  add_pass("channel-norm", fuse_channel_normalizations);
  add_pass("attention", fuse_attention);
  add_pass("rotary-embedding", fuse_rotary_embeddings);
  add_pass("image-tokens", fuse_image_tokens);
  add_pass("linear", fuse_linear_layers);
  add_pass("residual-normalization", fuse_residual_normalizations);
  add_pass("elementwise-chains", fuse_chains);
}

namespace {

void fill(kit::Registry& registry) {
  registry.backend<Backend>();
  convolution::add_kernels(registry);
  convolution::add_integer_kernels(registry);
  spatial::add_global_pool_kernels(registry);
  spatial::add_lrn_kernel(registry);
  spatial::add_normalization_kernels(registry);
  spatial::add_pool_kernels(registry);
  spatial::add_resize_kernel(registry);
  add_attention_kernel(registry);
  add_csr_matmul_kernel(registry);
  add_dynamic_quantize_kernel(registry);
  add_elementwise_kernels(registry);
  add_gather_kernels(registry);
  add_matmul_kernels(registry);
  add_matmul_nbits_kernel(registry);
  add_normalization_kernels(registry);
  add_ranking_kernels(registry);
  add_rearranging_kernels(registry);
  add_recurrent_kernels(registry);
  add_reduction_kernels(registry);
  add_softmax_kernels(registry);
}

constexpr tenon_plugin plugin = kit::plugin<fill>("cpu-onednn", TENON_VERSION, "Fast CPU kernels and fusions");

}  // namespace
}  // namespace tenon::cpu

TENON_EXPORT_PLUGIN(tenon::cpu::plugin)
