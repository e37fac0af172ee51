// Products by quantised weights, as projections of the linear kernel, and what quantises their inputs.
#pragma once

#include <cstddef>
#include <optional>

#include "matmul/linear.hpp"
#include "tenon/kit/registry.hpp"

namespace tenon::cpu {

bool is_matmul_nbits(kit::Node node);

/// com.microsoft's MatMulNBits. `member` is the node's place in a fusion.
std::optional<Projection> find_low_bit_projection(kit::Node node, std::size_t member);

/// MatMul or Gemm by a DequantizeLinear of constants. The match's members will start at `first_member` of a fusion.
std::optional<ProjectionMatch> match_dequantized_product(const kit::Graph& graph, kit::Node node,
                                                         std::size_t first_member);

/// MatMulInteger with the Cast and the scales that turn its result into float32.
std::optional<ProjectionMatch> match_integer_product(const kit::Graph& graph, kit::Node node, std::size_t first_member);

/// MatMulInteger and QLinearMatMul.
void add_quantized_product_kernels(kit::Registry& registry);
void add_low_bit_kernel(kit::Registry& registry);
void add_dynamic_quantize_kernel(kit::Registry& registry);

}  // namespace tenon::cpu
