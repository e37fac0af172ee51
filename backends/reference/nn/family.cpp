// The neural-network kernels.
#include "families.hpp"
#include "nn/kernels.hpp"

namespace tenon::reference {

void add_nn_kernels(kit::Registry& registry) {
  nn::add_convolution_kernels(registry);
  nn::add_pooling_kernels(registry);
  nn::add_normalization_kernels(registry);
  nn::add_softmax_kernels(registry);
  nn::add_resize_kernels(registry);
  nn::add_grid_kernels(registry);
  nn::add_box_kernels(registry);
  nn::add_recurrent_kernels(registry);
  nn::add_attention_kernels(registry);
}

}  // namespace tenon::reference
