// Gemm and MatMul through cuBLASLt.
#include <optional>
#include <utility>

#include "epilogue/epilogue.hpp"
#include "families.hpp"
#include "kernels/strides.hpp"
#include "matmul/product.hpp"

namespace tenon::cuda {
namespace {

class PreparedMatmul final : public kit::Prepared {
 public:
  PreparedMatmul(const kit::Preparation& layer, const Matmul& matmul, kit::Activation activation) {
    const kit::Node head = kit::member_of(layer, 0);
    const kit::Tensor bias = layer.input(bias_input);
    const std::int64_t columns = matmul.d.rows;
    const Integers row{columns};
    rest_ = plan_epilogue(layer.output().count() / columns, columns, bias && head.is("Gemm") ? bias.shape() : row,
                          activation);
    if (head.is("Gemm")) {
      alpha_ = head.real("alpha");
      rest_.bias_scale = head.real("beta");
    }
    if (matmul.launches.empty()) {
      return;
    }
    // The library adds only a plain row of biases. Its activations are left unused: its Gelu has an approximate tanh,
    // and nothing promises that its Relu keeps NaN.
    const DType dtype = layer.output().dtype();
    const Precision precision = Backend::of(layer.backend()).precision;
    if (bias && rest_.bias_scale == 1 && bias.count() == columns && (columns == 1 || bias.size(-1) == columns)) {
      product_ = Product::with_bias(layer, matmul, dtype, precision);
    }
    adds_operands_ = product_ || !bias;
    if (!product_) {
      product_.emplace(layer, matmul, dtype, precision);
    }
    layer.request_scratch(product_->workspace_bytes());
  }

  void run(const kit::Call& call) const override {
    if (product_) {
      product_->run(call, {.left = address(call.input(0)),
                           .right = address(call.input(1)),
                           .result = address(call.output()),
                           .workspace = scratch_of(call),
                           .bias = adds_operands_ ? address(call.input(bias_input)) : nullptr,
                           .residual = adds_operands_ ? address(call.input(residual_input)) : nullptr,
                           .alpha = alpha_});
    } else {
      // The library refuses sums of no terms.
      check(cudaMemsetAsync(address(call.output()), 0, call.output().byte_size(), stream_of(call)), "cudaMemsetAsync");
    }
    finish_output(call, rest_, !adds_operands_);
  }

 private:
  std::optional<Product> product_;
  /// Whether the product adds the bias and the residual.
  bool adds_operands_ = false;
  float alpha_ = 1;
  EpilogueJob rest_;
};

kit::KernelSteps matmul_steps(kit::Activation activation) {
  const auto prepare = [activation](const kit::Preparation& layer) -> std::unique_ptr<kit::Prepared> {
    const kit::Node head = kit::member_of(layer, 0);
    const Matmul matmul =
        describe_matmul(layer.input(0).shape(), layer.input(1).shape(), head.is("Gemm") && head.flag("transA"),
                        head.is("Gemm") && head.flag("transB"));
    layer.describe("cuBLASLt");
    if (Backend::of(layer.backend()).is_ahead_of_time) {
      return planned_only();
    }
    return std::make_unique<PreparedMatmul>(layer, matmul, activation);
  };
  return {.supports = require_floating, .prepare = prepare};
}

}  // namespace

void add_matmul_kernels(kit::Registry& registry) {
  registry.kernel(on_cuda("Gemm"), matmul_steps({}));
  registry.kernel(on_cuda("MatMul"), matmul_steps({}));
}

void fuse_matmuls(const kit::Graph& graph) {
  graph.for_each_node([&](kit::Node node) {
    if ((node.is("Gemm") || node.is("MatMul")) && require_floating(node).empty()) {
      fuse_epilogue(graph, node, matmul_steps);
    }
  });
}

}  // namespace tenon::cuda
