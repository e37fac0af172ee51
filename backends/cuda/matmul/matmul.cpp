// Gemm and MatMul through cuBLASLt.
#include <utility>

#include "device/device.hpp"
#include "epilogue/epilogue.hpp"
#include "families.hpp"
#include "matmul/descriptors.hpp"
#include "tenon/kit/strides.hpp"

namespace tenon::cuda {
namespace {

/// What the library does besides multiplying.
struct Share {
  bool adds_operands = false;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
};

/// The library adds only a plain row of biases. Its activations are left unused: its Gelu has an approximate tanh, and
/// nothing promises that its Relu keeps NaN.
Share largest_share(const EpilogueJob& job, bool has_bias) {
  const bool is_row = job.bias_scale == 1 && job.bias_row_stride == 0 && job.bias_column_stride == 1;
  if (has_bias && !is_row) {
    return {};
  }
  return {true, has_bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT};
}

class PreparedMatmul final : public kit::Prepared {
 public:
  PreparedMatmul(const kit::Preparation& layer, Matmul matmul, Backend& backend, kit::Activation activation)
      : matmul_(std::move(matmul)),
        dtype_(layer.output().dtype()),
        precision_(backend.precision),
        handle_(backend.device(layer.device()).cublas()),
        rest_{.columns = matmul_.d.rows, .activation = activation} {
    const kit::Tensor bias = layer.input(bias_input);
    if (const kit::Node head = kit::member_of(layer, 0); head.is("Gemm")) {
      alpha_ = head.real("alpha");
      rest_.bias_scale = head.real("beta");
      if (bias) {
        const std::vector<std::int64_t> strides = kit::broadcast_strides(bias.shape(), layer.output().shape());
        rest_.bias_row_stride = strides[0];
        rest_.bias_column_stride = strides[1];
      }
    }
    if (matmul_.launches.empty()) {
      return;
    }
    use_device(layer.device());
    if (!choose_algorithm(largest_share(rest_, static_cast<bool>(bias))) && !choose_algorithm({})) {
      kit::unsupported("cuBLASLt has no algorithm for these sizes");
    }
    layer.request_scratch(choice_.workspaceSize);
  }

  void run(const kit::Call& call) const override {
    if (matmul_.launches.empty()) {
      // The library refuses sums of no terms.
      check(cudaMemsetAsync(address(call.output()), 0, call.output().byte_size(), stream_of(call)), "cudaMemsetAsync");
    } else {
      multiply(call);
    }
    finish_output(call, rest_, !share_.adds_operands);
  }

 private:
  bool choose_algorithm(Share share) {
    // The heuristic looks at the bias's address for its alignment, and never reads it.
    alignas(256) static constexpr char aligned_bias = 0;
    MatmulDescriptors described(matmul_, dtype_, precision_, share.epilogue, &aligned_bias);
    cublasLtMatmulPreferenceOpaque_t preference = preference_for(matmul_, dtype_);
    int found = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle_, &described.operation, &described.a, &described.b, &described.d,
                                       &described.d, &preference, 1, &choice_, &found);
    // An epilogue that does not suit the sizes may also be called an invalid value.
    if (status == CUBLAS_STATUS_NOT_SUPPORTED ||
        (status == CUBLAS_STATUS_INVALID_VALUE && share.epilogue != CUBLASLT_EPILOGUE_DEFAULT)) {
      return false;
    }
    check(status, "cublasLtMatmulAlgoGetHeuristic");
    share_ = share;
    return found > 0 && choice_.state == CUBLAS_STATUS_SUCCESS;
  }

  void multiply(const kit::Call& call) const {
    const std::byte* bias = share_.adds_operands ? address(call.input(bias_input)) : nullptr;
    const std::byte* residual = share_.adds_operands ? address(call.input(residual_input)) : nullptr;
    const float beta = residual != nullptr ? 1 : 0;
    // The descriptors hold the bias's address, which differs between Contexts.
    MatmulDescriptors described(matmul_, dtype_, precision_, share_.epilogue, bias);
    cudaStream_t stream = stream_of(call);
    for (const Matmul::Launch& launch : matmul_.launches) {
      const std::byte* a = address(call.input(1)) + byte_size(dtype_, launch.a);
      const std::byte* b = address(call.input(0)) + byte_size(dtype_, launch.b);
      std::byte* d = address(call.output()) + byte_size(dtype_, launch.d);
      const std::byte* c = residual != nullptr ? residual + byte_size(dtype_, launch.d) : d;
      check(
          cublasLtMatmul(handle_, &described.operation, &alpha_, a, &described.a, b, &described.b, &beta, c,
                         &described.d, d, &described.d, &choice_.algo, scratch_of(call), choice_.workspaceSize, stream),
          "cublasLtMatmul");
    }
  }

  Matmul matmul_;
  DType dtype_;
  Precision precision_;
  cublasLtHandle_t handle_;
  EpilogueJob rest_;
  float alpha_ = 1;
  Share share_;
  cublasLtMatmulHeuristicResult_t choice_{};
};

kit::KernelSteps matmul_steps(kit::Activation activation) {
  const auto prepare = [activation](const kit::Preparation& layer) -> std::unique_ptr<kit::Prepared> {
    const kit::Node head = kit::member_of(layer, 0);
    Matmul matmul = describe_matmul(layer.input(0).shape(), layer.input(1).shape(),
                                    head.is("Gemm") && head.flag("transA"), head.is("Gemm") && head.flag("transB"));
    Backend& backend = Backend::of(layer.backend());
    if (backend.is_ahead_of_time) {
      return planned_only();
    }
    return std::make_unique<PreparedMatmul>(layer, std::move(matmul), backend, activation);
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
