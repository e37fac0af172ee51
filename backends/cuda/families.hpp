// The families of kernels and the passes, each of which has a file.
#pragma once

#include "tenon/kit/cuda.hpp"
#include "tenon/kit/registry.hpp"

namespace tenon::cuda {

/// A standard operator on the kind of device "cuda".
inline kit::KernelTarget on_cuda(const char* op, std::int64_t revision = 1) {
  return {"", op, revision, kit::cuda::device_kind};
}

void add_attention_kernel(kit::Registry& registry);
void add_convolution_kernels(kit::Registry& registry);
void add_elementwise_kernels(kit::Registry& registry);
void add_indexing_kernels(kit::Registry& registry);
void add_pooling_kernels(kit::Registry& registry);
void add_matmul_kernels(kit::Registry& registry);
void add_rearranging_kernels(kit::Registry& registry);
void add_row_kernels(kit::Registry& registry);

void fuse_attention(const kit::Graph& graph);
void fuse_chains(const kit::Graph& graph);
void fuse_convolutions(const kit::Graph& graph);
void fuse_matmuls(const kit::Graph& graph);

}  // namespace tenon::cuda
