// The neural-network operators.
#include "core/ops/nn/families.hpp"

namespace tenon {

void define_nn_operators(OpRegistry& registry) {
  nn::define_convolutions(registry);
  nn::define_pools(registry);
  nn::define_normalizations(registry);
  nn::define_softmaxes(registry);
  nn::define_losses(registry);
  nn::define_sampling(registry);
  nn::define_recurrent(registry);
  nn::define_attention(registry);
}

}  // namespace tenon
