// Asks cuBLASLt's heuristic for an algorithm, and launches it.
#include "matmul/product.hpp"

#include <bit>
#include <utility>

#include "device/device.hpp"

namespace tenon::cuda {

Product::Product(Matmul matmul, DType dtype, Precision precision, cublasLtEpilogue_t epilogue)
    : matmul_(std::move(matmul)), dtype_(dtype), precision_(precision), epilogue_(epilogue) {}

Product::Product(const kit::Preparation& node, Matmul matmul, DType dtype, Precision precision)
    : Product(std::move(matmul), dtype, precision, CUBLASLT_EPILOGUE_DEFAULT) {
  if (!choose_algorithm(node)) {
    kit::unsupported("cuBLASLt has no algorithm for these sizes");
  }
}

std::optional<Product> Product::with_bias(const kit::Preparation& node, Matmul matmul, DType dtype,
                                          Precision precision) {
  Product product(std::move(matmul), dtype, precision, CUBLASLT_EPILOGUE_BIAS);
  return product.choose_algorithm(node) ? std::optional(std::move(product)) : std::nullopt;
}

bool Product::choose_algorithm(const kit::Preparation& node) {
  handle_ = Backend::of(node.backend()).device(node.device()).cublas();
  use_device(node.device());
  // The heuristic looks at the bias's address for its alignment, and never reads it.
  alignas(256) static constexpr char aligned_bias = 0;
  MatmulDescriptors described(matmul_, dtype_, precision_, epilogue_, &aligned_bias);
  cublasLtMatmulPreferenceOpaque_t preference = preference_for(matmul_, dtype_);
  int found = 0;
  const cublasStatus_t status =
      cublasLtMatmulAlgoGetHeuristic(handle_, &described.operation, &described.a, &described.b, &described.d,
                                     &described.d, &preference, 1, &choice_, &found);
  // An epilogue that does not suit the sizes may also be called an invalid value.
  if (status == CUBLAS_STATUS_NOT_SUPPORTED ||
      (status == CUBLAS_STATUS_INVALID_VALUE && epilogue_ != CUBLASLT_EPILOGUE_DEFAULT)) {
    return false;
  }
  check(status, "cublasLtMatmulAlgoGetHeuristic");
  return found > 0 && choice_.state == CUBLAS_STATUS_SUCCESS;
}

void Product::run(const kit::Call& call, const Operands& operands) const {
  // The two factors are integers in an integer product.
  const auto factor = [&](float value) {
    return dtype_ == DType::int8 ? static_cast<std::int32_t>(value) : std::bit_cast<std::int32_t>(value);
  };
  const std::int32_t alpha = factor(operands.alpha);
  const std::int32_t beta = factor(operands.residual != nullptr ? 1 : 0);
  // The descriptors hold the bias's address, which differs between Contexts.
  MatmulDescriptors described(matmul_, dtype_, precision_, epilogue_, operands.bias);
  cudaStream_t stream = stream_of(call);
  for (const Matmul::Launch& launch : matmul_.launches) {
    const std::byte* a = operands.right + byte_size(dtype_, launch.a);
    const std::byte* b = operands.left + byte_size(dtype_, launch.b);
    const std::size_t result_offset = byte_size(result_type_of(dtype_), launch.d);
    std::byte* d = operands.result + result_offset;
    const std::byte* c = operands.residual != nullptr ? operands.residual + result_offset : d;
    check(
        cublasLtMatmul(handle_, &described.operation, &alpha, a, &described.a, b, &described.b, &beta, c, &described.d,
                       d, &described.d, &choice_.algo, operands.workspace, choice_.workspaceSize, stream),
        "cublasLtMatmul");
  }
}

}  // namespace tenon::cuda
