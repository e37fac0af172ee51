// The families of kernels and the passes, each of which has a file.
#pragma once

#include "tenon/kit/cuda.hpp"
#include "tenon/kit/registry.hpp"

namespace tenon::cuda {

/// A standard operator on the kind of device "cuda".
inline kit::KernelTarget on_cuda(const char* op, std::int64_t revision = 1) {
  return {"", op, revision, kit::cuda::device_kind};
}

/// An operator of the plugin ort-contrib.
inline kit::KernelTarget contrib_on_cuda(const char* op) { return {"com.microsoft", op, 1, kit::cuda::device_kind}; }

void add_attention_kernel(kit::Registry& registry);
void add_group_query_attention_kernel(kit::Registry& registry);
void add_convolution_kernels(kit::Registry& registry);
void add_elementwise_kernels(kit::Registry& registry);
void add_indexing_kernels(kit::Registry& registry);
void add_pooling_kernels(kit::Registry& registry);
void add_matmul_kernels(kit::Registry& registry);
void add_rearranging_kernels(kit::Registry& registry);
void add_row_kernels(kit::Registry& registry);
void add_generating_kernels(kit::Registry& registry);
void add_integer_kernels(kit::Registry& registry);
void add_quantize_kernels(kit::Registry& registry);
void add_weight_only_kernels(kit::Registry& registry);
void add_recurrent_kernels(kit::Registry& registry);
void add_resize_kernel(kit::Registry& registry);
void add_rotary_embedding_kernel(kit::Registry& registry);
void add_sampling_kernels(kit::Registry& registry);
void add_scan_kernels(kit::Registry& registry);
void add_scatter_kernels(kit::Registry& registry);
void add_selection_kernels(kit::Registry& registry);
void add_signal_kernels(kit::Registry& registry);
void add_tensor_scatter_kernel(kit::Registry& registry);

void fuse_attention(const kit::Graph& graph);
void fuse_cache_writes(const kit::Graph& graph);
void fuse_chains(const kit::Graph& graph);
void fuse_convolutions(const kit::Graph& graph);
void fuse_matmuls(const kit::Graph& graph);
void fuse_projections(const kit::Graph& graph);

}  // namespace tenon::cuda
