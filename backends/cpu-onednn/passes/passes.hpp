// The passes, each of which claims nodes for a fused kernel. plugin.cpp gives their order.
#pragma once

#include "ops/backend.hpp"
#include "tenon/kit/graph.hpp"

namespace tenon::cpu {

/// Each convolution with the nodes of its stage, and each depthwise stage with those on either side of it.
void fuse_convolutions(const kit::Graph& graph, const Backend& backend);
/// The normalisations by channel, with the scalings and the activation that follow them.
void fuse_channel_normalizations(const kit::Graph& graph);
/// Attention that is spelled out in other operators, and the Attention operator with the nodes around it.
void fuse_attention(const kit::Graph& graph, const Backend& backend);
/// Moves each QuantizeLinear up past Reshapes and Transposes. It claims no node.
void hoist_quantizers(const kit::Graph& graph);
/// Attention with two quantized matmuls.
void fuse_quantized_attention(const kit::Graph& graph);
void fuse_rotary_embeddings(const kit::Graph& graph);
/// The Reshape and the Transpose between an image and its pixels as tokens.
void fuse_image_tokens(const kit::Graph& graph);
/// Matmuls by constant weights, with what follows them and with others that read the same input.
void fuse_linear_layers(const kit::Graph& graph, const Backend& backend);
/// Other matmuls of two quantized values, with the nodes that quantize them and the result.
void fuse_quantized_matmuls(const kit::Graph& graph);
/// A Gather from the Transpose of a constant matrix, which a matmul has packed anyway.
void fuse_tied_embeddings(const kit::Graph& graph);
/// LayerNormalization and RMSNormalization, with the Add that feeds them and the rounding that follows.
void fuse_residual_normalizations(const kit::Graph& graph);
/// Element-wise nodes of one shape.
void fuse_chains(const kit::Graph& graph);

}  // namespace tenon::cpu
