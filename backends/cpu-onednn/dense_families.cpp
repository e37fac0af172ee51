// Lists the kernels and passes that work on rows and elements.
#include "attention/attention.hpp"
#include "elementwise/chain.hpp"
#include "families.hpp"
#include "matmul/kernels.hpp"
#include "movement/kernels.hpp"
#include "quantized/kernels.hpp"
#include "recurrent/recurrent.hpp"
#include "rowwise/kernels.hpp"

namespace tenon::cpu {

void add_dense_kernels(kit::Registry& registry) {
  add_attention_kernel(registry);
  add_csr_product_kernel(registry);
  add_dynamic_quantize_kernel(registry);
  add_elementwise_kernels(registry);
  add_gather_kernels(registry);
  add_low_bit_kernel(registry);
  add_normalization_kernels(registry);
  add_product_kernels(registry);
  add_ranking_kernels(registry);
  add_rearranging_kernels(registry);
  add_recurrent_kernels(registry);
  add_reduction_kernels(registry);
  add_quantized_product_kernels(registry);
  add_softmax_kernels(registry);
}

void add_dense_passes(Backend& backend) {
  // Larger patterns come first, since a chain would claim their scales, biases and sums.
  backend.add_pass("attention", fuse_attention);
  backend.add_pass("rotary-embedding", fuse_rotary_embeddings);
  backend.add_pass("image-tokens", fuse_image_tokens);
  backend.add_pass("linear", fuse_linear_layers);
  backend.add_pass("residual-normalization", fuse_residual_normalizations);
  backend.add_pass("elementwise-chains", fuse_chains);
}

}  // namespace tenon::cpu
