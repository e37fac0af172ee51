// MatMul and Gemm whose right operand is not a constant matrix: batched, broadcast or transposed.
#include <algorithm>
#include <optional>

#include "base/scratch.hpp"
#include "base/strided_copy.hpp"
#include "base/transpose.hpp"
#include "gemm/blocks.hpp"
#include "gemm/packing.hpp"
#include "layouts/channels_last.hpp"
#include "layouts/widened.hpp"
#include "ops/matmul/kernels.hpp"
#include "tenon/kit/append.hpp"

namespace tenon::cpu {
namespace {

/// Bounds the workspace, and keeps what was packed in cache until it is used.
constexpr std::int64_t deepest_packed_slab = 256;

struct BatchAxis {
  std::int64_t size;
  std::int64_t left_stride;
  std::int64_t right_stride;
};

struct Geometry {
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t depth = 0;
  bool left_is_transposed = false;
  bool right_is_transposed = false;
  std::vector<BatchAxis> batch;  ///< The innermost comes first.
  std::int64_t matrices = 1;
  std::int64_t right_pitch = columns;  ///< Between its rows, unless it is transposed.
};

Geometry gemm_geometry(const kit::Node& node) {
  const bool left_is_transposed = node.flag("transA");
  return {node.output().size(0), node.output().size(1), node.input(0).size(left_is_transposed ? 0 : 1),
          left_is_transposed, node.flag("transB")};
}

Geometry matmul_geometry(const kit::Preparation& node) {
  const kit::Tensor left = node.input(0);
  const kit::Tensor right = node.input(1);
  Geometry geometry{left.rank() > 1 ? left.size(-2) : 1, right.rank() > 1 ? right.size(-1) : 1, left.size(-1)};
  // At rank 3, channels last are transposed matrices.
  if (right.rank() == 3 && right.dtype() == DType::float32 && arrives_channels_last(node, 1)) {
    want_channels_last(node, 1);
    geometry.right_is_transposed = true;
  }
  const auto rank = static_cast<std::size_t>(std::max({left.rank(), right.rank(), std::int64_t{2}}));
  const kit::Strides left_strides = kit::broadcast_strides(left.shape(), kit::contiguous_strides(left.shape()), rank);
  // The right operand may be a KV cache.
  const bool takes_capacity = right.rank() > 1 && right.dtype() == DType::float32 && !geometry.right_is_transposed;
  const kit::Strides stored =
      takes_capacity ? kit::accept_capacity(node, 1).strides : kit::contiguous_strides(right.shape());
  geometry.right_pitch = takes_capacity ? stored[stored.size() - 2] : geometry.columns;
  const kit::Strides right_strides = kit::broadcast_strides(right.shape(), stored, rank);
  for (std::size_t axis = rank - 2; axis-- > 0;) {
    const std::int64_t size = node.output().shape()[axis];
    if (geometry.batch.empty() && right_strides[axis] == 0) {
      geometry.rows *= size;  // Matrices that meet the same right operand are one tall matrix.
    } else {
      geometry.batch.push_back({size, left_strides[axis], right_strides[axis]});
      geometry.matrices *= size;
    }
  }
  return geometry;
}

class PreparedMatMul final : public kit::Prepared {
 public:
  PreparedMatMul(const kit::Preparation& node, Geometry geometry)
      : sizes_(std::move(geometry)),
        threads_(
            useful_threads(sizes_.matrices, sizes_.rows, sizes_.columns, sizes_.depth, node.host().thread_count())),
        blocks_(sizes_.rows, sizes_.columns, sizes_.matrices >= 4 * std::int64_t{threads_} ? 1 : threads_),
        alpha_(node.is("Gemm") ? node.real("alpha") : 1),
        beta_(node.is("Gemm") ? node.real("beta") : 0) {
    if (sizes_.depth == 0) {
      kit::unsupported("there is nothing to multiply");
    }
    if (const kit::Tensor addend = node.input(2); addend && beta_ != 0) {
      const kit::Sizes shape = node.output().shape();
      addend_.emplace(shape, kit::broadcast_strides(addend.shape(), kit::contiguous_strides(addend.shape()), 2),
                      kit::contiguous_strides(shape), sizeof(float));
    }
    compute_in_float32(node);
    const std::int64_t slab = std::min(sizes_.depth, deepest_packed_slab);
    const int workers = node.host().thread_count();
    ScratchPlan scratch;
    packed_right_ = scratch.add(packed_size(slab, blocks_.most_columns()), workers);
    upright_left_ = scratch.add(sizes_.left_is_transposed ? slab * blocks_.most_rows() : 0, workers);
    scratch.request(node);
  }

  void run(const kit::Call& call) const override {
    if (addend_) {
      addend_->run(call.host(), call.input(2).data(), call.output().data());
      for (float& value : call.output().elements<float>()) {
        value *= beta_;
      }
    }
    const std::int64_t tasks = sizes_.matrices * blocks_.count();
    const std::int64_t turns = threads_ == 1 ? 1 : std::min<std::int64_t>(tasks, 16 * std::int64_t{threads_});
    call.host().parallel_for(turns, [&](std::int64_t turn, int worker) {
      for (std::int64_t task = tasks * turn / turns; task < tasks * (turn + 1) / turns; ++task) {
        multiply(call, task / blocks_.count(), blocks_[task % blocks_.count()], worker);
      }
    });
  }

 private:
  void multiply(const kit::Call& call, std::int64_t matrix, const Block& block, int worker) const {
    const auto& [rows, columns, depth, left_is_transposed, right_is_transposed, batch, matrices, right_pitch] = sizes_;
    float* const result = call.output().data<float>() + matrix * rows * columns;
    const float* left = call.input(0).data<float>();
    MatrixView right{call.input(1).data(), right_is_transposed ? 1 : right_pitch, right_is_transposed ? depth : 1};
    for (const BatchAxis& axis : batch) {
      left += matrix % axis.size * axis.left_stride;
      right.data += matrix % axis.size * axis.right_stride * sizeof(float);
      matrix /= axis.size;
    }
    const Gemm gemm =
        block.of({rows, columns, depth, left, depth, result, columns, alpha_, nullptr, addend_ ? result : nullptr});
    for (std::int64_t first = 0; first < depth; first += deepest_packed_slab) {
      Gemm slab = gemm.depth_range(first, std::min(deepest_packed_slab, depth - first));
      if (left_is_transposed) {
        float* const upright = upright_left_.in(call, worker);
        transpose_words(left + first * rows + block.first_row, rows, upright, slab.depth, slab.depth, block.rows);
        slab.left = upright;
        slab.left_stride = slab.depth;
      }
      RightOperand(right.from(first, block.first_column), slab.depth, block.columns, block.rows,
                   packed_right_.in(call, worker))
          .multiply(slab);
    }
  }

  Geometry sizes_;
  int threads_;
  Blocks blocks_;
  float alpha_;
  float beta_;
  std::optional<StridedCopy> addend_;
  ScratchArray<float> packed_right_;
  ScratchArray<float> upright_left_;
};

class BatchedMatMul final : public kit::Kernel {
 public:
  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node) override {
    return std::make_unique<PreparedMatMul>(node, node.is("Gemm") ? gemm_geometry(node) : matmul_geometry(node));
  }
};

}  // namespace

std::unique_ptr<kit::Kernel> create_batched_matmul() { return std::make_unique<BatchedMatMul>(); }

}  // namespace tenon::cpu
