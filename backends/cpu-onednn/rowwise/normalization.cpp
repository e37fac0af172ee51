// LayerNormalization and RMSNormalization, alone or fused with the sum that feeds them.
#include <memory>

#include "elementwise/loops.hpp"
#include "patterns.hpp"
#include "rowwise/kernels.hpp"
#include "rowwise/row_loops.hpp"

namespace tenon::cpu {
namespace {

// A fused node reads the normalisation's own inputs, with the first term of the sum in place of its data, and then the
// second term. If the sum is read elsewhere, it is the second output.
constexpr std::size_t scale_input = 1;
constexpr std::size_t bias_input = 2;
constexpr std::size_t second_term_input = 3;

bool is_normalization(kit::Node node) { return node.is("LayerNormalization") || node.is("RMSNormalization"); }

kit::Refusal refuse_normalization(kit::Node node) {
  if (node.integer("stash_type") != TENON_FLOAT32 || !is_real(node.input(scale_input).dtype())) {
    return "computes in float32 only";
  }
  return refuse_unless_real(node);
}

class PreparedNormalization final : public kit::Prepared {
 public:
  explicit PreparedNormalization(const kit::Preparation& node) : is_fused_(node.member_count() > 0) {
    const kit::Node normalization = member_of(node, 1);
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
    if (node.input(0).dtype() == node.output().dtype()) {
      node.allow_in_place(is_fused_ && node.output(1) ? 1 : 0, 0);
    }
  }

  void run(const kit::Call& call) const override {
    const auto floats = [](kit::Tensor tensor) { return tensor ? tensor.data<float>() : nullptr; };
    const Normalization normalization{floats(call.input(scale_input)), floats(call.input(bias_input)), epsilon_,
                                      centres_};
    const float* const input = floats(call.input(0));
    const float* const second_term = floats(call.input(second_term_input));
    float* const output = floats(call.output());
    float* const sum = is_fused_ && call.output(1) ? floats(call.output(1)) : output;
    float* const means = is_fused_ ? nullptr : floats(call.output(1));
    float* const inverse_deviations = floats(call.output(2));
    call.host().parallel_ranges(rows_, rows_per_thread(length_), [&](std::int64_t begin, std::int64_t end, int) {
      for (std::int64_t row = begin; row < end; ++row) {
        const std::int64_t start = row * length_;
        if (is_fused_) {
          add_({{input + start, second_term + start}, sum + start, length_});
        }
        const Moments moments =
            loops_.normalize((is_fused_ ? sum : input) + start, output + start, length_, normalization);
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
  bool is_fused_;
  bool centres_;
  float epsilon_;
  std::int64_t rows_;
  std::int64_t length_;
};

std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node) {
  return std::make_unique<PreparedNormalization>(node);
}

}  // namespace

void add_normalization_kernels(kit::Registry& registry) {
  for (const char* op : {"LayerNormalization", "RMSNormalization"}) {
    registry.kernel(op, {.supports = refuse_normalization, .prepare = prepare});
  }
}

void fuse_residual_normalizations(const kit::Graph& graph) {
  graph.for_each_node([&](kit::Node node) {
    if (!is_normalization(node) || !refuse_normalization(node).empty() || node.output(1) || node.output(2)) {
      return;
    }
    const kit::Tensor sum = node.input(0);
    const kit::Node add = graph.producer(sum);
    if (!add.is("Add") || !add.same_shape(add.input(0), sum) || !add.same_shape(add.input(1), sum) ||
        node.input(scale_input) == sum || node.input(bias_input) == sum) {
      return;
    }
    kit::Fusion fusion{kit::message("Add+", node.op()),
                       {add, node},
                       {add.input(0), node.input(scale_input), node.input(bias_input), add.input(1)},
                       {node.output()},
                       {.prepare = prepare}};
    if (graph.sole_consumer(sum) != node) {
      fusion.outputs.push_back(sum);
    }
    graph.fuse(std::move(fusion));
  });
}

}  // namespace tenon::cpu
