// Runs the blocks of all of a node's projections in one parallel loop.
#include "matmul/linear.hpp"

#include "matmul/blocks.hpp"
#include "quantized/integer_weights.hpp"
#include "scratch.hpp"
#include "widened.hpp"

namespace tenon::cpu {
namespace {

using Combination = Projection::Combination;

struct PackedProjection : Projection {
  std::shared_ptr<const Weights> weights;
  Loop combine = nullptr;  ///< Null if there is nothing to combine, or if the tiles add it themselves.
};

class PreparedLinear final : public kit::Prepared {
 public:
  PreparedLinear(const kit::Preparation& node, const std::vector<PackedProjection>& projections)
      : projections_(projections), rows_(node.input(0).count() / projections.front().depth) {
    std::int64_t columns = 0;
    for (const PackedProjection& projection : projections) {
      columns += projection.columns;
    }
    threads_ = useful_threads(1, rows_, columns, projections.front().depth, node.host().thread_count());
    blocks_.reserve(projections.size());
    for (const PackedProjection& projection : projections) {
      tasks_ += blocks_.emplace_back(rows_, projection.columns, threads_).count();
    }
    if (projections.front().input.form != LinearInput::Form::real) {
      ScratchPlan scratch;
      centred_ = scratch.add(rows_ * CentredRows::stride(projections.front().depth));
      uncoded_ = scratch.add(projections.front().output_coding ? rows_ * columns : 0);
      scratch.request(node);
    }
  }

  void run(const kit::Call& call) const override {
    const Product start = read_input(call);
    const auto run_task = [&](std::int64_t task, int /*worker*/) {
      std::size_t index = 0;
      for (; task >= blocks_[index].count(); ++index) {
        task -= blocks_[index].count();
      }
      project(call, start, index, blocks_[index][task]);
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
  /// The left operand and its scale. Integer weights read it from scratch memory, where this puts it.
  Product read_input(const kit::Call& call) const {
    const LinearInput input = projections_.front().input;
    const std::int64_t depth = projections_.front().depth;
    const kit::Tensor source = call.input(0);
    if (input.form == LinearInput::Form::real) {
      return {.left = source.data<float>(), .left_stride = depth};
    }
    constexpr std::int64_t elements_per_thread = 16384;
    const bool has_codes = input.form != LinearInput::Form::multiples;
    const std::int64_t stride = CentredRows::stride(depth);
    call.host().parallel_ranges(rows_, elements_per_thread / depth, [&](std::int64_t begin, std::int64_t end, int) {
      const CentredRows target{centred_.in(call) + begin * stride, depth};
      if (has_codes) {
        const std::uint8_t zero_point = call.input(2) ? *call.input(2).data<std::uint8_t>() : 0;
        centre_codes(source.data<std::uint8_t>() + begin * depth, is_signed(source.dtype()), zero_point, end - begin,
                     target);
      } else {
        centre_multiples(source.data<float>() + begin * depth, input.step, end - begin, target);
      }
    });
    const float scale = input.form == LinearInput::Form::codes && call.input(1) ? *call.input(1).data<float>() : 1;
    return {.left = centred_.in(call), .left_stride = stride, .scale = scale};
  }

  void project(const kit::Call& call, const Product& start, std::size_t index, const Block& block) const {
    const PackedProjection& projection = projections_[index];
    const bool combines = projection.combination != Combination::none;
    Product product = block.of({
        .depth = projection.depth,
        .left = start.left,
        .left_stride = start.left_stride,
        .result = projection.output_coding ? uncoded_.in(call) : call.output(index).data<float>(),
        .result_stride = projection.columns,
        .scale = start.scale * projection.scale,
        .bias = projection.bias.empty() ? nullptr : projection.bias.data(),
        .addend = combines ? call.input(projection.combined_input).data<float>() : nullptr,
        .addend_stride = projection.columns,
    });
    const float* const operand = projection.combine != nullptr ? std::exchange(product.addend, nullptr) : nullptr;
    projection.weights->multiply(product, block.first_column);

    const bool is_contiguous = block.columns == projection.columns;
    const std::int64_t count = is_contiguous ? block.rows * block.columns : block.columns;
    for (std::int64_t row = 0; row < (is_contiguous ? 1 : block.rows); ++row) {
      float* const results = product.result + row * projection.columns;
      if (projection.activation) {
        projection.activation.apply(results, count);
      }
      if (projection.combine != nullptr) {
        projection.combine({{results, operand + row * projection.columns}, results, count});
      }
    }
    if (projection.output_coding) {
      const Target codes(call.output().data(), storage_of(call.output().dtype()), *projection.output_coding);
      copy_values({product.result, projection.columns, codes + (product.result - uncoded_.in(call)), projection.columns,
                   block.rows, block.columns});
    }
  }

  const std::vector<PackedProjection>& projections_;
  std::int64_t rows_;
  int threads_;
  std::vector<Blocks> blocks_;
  std::int64_t tasks_ = 0;
  ScratchArray<float> centred_;
  ScratchArray<float> uncoded_;
};

class Linear final : public kit::Kernel {
 public:
  Linear(kit::Node node, std::vector<Projection> projections) {
    for (Projection& projection : projections) {
      std::shared_ptr<const Weights> weights = projection.pack(node);
      Loop combine = nullptr;
      if (projection.combination == Combination::multiply) {
        combine = float_loop("Mul");
      } else if (projection.combination == Combination::add && projection.activation) {
        combine = float_loop("Add");
      }
      projections_.push_back({std::move(projection), std::move(weights), combine});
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
    if (first.combination == Combination::add && first.combine == nullptr && first.combined_input != 0) {
      node.allow_in_place(0, first.combined_input);
    }
    return std::make_unique<PreparedLinear>(node, projections_);
  }

 private:
  std::vector<PackedProjection> projections_;
};

}  // namespace

std::unique_ptr<kit::Kernel> create_linear(kit::Node node, std::vector<Projection> projections) {
  return std::make_unique<Linear>(node, std::move(projections));
}

}  // namespace tenon::cpu
