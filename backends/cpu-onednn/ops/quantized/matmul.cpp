// A matmul of two 8-bit activations. Each task packs the part of the right operand that it reads.
#include <array>
#include <functional>
#include <utility>

#include "base/scratch.hpp"
#include "base/windows.hpp"
#include "gemm/blocks.hpp"
#include "gemm/epilogue.hpp"
#include "gemm/int8_weights.hpp"
#include "ops/kernel_choice.hpp"
#include "ops/quantized/kernels.hpp"
#include "ops/quantized/matrix_stack.hpp"

namespace tenon::cpu {
namespace {

struct Int8Operands {
  Source left;
  Source right;
  Target result;
};

/// The result's sizes without those of its matrices. An operand of rank 1 leaves it no axis.
kit::Sizes batch_of(kit::Tensor result, kit::Tensor left, kit::Tensor right) {
  return result.shape().first(result.rank() - (left.rank() > 1 ? 1 : 0) - (right.rank() > 1 ? 1 : 0));
}

class PreparedInt8MatMul final : public kit::Prepared {
 public:
  using ReadOperands = std::function<Int8Operands(const kit::Call&)>;

  PreparedInt8MatMul(const kit::Preparation& node, kit::Tensor right, ReadOperands read, Epilogue epilogue = {})
      : read_(std::move(read)),
        epilogue_(std::move(epilogue)),
        batch_(batch_of(node.output(), node.input(0), right)),
        matrices_(kit::product(batch_)),
        left_(node.input(0).shape(), batch_),
        right_(right.rank() > 1 ? right.shape() : kit::Sizes(std::array<std::int64_t, 2>{right.size(0), 1}), batch_),
        threads_(useful_threads(matrices_, left_.rows(), right_.columns(), depth(), node.host().thread_count())),
        blocks_(left_.rows(), right_.columns(), matrices_ >= 4 * std::int64_t{threads_} ? 1 : threads_) {
    const int workers = node.host().thread_count();
    ScratchPlan scratch;
    rows_ = scratch.add<std::byte>(blocks_.most_rows() * depth() + dot_bytes, workers);
    packed_ = scratch.add<std::byte>(Int8Operand::workspace_bytes(depth(), blocks_.most_columns()), workers);
    scratch.request(node);
    node.describe(KernelChoice{Library::highway, Arithmetic::int8}.text().c_str());
  }

  void run(const kit::Call& call) const override {
    const Int8Operands operands = read_(call);
    const Range tasks{0, matrices_ * blocks_.count()};
    const std::int64_t turns = threads_ == 1 ? 1 : std::min(tasks.size(), 16 * std::int64_t{threads_});
    call.host().parallel_for(turns, [&](std::int64_t turn, int worker) {
      const Range own = tasks.part(turn, turns);
      for (std::int64_t task = own.begin; task < own.end; ++task) {
        multiply_block(call, operands, task / blocks_.count(), blocks_[task % blocks_.count()], worker);
      }
    });
  }

 private:
  std::int64_t depth() const { return left_.columns(); }

  void multiply_block(const kit::Call& call, const Int8Operands& operands, std::int64_t matrix, const Block& block,
                      int worker) const {
    const Target left(rows_.in(call, worker), DType::uint8, operands.left.quantization);
    copy_values({operands.left + left_.offset(matrix, block.first_row), depth(), left, depth(), block.rows, depth()});
    const Int8Operand right({operands.right + (right_.offset(matrix) + block.first_column), right_.row_stride(), 1},
                            depth(), block.columns, packed_.in(call, worker));
    const std::int64_t first_row = matrix * left_.rows() + block.first_row;
    Gemm gemm{
        .rows = block.rows,
        .columns = block.columns,
        .depth = depth(),
        .left = left.readable(),
        .left_stride = depth(),
        .result = operands.result + (first_row * right_.columns() + block.first_column),
        .result_stride = right_.columns(),
        .scale = left.quantization.scale,
        .is_right_cached = true,
    };
    multiply(gemm, right, 0, epilogue_, {});
  }

  ReadOperands read_;
  Epilogue epilogue_;
  kit::Sizes batch_;  ///< Only for the constructor.
  std::int64_t matrices_;
  MatrixStack left_;
  MatrixStack right_;
  int threads_;
  Blocks blocks_;
  ScratchArray<std::byte> rows_;
  ScratchArray<std::byte> packed_;
};

void require_int8_sizes(const kit::Preparation& node) {
  if (node.input(0).count() == 0 || node.output().count() == 0) {
    kit::unsupported("there is nothing to multiply");
  }
  if (node.input(0).size(-1) > most_int8_terms) {
    kit::unsupported("a sum of over ", most_int8_terms, " terms might not fit in int32");
  }
}

Int8Operands integer_operands(const kit::Call& call) {
  return {integers_of(call.input(0), call.input(2)).readable(), integers_of(call.input(1), call.input(3)).readable(),
          Target(call.output().data(), DType::int32)};
}

Int8Operands requantized_operands(const kit::Call& call) {
  const auto scaled = [&](kit::Tensor operand, std::size_t scale_input) {
    Target values = integers_of(operand, call.input(scale_input + 1));
    values.quantization.scale = *call.input(scale_input).data<float>();
    return values;
  };
  return {scaled(call.input(0), 1).readable(), scaled(call.input(3), 4).readable(), scaled(call.output(), 6)};
}

class IntegerMatMul final : public kit::Kernel {
 public:
  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node) override {
    require_int8_sizes(node);
    if (node.is("MatMulInteger")) {
      return std::make_unique<PreparedInt8MatMul>(node, node.input(1), integer_operands);
    }
    return std::make_unique<PreparedInt8MatMul>(node, node.input(3), requantized_operands);
  }
};

}  // namespace

std::unique_ptr<kit::Kernel> create_integer_matmul() { return std::make_unique<IntegerMatMul>(); }

kit::KernelSteps quantized_matmul_steps(Quantization left, Quantization right, std::optional<Quantization> result) {
  const auto read = [=](const kit::Call& call) {
    return Int8Operands{stored_values(call.input(0), left).readable(), stored_values(call.input(1), right).readable(),
                        stored_values(call.output(), result.value_or(Quantization()))};
  };
  return {.prepare = [=](const kit::Preparation& node) {
    require_int8_sizes(node);
    return std::make_unique<PreparedInt8MatMul>(node, node.input(1), read, Epilogue::rounding(node.output(), result));
  }};
}

}  // namespace tenon::cpu
