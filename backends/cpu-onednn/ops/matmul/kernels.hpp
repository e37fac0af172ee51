// The matmul kernels.
#pragma once

#include <memory>

#include "tenon/kit/registry.hpp"

namespace tenon::cpu {

/// MatMul or Gemm with any operands, which are packed on each call as far as that pays.
std::unique_ptr<kit::Kernel> create_batched_matmul();

/// MatMul, Gemm, MatMulInteger and QLinearMatMul.
void add_matmul_kernels(kit::Registry& registry);
void add_matmul_nbits_kernel(kit::Registry& registry);
void add_csr_matmul_kernel(kit::Registry& registry);

}  // namespace tenon::cpu
