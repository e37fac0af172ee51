// The matmul kernels.
#pragma once

#include <memory>

#include "ops/backend.hpp"
#include "tenon/kit/registry.hpp"

namespace tenon::cpu {

/// MatMul or Gemm with any operands, which are packed on each call as far as that pays. It may be a fusion of that
/// one node. `is_exact` is as in a Workload.
kit::KernelSteps batched_matmul_steps(bool is_exact = false);

/// Gathers the columns of a constant matrix that the node's first input names, and writes them as rows.
std::unique_ptr<kit::Kernel> create_column_gather(kit::Node node, const Backend& backend, kit::Tensor matrix);

/// MatMul, Gemm, MatMulInteger and QLinearMatMul.
void add_matmul_kernels(kit::Registry& registry, std::unique_ptr<kit::Kernel> (*create_for_8_bit_activations)());
void add_block_matmul_kernels(kit::Registry& registry);
void add_csr_matmul_kernel(kit::Registry& registry);

}  // namespace tenon::cpu
