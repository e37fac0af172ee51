// The kernels and the pass for matrix products.
#pragma once

#include <memory>

#include "tenon/kit/registry.hpp"

namespace tenon::cpu {

/// MatMul or Gemm with any operands, which are packed on each call as far as that pays.
std::unique_ptr<kit::Kernel> create_fed_product();

void add_product_kernels(kit::Registry& registry);
void add_csr_product_kernel(kit::Registry& registry);

/// Fuses products by constant weights with what follows them, and with others that read the same input.
void fuse_linear_layers(const kit::Graph& graph);

}  // namespace tenon::cpu
