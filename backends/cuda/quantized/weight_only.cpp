// ONNX Runtime's MatMulNBits and MatMulBnb4. A decoding step reads the packed weights once. A prompt expands them, a
// slab at a time, for cuBLASLt.
#include <algorithm>
#include <bit>
#include <optional>

#include "epilogue/epilogue.hpp"
#include "families.hpp"
#include "kernels/copies.hpp"
#include "kernels/launch.hpp"
#include "kernels/scratch_parts.hpp"
#include "matmul/product.hpp"
#include "quantized/weight_only_jobs.hpp"

namespace tenon::cuda {
namespace {
namespace weight_only {

enum Input : std::uint8_t { activations, codes, scales, zero_points, block_of_step, bias };

/// Up to here, decoding the weights again for each row costs less than writing them out and reading them back.
constexpr std::int64_t most_gemv_rows = 8;
/// Small enough to stay in the L2 cache of a large card.
constexpr std::int64_t slab_bytes = std::int64_t{32} << 20U;
/// It keeps each slab's columns of the result aligned for cuBLASLt.
constexpr std::int64_t slab_multiple = 128;

PackedWeights weights_of(kit::Node node) {
  const std::int64_t block_size = node.integer("block_size");
  // Empty weights stand for a projection that is left out.
  PackedWeights weights{.depth = node.input(codes).count() > 0 ? node.input(activations).size(-1) : 0,
                        .step_stride = 1,
                        .block_shift = std::countr_zero(static_cast<std::uint64_t>(block_size)),
                        .has_codebook = node.op() == "MatMulBnb4"};
  if (weights.has_codebook) {
    weights.row_stride = node.integer("K");
    if (!node.flag("transB")) {
      std::swap(weights.row_stride, weights.step_stride);
    }
    weights.codebook = node.flag("quant_type") ? kit::nf4_codebook : kit::fp4_codebook;
    weights.codes.bits = 4;
  } else {
    weights.codes.bits = static_cast<int>(node.integer("bits"));
    weights.blocks = divide_up(weights.depth, block_size);
    weights.row_stride = weights.blocks * block_size;
    // Each row of packed zero points starts on a byte.
    const bool is_packed = node.input(zero_points) && node.input(zero_points).dtype() == DType::uint8;
    weights.zero_points_per_row = round_up(weights.blocks, is_packed ? 8 / weights.codes.bits : 1);
  }
  weights.is_regular = weights.depth % octet_size == 0 && weights.step_stride == 1 && !node.input(block_of_step);
  return weights;
}

PackedWeights with_memory(PackedWeights weights, const kit::Call& call) {
  weights.codes.source = source_of(call.input(codes));
  weights.scales = source_of(call.input(scales));
  weights.zero_points = source_of(call.input(zero_points));
  weights.block_of_step = address<std::int32_t>(call.input(block_of_step));
  weights.fault = fault_of(call);
  return weights;
}

std::unique_ptr<kit::Prepared> prepare_gemv(const PackedWeights& weights, std::int64_t rows, std::int64_t columns) {
  const PackedGemvJob job{rows * divide_up(columns, PackedGemvJob::columns_per_team), Divisor(rows), columns, weights};
  const auto lanes = std::clamp<std::int64_t>(round_up(weights.depth / octet_size, 32), 32, PackedGemvJob::most_lanes);
  const TeamSize team{static_cast<int>(lanes), static_cast<int>(weights.codebook.size())};
  return kit::prepared([job, team](const kit::Call& call) {
    PackedGemvJob bound = job;
    bound.weights = with_memory(job.weights, call);
    bound.input = source_of(call.input(activations));
    bound.bias = source_of(call.input(bias));
    bound.result = target_of(call.output());
    launch_teams(call, bound, team);
  });
}

class ExpandedProduct final : public kit::Prepared {
 public:
  ExpandedProduct(const kit::Preparation& node, const PackedWeights& weights, std::int64_t rows, std::int64_t columns)
      : weights_(weights), dtype_(node.output().dtype()), columns_(columns) {
    const std::int64_t row_bytes = weights.depth * width_of(dtype_);
    slab_ = std::min(round_up(divide_up(columns, divide_up(columns * row_bytes, slab_bytes)), slab_multiple), columns);
    const auto product_for = [&](std::int64_t width) {
      Matmul matmul = describe_matmul(Integers{rows, weights.depth}, Integers{width, weights.depth}, false, true);
      matmul.d.column_stride = columns;
      return Product(node, std::move(matmul), dtype_, Backend::of(node.backend()).precision);
    };
    whole_ = product_for(slab_);
    rest_ = columns % slab_ != 0 ? product_for(columns % slab_) : whole_;
    ScratchParts scratch;
    expanded_ = scratch.add(slab_ * row_bytes);
    workspace_ = scratch.add(static_cast<std::int64_t>(std::max(whole_->workspace_bytes(), rest_->workspace_bytes())));
    scratch.request(node);
    if (node.input(bias)) {
      const Integers shape{rows, columns};
      biases_.add(dtype_, bias, view_of(Integers{columns}).broadcast(shape), 0, view_of(shape));
    }
  }

  void run(const kit::Call& call) const override {
    biases_.run(call);
    const std::int64_t per_row = weights_.is_regular ? weights_.depth / octet_size : weights_.depth;
    const PackedWeights weights = with_memory(weights_, call);
    for (std::int64_t first = 0; first < columns_; first += slab_) {
      const std::int64_t width = std::min(slab_, columns_ - first);
      launch_each(call,
                  ExpandWeightsJob{width * per_row, Divisor(per_row), first, weights, {expanded_.in(call), dtype_}});
      std::byte* const result = address(call.output()) + first * width_of(dtype_);
      (width == slab_ ? whole_ : rest_)
          ->run(call, {.left = address(call.input(activations)),
                       .right = expanded_.in(call),
                       .result = result,
                       .workspace = workspace_.in(call),
                       .residual = call.input(bias) ? result : nullptr});
    }
  }

 private:
  PackedWeights weights_;
  DType dtype_;
  std::int64_t columns_;
  std::int64_t slab_;
  std::optional<Product> whole_;
  std::optional<Product> rest_;
  Copies biases_;
  ScratchPart<> expanded_;
  ScratchPart<> workspace_;
};

std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node) {
  const PackedWeights weights = weights_of(node);
  const std::int64_t columns = node.output().size(-1);
  const std::int64_t rows = node.output().count() / columns;
  if (weights.depth == 0 || (weights.is_regular && rows <= most_gemv_rows)) {
    node.describe("packed GEMV");
    return prepare_gemv(weights, rows, columns);
  }
  node.describe("expansion, cuBLASLt");
  if (Backend::of(node.backend()).is_ahead_of_time) {
    return planned_only();
  }
  return std::make_unique<ExpandedProduct>(node, weights, rows, columns);
}

}  // namespace weight_only
}  // namespace

void add_weight_only_kernels(kit::Registry& registry) {
  for (const char* op : {"MatMulBnb4", "MatMulNBits"}) {
    registry.kernel(contrib_on_cuda(op), {.prepare = weight_only::prepare});
  }
}

}  // namespace tenon::cuda
