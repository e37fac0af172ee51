// A linear layer on oneDNN: one matmul primitive for each projection, with as much of its epilogue as post-ops can do.
#include <algorithm>
#include <functional>
#include <utility>

#include "onednn/post_ops.hpp"
#include "onednn/primitive.hpp"
#include "ops/matmul/linear_operands.hpp"
#include "ops/matmul/onednn_weights.hpp"

namespace tenon::cpu {
namespace {

struct OnednnProjection : Projection {
  bool has_addend = false;      ///< An input, or the results of the gate.
  std::int32_t zero_point = 0;  ///< Of 8-bit weights, as int8.
  std::shared_ptr<const OnednnWeights> weights = nullptr;
};

struct MatMulSizes {
  std::int64_t rows;
  std::int64_t left_stride;
  DType output_type;
};

/// What oneDNN is told of one projection, at one number of rows.
class MatMulDescription {
 public:
  MatMulDescription(kit::Host host, const OnednnProjection& projection, const OnednnWeights& weights,
                    Arithmetic arithmetic, const MatMulSizes& sizes)
      : post_ops_(attributes_, projection.epilogue, projection.has_addend) {
    using onednn::MemoryDesc;
    const DType left_type = arithmetic == Arithmetic::int8       ? DType::uint8
                            : arithmetic == Arithmetic::bfloat16 ? DType::bfloat16
                                                                 : DType::float32;
    const bool is_direct =
        sizes.output_type == DType::int32 || (sizes.output_type == DType::bfloat16 && left_type == DType::bfloat16 &&
                                              post_ops_.is_complete() && !projection.has_addend);
    result_type_ = is_direct ? sizes.output_type : DType::float32;
    if (arithmetic == Arithmetic::int8) {
      take_int8_parameters(projection);
    } else if (projection.scale != 1) {
      take_scales(DNNL_ARG_SRC, 0, 1);
    }
    if (weights.block > 0) {
      take_block_parameters(projection, weights.block);
      attributes_.decompress_weights(left_type);
    }
    const onednn::OperandDescs operands{
        MemoryDesc({sizes.rows, projection.depth}, left_type, {sizes.left_stride, 1}), weights.format,
        projection.bias.empty() ? MemoryDesc() : MemoryDesc::row_major({1, projection.columns}, DType::float32),
        MemoryDesc::row_major({sizes.rows, projection.columns}, result_type_)};
    description_ = onednn::PrimitiveDesc::matmul(host, operands, attributes_);
  }

  const onednn::PrimitiveDesc& description() const { return description_; }
  const onednn::Primitive::Parameters& parameters() const { return parameters_; }
  const onednn::PostOps& post_ops() const { return post_ops_; }
  DType result_type() const { return result_type_; }

 private:
  static constexpr int by_column = 0b10;
  static constexpr int by_block = 0b11;

  void take_scales(int role, int mask, std::int64_t count, const onednn::Dims& groups = {}) {
    attributes_.set_scales(role, mask, groups);
    parameters_.emplace_back(DNNL_ARG_ATTR_SCALES | role, onednn::MemoryDesc::row_major({count}, DType::float32));
  }

  void take_zero_points(int role, int mask, std::int64_t count, DType dtype, const onednn::Dims& groups = {}) {
    attributes_.set_zero_points(role, mask, groups, dtype);
    parameters_.emplace_back(DNNL_ARG_ATTR_ZERO_POINTS | role, onednn::MemoryDesc::row_major({count}, dtype));
  }

  void take_int8_parameters(const OnednnProjection& projection) {
    take_zero_points(DNNL_ARG_SRC, 0, 1, DType::int32);
    if (projection.zero_point != 0) {
      take_zero_points(DNNL_ARG_WEIGHTS, 0, 1, DType::int32);
    }
    if (!projection.quantization.scales.empty()) {
      take_scales(DNNL_ARG_SRC, 0, 1);
      take_scales(DNNL_ARG_WEIGHTS, by_column, projection.columns);
    }
  }

  void take_block_parameters(const OnednnProjection& projection, std::int64_t block) {
    const std::int64_t count = projection.depth / block * projection.columns;
    take_scales(DNNL_ARG_WEIGHTS, by_block, count, {block, 1});
    take_zero_points(DNNL_ARG_WEIGHTS, by_block, count, DType::uint8, {block, 1});
  }

  onednn::Attributes attributes_;
  onednn::PostOps post_ops_;
  onednn::Primitive::Parameters parameters_;
  DType result_type_;
  onednn::PrimitiveDesc description_;
};

class PreparedOnednnLinear final : public kit::Prepared {
 public:
  PreparedOnednnLinear(const kit::Preparation& node, const std::vector<OnednnProjection>& projections,
                       const KernelChoice& choice, ScratchPlan scratch = {})
      : operands_(node, projections.front(), choice, scratch), is_int8_(choice.arithmetic == Arithmetic::int8) {
    const std::int64_t rows = operands_.rows();
    std::int64_t staged_columns = 0;
    std::size_t primitive_bytes = 0;
    std::size_t output = 0;
    for (const OnednnProjection& projection : projections) {
      const DType output_type = projection.is_gate ? DType::float32 : operands_.output_type(node.output(output++));
      const MatMulDescription matmul(node.host(), projection, *projection.weights, choice.arithmetic,
                                     {rows, operands_.left_stride(), output_type});
      const Step& step =
          steps_.emplace_back(Step{projection, onednn::Primitive(matmul.description(), matmul.parameters()),
                                   matmul.post_ops(), matmul.result_type() != output_type});
      staged_columns = std::max(staged_columns, step.is_staged ? projection.columns : 0);
      primitive_bytes = std::max(primitive_bytes, step.primitive.scratch_bytes());
    }
    gate_ = scratch.add(projections.front().is_gate ? rows * projections.front().columns : 0);
    staged_ = scratch.add(rows * staged_columns);
    primitive_scratch_ = scratch.add<std::byte>(static_cast<std::int64_t>(primitive_bytes));
    scratch.request(node);
  }

  void run(const kit::Call& call) const override {
    const Source left = operands_.left(call);
    if (steps_.front().projection.is_gate) {
      project(call, steps_.front(), left, nullptr, gate_.in(call));
      project(call, steps_.back(), left, gate_.in(call), operands_.output(call, 0, steps_.back().projection));
      return;
    }
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      const Projection& projection = steps_[index].projection;
      project(call, steps_[index], left, LinearOperands::addend(call, projection),
              operands_.output(call, index, projection));
    }
  }

 private:
  struct Step {
    const OnednnProjection& projection;
    onednn::Primitive primitive;
    onednn::PostOps post_ops;
    bool is_staged;  ///< Whether the primitive writes floats to scratch memory, and not to the output.
  };

  void project(const kit::Call& call, const Step& step, const Source& left, const Source& addend,
               const Target& output) const {
    const OnednnProjection& projection = step.projection;
    const OnednnWeights& weights = *projection.weights;
    const Target results = step.is_staged ? Target(staged_.in(call)) : output;
    if (step.post_ops.adds_to_output() && addend.data != results.data) {
      copy_values(call.host(), addend, results, operands_.rows() * projection.columns);
    }
    const auto unless_empty = [](const auto& numbers) -> const void* {
      return numbers.empty() ? nullptr : numbers.data();
    };
    const float scale = left.quantization.scale * projection.scale;
    const bool is_scaled = is_int8_ ? !projection.quantization.scales.empty() : projection.scale != 1;
    const void* const zero_points =
        projection.zero_point != 0 ? &projection.zero_point : unless_empty(weights.zero_points);
    step.primitive.run(call.host(),
                       {{DNNL_ARG_SRC, left.data},
                        {DNNL_ARG_WEIGHTS, weights.data.get()},
                        {DNNL_ARG_BIAS, unless_empty(projection.bias)},
                        {DNNL_ARG_DST, results.data},
                        {DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC, is_scaled ? &scale : nullptr},
                        {DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS,
                         unless_empty(is_int8_ ? projection.quantization.scales : weights.scales)},
                        {DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_SRC, is_int8_ ? &left.quantization.zero_point : nullptr},
                        {DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_WEIGHTS, zero_points}},
                       primitive_scratch_.in(call));
    if (step.is_staged || !step.post_ops.is_complete()) {
      step.post_ops.finish(call.host(), results.readable(), addend, output, operands_.rows(), projection.columns);
    }
  }

  LinearOperands operands_;
  bool is_int8_;
  std::vector<Step> steps_;
  ScratchArray<float> gate_;
  ScratchArray<float> staged_;
  ScratchArray<std::byte> primitive_scratch_;
};

class OnednnLinear final : public kit::Kernel {
 public:
  OnednnLinear(std::vector<OnednnProjection> projections, const KernelChoice& choice)
      : projections_(std::move(projections)), choice_(choice) {}

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node) override {
    return std::make_unique<PreparedOnednnLinear>(node, projections_, choice_);
  }

 private:
  std::vector<OnednnProjection> projections_;
  KernelChoice choice_;
};

/// oneDNN's fast code has one zero point for all the columns. It passes int32 results through float32, which holds only
/// the sums of a few terms exactly.
bool has_fast_int8_form(const Projection& projection) {
  constexpr std::int64_t most_exact_terms = (1 << 24) / (255 * 255);
  const std::vector<float>& zero_points = projection.quantization.zero_points;
  return std::ranges::adjacent_find(zero_points, std::not_equal_to()) == zero_points.end() &&
         (projection.input.form != LinearInput::Form::integers || projection.depth <= most_exact_terms);
}

}  // namespace

std::unique_ptr<kit::Kernel> create_onednn_linear(kit::Node node, const std::vector<Projection>& projections,
                                                  const KernelChoice& choice, std::int64_t rows) {
  std::vector<OnednnProjection> packed;
  for (const Projection& given : projections) {
    OnednnProjection projection{given, given.addend_input.has_value()};
    if (!packed.empty() && packed.back().is_gate) {
      projection.has_addend = true;
      projection.epilogue.combine = float_loop("Mul");
    }
    if (choice.arithmetic == Arithmetic::int8) {
      if (!has_fast_int8_form(given)) {
        return nullptr;
      }
      const int shift = 128 - uint8_shift(given.matrix_in(node).tensor.dtype());
      projection.zero_point = static_cast<std::int32_t>(given.quantization.zero_points.front()) - shift;
    }
    const MatMulSizes sizes{rows, given.depth,
                            given.input.form == LinearInput::Form::integers ? DType::int32 : DType::float32};
    projection.weights = pack_for_onednn(node, given, choice.arithmetic, [&](const OnednnWeights& weights) {
      return MatMulDescription(node.host(), projection, weights, choice.arithmetic, sizes).description();
    });
    if (!projection.weights) {
      return nullptr;
    }
    packed.push_back(std::move(projection));
  }
  return std::make_unique<OnednnLinear>(std::move(packed), choice);
}

}  // namespace tenon::cpu
