// Runs the blocks of all of a node's projections in one parallel loop.
#include "ops/matmul/linear.hpp"

#include <algorithm>
#include <utility>

#include "base/scratch.hpp"
#include "gemm/blocks.hpp"
#include "layouts/widened.hpp"

namespace tenon::cpu {
namespace {

struct PackedProjection : Projection {
  std::shared_ptr<const Weights> weights;
};

class PreparedLinear final : public kit::Prepared {
 public:
  PreparedLinear(const kit::Preparation& node, const std::vector<PackedProjection>& projections)
      : projections_(projections),
        input_(projections.front().input),
        depth_(projections.front().depth),
        rows_(node.input(0).count() / depth_) {
    std::int64_t columns = 0;
    for (const PackedProjection& projection : projections) {
      columns += projection.columns;
    }
    threads_ = useful_threads(1, rows_, columns, depth_, node.host().thread_count());
    blocks_.reserve(projections.size());
    for (const PackedProjection& projection : projections) {
      if (!projection.is_gate) {
        tasks_ +=
            blocks_.emplace_back(rows_, projection.columns, threads_, projection.weights->streamed_panels()).count();
      }
    }
    // Only a copy has room for a last group of bytes that overhangs.
    converts_ =
        input_.form != LinearInput::Form::floats && (node.input(0).dtype() != DType::uint8 || depth_ % dot_bytes != 0);
    ScratchPlan scratch;
    converted_ = scratch.add<std::byte>(converts_ ? rows_ * depth_ + dot_bytes : 0);
    reordered_ = scratch.add(rows_ * std::ssize(input_order_));
    block_rows_ = scratch.add<std::byte>(input_.blocks ? rows_ * input_.blocks->row_bytes(depth_) : 0);
    if (projections.front().is_gate) {
      gates_ = scratch.add(blocks_.front().most_rows() * blocks_.front().most_columns(), node.host().thread_count());
    }
    scratch.request(node);
  }

  void run(const kit::Call& call) const override {
    const Source left = read_input(call);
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
  /// The left operand as floats or as uint8, with its scale.
  Source read_input(const kit::Call& call) const {
    using enum LinearInput::Form;
    Source left(call.input(0).data(), computed_type(call.input(0).dtype()), input_.quantization);
    if (input_.form == quantized || input_.form == integers) {
      left = integers_of(call.input(0), call.input(2)).readable();
    }
    if (converts_) {
      const Target converted(converted_.in(call), DType::uint8, left.quantization);
      copy_values(call.host(), left, converted, rows_ * depth_);
      left = converted.readable();
    }
    if (input_.form == quantized && call.input(1)) {
      left.quantization.scale = *call.input(1).data<float>();
    }
    if (!input_order_.empty()) {
      left = reorder(call, left.floats());
    }
    return input_.blocks ? quantize_blocks(call, *input_.blocks, left.floats()) : left;
  }

  const float* reorder(const kit::Call& call, const float* values) const {
    float* const reordered = reordered_.in(call);
    call.host().parallel_ranges(rows_, inputs_per_thread / depth_, [&](std::int64_t begin, std::int64_t end, int) {
      for (std::int64_t row = begin; row < end; ++row) {
        std::ranges::transform(input_order_, reordered + row * depth_,
                               [&](std::int32_t position) { return values[row * depth_ + position]; });
      }
    });
    return reordered;
  }

  Source quantize_blocks(const kit::Call& call, BlockRows format, const float* values) const {
    std::byte* const quantized = block_rows_.in(call);
    call.host().parallel_ranges(rows_, inputs_per_thread / depth_, [&](std::int64_t begin, std::int64_t end, int) {
      quantize_rows(format, values + begin * depth_, end - begin, depth_, quantized + begin * left_stride_);
    });
    return {quantized, DType::int8};
  }

  void project(const kit::Call& call, const Source& left, std::size_t index, const Block& block) const {
    const PackedProjection& projection = projections_[index];
    const kit::Tensor output = call.output(index);
    const Target result(output.data(), computed_type(output.dtype()),
                        projection.output_quantization.value_or(Quantization()));
    const Source addend = projection.addend_input ? call.input(*projection.addend_input).data<float>() : nullptr;
    const std::int64_t offset = block.first_row * projection.columns + block.first_column;
    multiply_block(projection, left, block, result + offset, projection.columns, addend + offset);
  }

  /// The gate's block stays in the cache until it has met the other.
  void project_gated(const kit::Call& call, const Source& left, const Block& block, float* gate) const {
    const std::int64_t stride = projections_.back().columns;
    float* result = call.output().data<float>() + block.first_row * stride + block.first_column;
    multiply_block(projections_.front(), left, block, gate, block.columns, nullptr);
    multiply_block(projections_.back(), left, block, result, stride, nullptr);
    for (std::int64_t row = 0; row < block.rows; ++row, result += stride, gate += block.columns) {
      multiply_({{result, gate}, result, block.columns});
    }
  }

  void multiply_block(const PackedProjection& projection, const Source& left, const Block& block, const Target& result,
                      std::int64_t result_stride, const Source& addend) const {
    // Copying a Gemm, as `Block::of` does, costs as much as a tiny layer.
    Gemm gemm{
        .rows = block.rows,
        .columns = block.columns,
        .depth = depth_,
        .left = left + block.first_row * left_stride_,
        .left_stride = left_stride_,
        .result = result,
        .result_stride = result_stride,
        .scale = left.quantization.scale * projection.scale,
        .bias = projection.bias.empty() ? nullptr : &projection.bias[block.first_column],
    };
    multiply(gemm, *projection.weights, block.first_column, projection.epilogue, addend);
  }

  static constexpr std::int64_t inputs_per_thread = 4096;

  const std::vector<PackedProjection>& projections_;
  LinearInput input_;
  const std::vector<std::int32_t>& input_order_ = projections_.front().input_order;
  std::int64_t depth_;
  std::int64_t rows_;
  std::int64_t left_stride_ = input_.blocks ? input_.blocks->row_bytes(depth_) : depth_;
  Loop multiply_ = projections_.front().is_gate ? float_loop("Mul") : nullptr;
  int threads_;
  std::vector<Blocks> blocks_;
  std::int64_t tasks_ = 0;
  bool converts_;
  ScratchArray<std::byte> converted_;
  ScratchArray<float> reordered_;
  ScratchArray<std::byte> block_rows_;
  ScratchArray<float> gates_;
};

class Linear final : public kit::Kernel {
 public:
  Linear(kit::Node node, std::vector<Projection> projections) {
    for (Projection& projection : projections) {
      std::shared_ptr<const Weights> weights = std::exchange(projection.pack, nullptr)(node);
      projections_.push_back({std::move(projection), std::move(weights)});
    }
  }

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node) override {
    compute_in_float32(node);
    const PackedProjection& first = projections_.front();
    // The other inputs of a node that is not fused are constants, which the projection holds.
    for (std::size_t input = 1; node.member_count() == 0 && input < node.input_count(); ++input) {
      if (node.input(input) && !first.input.reads(input)) {
        node.skip_input(input);
      }
    }
    if (first.addend_input.value_or(0) != 0 && first.epilogue.combine == nullptr) {
      node.allow_in_place(0, *first.addend_input);
    }
    return std::make_unique<PreparedLinear>(node, projections_);
  }

 private:
  std::vector<PackedProjection> projections_;
};

}  // namespace

void Projection::add_to_bias(const std::vector<float>& numbers, float factor) {
  bias.resize(columns);
  for (std::int64_t column = 0; column < columns; ++column) {
    bias[column] += factor * numbers[column];
  }
}

std::unique_ptr<kit::Kernel> create_linear(kit::Node node, std::vector<Projection> projections) {
  return std::make_unique<Linear>(node, std::move(projections));
}

}  // namespace tenon::cpu
