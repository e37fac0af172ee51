// A matmul with the algorithm that cuBLASLt has chosen for it, to be run on any memory.
#pragma once

#include <cstddef>
#include <optional>

#include "matmul/descriptors.hpp"

namespace tenon::cuda {

class Product {
 public:
  /// Each address is a multiple of 256 bytes.
  struct Operands {
    const std::byte* left;
    const std::byte* right;
    std::byte* result;
    std::byte* workspace;
    const std::byte* bias = nullptr;  ///< Exactly if the product was made with one.
    const std::byte* residual = nullptr;
    float alpha = 1;
  };

  /// For the node's device, and for sums that have terms. Declines if the library has no algorithm.
  Product(const kit::Preparation& node, Matmul matmul, DType dtype, Precision precision);
  /// One that adds a row of biases. Nothing if the library has no such algorithm.
  static std::optional<Product> with_bias(const kit::Preparation& node, Matmul matmul, DType dtype,
                                          Precision precision);

  std::size_t workspace_bytes() const { return choice_.workspaceSize; }
  /// Queues result = alpha * left * right + bias + residual.
  void run(const kit::Call& call, const Operands& operands) const;

 private:
  Product(Matmul matmul, DType dtype, Precision precision, cublasLtEpilogue_t epilogue);
  bool choose_algorithm(const kit::Preparation& node);

  Matmul matmul_;
  DType dtype_;
  Precision precision_;
  cublasLtEpilogue_t epilogue_;
  cublasLtHandle_t handle_ = nullptr;
  cublasLtMatmulHeuristicResult_t choice_{};
};

}  // namespace tenon::cuda
