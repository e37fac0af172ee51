// LayerNormalization and RMSNormalization, alone or fused with the sum that feeds them and the rounding that follows.
#include <memory>

#include "base/scratch.hpp"
#include "int8/layout.hpp"
#include "layouts/widened.hpp"
#include "ops/rowwise/kernels.hpp"
#include "simd/loops.hpp"
#include "simd/row_loops.hpp"
#include "tenon/kit/pattern.hpp"

namespace tenon::cpu {
namespace {

constexpr std::size_t scale_input = 1;
constexpr std::size_t bias_input = 2;
constexpr std::size_t second_term_input = 3;

class PreparedNormalization final : public kit::Prepared {
 public:
  PreparedNormalization(const kit::Preparation& node, const NormalizationFusion& fusion)
      : adds_(fusion.adds), rounds_sum_(adds_ && is_half(node.input(0).dtype())), quantization_(fusion.quantization) {
    const kit::Node normalization = kit::member_of(node, adds_ ? 1 : 0);
    const kit::Sizes shape = node.input(0).shape();
    const kit::Sizes row = shape.subspan(normalization.integer("axis"));
    length_ = kit::product(row);
    if (length_ == 0) {
      kit::unsupported("the rows are empty");
    }
    rows_ = kit::product(shape) / length_;
    epsilon_ = normalization.real("epsilon");
    centres_ = normalization.is("LayerNormalization");
    for (const kit::Tensor operand : {node.input(scale_input), node.input(bias_input)}) {
      if (operand && !spans(operand.shape(), row)) {
        kit::unsupported("the scale and the bias must have one element for each of a row's");
      }
    }
    compute_in_float32(node);
    if (quantization_) {
      node.make_layout(0, &quantized_dense);
      ScratchPlan scratch;
      row_buffers_ = scratch.add(length_, node.host().thread_count());
      scratch.request(node);
    } else if (node.input(0).dtype() == node.output().dtype()) {
      node.allow_in_place(adds_ && node.output(1) ? 1 : 0, 0);
    }
  }

  void run(const kit::Call& call) const override {
    const auto floats = [](kit::Tensor tensor) { return tensor ? tensor.data<float>() : nullptr; };
    const Normalization normalization{floats(call.input(scale_input)), floats(call.input(bias_input)), epsilon_,
                                      centres_};
    const float* const input = floats(call.input(0));
    const float* const second_term = floats(call.input(second_term_input));
    const Target output = start_values(call.output(), quantization_);
    float* const sums = adds_ ? floats(call.output(1)) : nullptr;
    float* const means = adds_ ? nullptr : floats(call.output(1));
    float* const inverse_deviations = floats(call.output(2));
    call.host().parallel_ranges(rows_, rows_per_thread(length_), [&](std::int64_t begin, std::int64_t end, int worker) {
      for (std::int64_t row = begin; row < end; ++row) {
        const std::int64_t start = row * length_;
        float* const result = quantization_ ? row_buffers_.in(call, worker) : output.floats() + start;
        float* const sum = sums != nullptr ? sums + start : result;
        if (adds_) {
          add_({{input + start, second_term + start}, sum, length_});
        }
        if (rounds_sum_) {
          round_to(call.input(0).dtype(), sum, sum, length_);
        }
        const Moments moments = loops_.normalize(adds_ ? sum : input + start, result, length_, normalization);
        if (quantization_) {
          copy_values({result, 0, output + start, 0, 1, length_});
        }
        if (means != nullptr) {
          means[row] = moments.mean;
        }
        if (inverse_deviations != nullptr) {
          inverse_deviations[row] = moments.inverse_deviation;
        }
      }
    });
  }

 private:
  static bool spans(kit::Sizes operand, kit::Sizes row) {
    const std::size_t shared = std::min(operand.size(), row.size());
    return kit::product(operand) == kit::product(row) && kit::product(operand.last(shared)) == kit::product(row);
  }

  const RowLoops& loops_ = row_loops();
  Loop add_ = float_loop("Add");
  bool adds_;
  bool rounds_sum_;  ///< Its other readers see it in 16 bits.
  std::optional<Quantization> quantization_;
  ScratchArray<float> row_buffers_;
  bool centres_;
  float epsilon_;
  std::int64_t rows_;
  std::int64_t length_;
};

}  // namespace

kit::KernelSteps layer_normalization_steps(const NormalizationFusion& fusion) {
  const auto supports = [](kit::Node node) -> kit::Refusal {
    if (node.integer("stash_type") != TENON_FLOAT32 || !is_float32_or_16(node.input(scale_input).dtype())) {
      return "computes in float32 only";
    }
    return refuse_unless_float(node);
  };
  const auto prepare = [fusion](const kit::Preparation& node) {
    return std::make_unique<PreparedNormalization>(node, fusion);
  };
  return {.supports = supports, .prepare = prepare};
}

void add_normalization_kernels(kit::Registry& registry) {
  for (const char* op : {"LayerNormalization", "RMSNormalization"}) {
    registry.kernel(op, layer_normalization_steps());
  }
}

}  // namespace tenon::cpu
