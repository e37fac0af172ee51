// cuBLASLt's descriptors for a matmul. They are plain memory, and need no device.
#pragma once

#include <cublasLt.h>

#include "backend.hpp"
#include "matmul/problem.hpp"

namespace tenon::cuda {

/// Operands of int8 give int32. The library takes them only with A transposed, and in multiples of 4.
inline DType result_type_of(DType operands) { return operands == DType::int8 ? DType::int32 : operands; }

struct MatmulDescriptors {
  /// The bias is the address that the epilogue reads, if it has one.
  MatmulDescriptors(const Matmul& matmul, DType dtype, Precision precision, cublasLtEpilogue_t epilogue,
                    const void* bias);

  cublasLtMatmulDescOpaque_t operation{};
  cublasLtMatrixLayoutOpaque_t a{};
  cublasLtMatrixLayoutOpaque_t b{};
  /// Also describes C, the residual.
  cublasLtMatrixLayoutOpaque_t d{};
};

/// Limits the search to algorithms that suit every launch's addresses, and that add up partial sums in float32.
cublasLtMatmulPreferenceOpaque_t preference_for(const Matmul& matmul, DType dtype);

}  // namespace tenon::cuda
