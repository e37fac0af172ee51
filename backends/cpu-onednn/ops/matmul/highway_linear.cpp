// A linear layer on our own micro-kernels. The blocks of all its projections run in one parallel loop.
#include <utility>

#include "gemm/blocks.hpp"
#include "gemm/int8_weights.hpp"
#include "ops/matmul/linear_operands.hpp"

namespace tenon::cpu {
namespace {

struct PackedProjection : Projection {
  std::shared_ptr<const Weights> weights;
};

class PreparedLinear final : public kit::Prepared {
 public:
  PreparedLinear(const kit::Preparation& node, const std::vector<PackedProjection>& projections,
                 const KernelChoice& choice, ScratchPlan scratch = {})
      : projections_(projections),
        operands_(node, projections.front(), choice, scratch),
        depth_(choice.uses_bfloat16() ? operands_.left_stride() : projections.front().depth) {
    std::int64_t columns = 0;
    for (const PackedProjection& projection : projections) {
      columns += projection.columns;
    }
    const std::int64_t rows = operands_.rows();
    threads_ = useful_threads(1, rows, columns, depth_, node.host().thread_count());
    blocks_.reserve(projections.size());
    for (const PackedProjection& projection : projections) {
      if (!projection.is_gate) {
        tasks_ +=
            blocks_.emplace_back(rows, projection.columns, threads_, projection.weights->streamed_panels()).count();
      }
    }
    if (projections.front().is_gate) {
      const std::int64_t block_floats = blocks_.front().most_rows() * blocks_.front().most_columns();
      gates_ = scratch.add(2 * block_floats, node.host().thread_count());
    }
    scratch.request(node);
  }

  void run(const kit::Call& call) const override {
    const Source left = operands_.left(call);
    const auto run_task = [&](std::int64_t task, int worker) {
      if (projections_.front().is_gate) {
        project_gated(call, left, blocks_.front()[task], gates_.in(call, worker));
        return;
      }
      std::size_t index = 0;
      for (; task >= blocks_[index].count(); ++index) {
        task -= blocks_[index].count();
      }
      project(call, left, index, blocks_[index][task]);
    };
    if (threads_ > 1) {
      call.host().parallel_for(tasks_, run_task);
      return;
    }
    for (std::int64_t task = 0; task < tasks_; ++task) {
      run_task(task, 0);
    }
  }

 private:
  void project(const kit::Call& call, const Source& left, std::size_t index, const Block& block) const {
    const PackedProjection& projection = projections_[index];
    const std::int64_t offset = block.first_row * projection.columns + block.first_column;
    multiply_block(projection, left, block, operands_.output(call, index, projection) + offset, projection.columns,
                   LinearOperands::addend(call, projection) + offset);
  }

  /// The two blocks stay in the cache until they have met.
  void project_gated(const kit::Call& call, const Source& left, const Block& block, float* gate) const {
    const PackedProjection& last = projections_.back();
    float* const other = gate + block.rows * block.columns;
    multiply_block(projections_.front(), left, block, gate, block.columns, nullptr);
    multiply_block(last, left, block, other, block.columns, nullptr);
    multiply_({{other, gate}, other, block.rows * block.columns});
    const Target result = operands_.output(call, 0, last) + (block.first_row * last.columns + block.first_column);
    copy_values({other, block.columns, result, last.columns, block.rows, block.columns});
  }

  void multiply_block(const PackedProjection& projection, const Source& left, const Block& block, const Target& result,
                      std::int64_t result_stride, const Source& addend) const {
    // Copying a Gemm, as `Block::of` does, costs as much as a tiny layer.
    Gemm gemm{
        .rows = block.rows,
        .columns = block.columns,
        .depth = depth_,
        .left = left + block.first_row * operands_.left_stride(),
        .left_stride = operands_.left_stride(),
        .result = result,
        .result_stride = result_stride,
        .scale = left.quantization.scale * projection.scale,
        .bias = projection.bias.empty() ? nullptr : &projection.bias[block.first_column],
    };
    multiply(gemm, *projection.weights, block.first_column, projection.epilogue, addend);
  }

  const std::vector<PackedProjection>& projections_;
  LinearOperands operands_;
  std::int64_t depth_;
  Loop multiply_ = projections_.front().is_gate ? float_loop("Mul") : nullptr;
  int threads_;
  std::vector<Blocks> blocks_;
  std::int64_t tasks_ = 0;
  ScratchArray<float> gates_;
};

/// Packs once for all the nodes that read the same integers with equal parameters, as a merged decoder's branches do.
std::shared_ptr<const Weights> share_int8_weights(const ConstantMatrix& matrix, const ChannelQuantization& parameters) {
  struct Packed {
    ChannelQuantization parameters;
    std::unique_ptr<Weights> weights;
  };
  const auto pack = [&] { return pack_int8_weights(matrix, parameters.scales, parameters.zero_points); };
  const auto shared = std::static_pointer_cast<const Packed>(share_weights(key_of(matrix), [&] {
    const auto packed = std::make_shared<Packed>();
    packed->parameters = parameters;
    packed->weights = pack();
    return packed;
  }));
  if (shared->parameters.scales != parameters.scales || shared->parameters.zero_points != parameters.zero_points) {
    return pack();
  }
  return {shared, shared->weights.get()};
}

std::shared_ptr<const Weights> pack_for_highway(kit::Node node, const Projection& projection, Arithmetic arithmetic) {
  if (projection.pack_blocks) {
    const auto pack = [&](const BlockMatrix& matrix) -> std::shared_ptr<const Weights> {
      return pack_block_weights(matrix, node.host());
    };
    return std::static_pointer_cast<const Weights>(projection.pack_blocks(node, {0, pack}));
  }
  const ConstantMatrix matrix = projection.matrix_in(node);
  if (arithmetic == Arithmetic::int8) {
    return share_int8_weights(matrix, projection.quantization);
  }
  return arithmetic == Arithmetic::bfloat16 ? pack_bfloat16_weights(matrix) : pack_float_weights(matrix);
}

class HighwayLinear final : public kit::Kernel {
 public:
  HighwayLinear(kit::Node node, std::vector<Projection> projections, const KernelChoice& choice) : choice_(choice) {
    for (Projection& projection : projections) {
      std::shared_ptr<const Weights> weights = pack_for_highway(node, projection, choice.arithmetic);
      projections_.push_back({std::move(projection), std::move(weights)});
    }
  }

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node) override {
    return std::make_unique<PreparedLinear>(node, projections_, choice_);
  }

 private:
  KernelChoice choice_;
  std::vector<PackedProjection> projections_;
};

}  // namespace

std::unique_ptr<kit::Kernel> create_highway_linear(kit::Node node, std::vector<Projection> projections,
                                                   const KernelChoice& choice) {
  return std::make_unique<HighwayLinear>(node, std::move(projections), choice);
}

}  // namespace tenon::cpu
