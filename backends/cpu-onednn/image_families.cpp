// Lists the kernels and passes that work on images.
#include "convolution/kernels.hpp"
#include "families.hpp"
#include "spatial/kernels.hpp"

namespace tenon::cpu {

void add_image_kernels(kit::Registry& registry) {
  convolution::add_kernels(registry);
  convolution::add_integer_kernels(registry);
  spatial::add_pool_kernels(registry);
  spatial::add_global_pool_kernels(registry);
  spatial::add_normalization_kernels(registry);
  spatial::add_lrn_kernel(registry);
  spatial::add_resize_kernel(registry);
}

void add_image_passes(Backend& backend) {
  backend.add_pass("convolution", convolution::fuse_convolutions);
  backend.add_pass("channel-norm", spatial::fuse_normalizations);
}

}  // namespace tenon::cpu
