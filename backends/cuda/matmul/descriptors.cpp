// Fills cuBLASLt's descriptors. Each attribute has the exact type that cublasLt.h states for it.
#include "matmul/descriptors.hpp"

#include <algorithm>
#include <numeric>

#include "status.hpp"

namespace tenon::cuda {
namespace {

template <typename Value>
void set(cublasLtMatmulDescOpaque_t& operation, cublasLtMatmulDescAttributes_t name, Value value) {
  check(cublasLtMatmulDescSetAttribute(&operation, name, &value, sizeof value), "cublasLtMatmulDescSetAttribute");
}

template <typename Value>
void set(cublasLtMatrixLayoutOpaque_t& layout, cublasLtMatrixLayoutAttribute_t name, Value value) {
  check(cublasLtMatrixLayoutSetAttribute(&layout, name, &value, sizeof value), "cublasLtMatrixLayoutSetAttribute");
}

template <typename Value>
void set(cublasLtMatmulPreferenceOpaque_t& preference, cublasLtMatmulPreferenceAttributes_t name, Value value) {
  check(cublasLtMatmulPreferenceSetAttribute(&preference, name, &value, sizeof value),
        "cublasLtMatmulPreferenceSetAttribute");
}

cublasComputeType_t compute_type(DType dtype, Precision precision) {
  if (dtype == DType::int8) {
    return CUBLAS_COMPUTE_32I;
  }
  switch (dtype == DType::float32 ? precision : Precision::float32) {
    case Precision::float32: break;
    case Precision::tf32: return CUBLAS_COMPUTE_32F_FAST_TF32;
    case Precision::float16: return CUBLAS_COMPUTE_32F_FAST_16F;
    case Precision::bfloat16: return CUBLAS_COMPUTE_32F_FAST_16BF;
  }
  return CUBLAS_COMPUTE_32F;
}

cudaDataType library_type(DType dtype) {
  switch (dtype) {
    case DType::float16: return CUDA_R_16F;
    case DType::bfloat16: return CUDA_R_16BF;
    case DType::int8: return CUDA_R_8I;
    case DType::int32: return CUDA_R_32I;
    default: return CUDA_R_32F;
  }
}

void describe(cublasLtMatrixLayoutOpaque_t& layout, const Matrices& matrices, std::int64_t batch_count, DType dtype) {
  check(cublasLtMatrixLayoutInit(&layout, library_type(dtype), matrices.rows, matrices.columns,
                                 std::max(matrices.rows, matrices.column_stride)),
        "cublasLtMatrixLayoutInit");
  if (batch_count > 1) {
    set<std::int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(batch_count));
    set<std::int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrices.batch_stride);
  }
}

}  // namespace

MatmulDescriptors::MatmulDescriptors(const Matmul& matmul, DType dtype, Precision precision,
                                     cublasLtEpilogue_t epilogue, const void* bias) {
  const cudaDataType scale_type = dtype == DType::int8 ? CUDA_R_32I : CUDA_R_32F;
  check(cublasLtMatmulDescInit(&operation, compute_type(dtype, precision), scale_type), "cublasLtMatmulDescInit");
  set<std::int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSA, matmul.a.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set<std::int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSB, matmul.b.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set<std::uint32_t>(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
  set<const void*>(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  describe(a, matmul.a, matmul.batch_count, dtype);
  describe(b, matmul.b, matmul.batch_count, dtype);
  describe(d, matmul.d, matmul.batch_count, result_type_of(dtype));
}

cublasLtMatmulPreferenceOpaque_t preference_for(const Matmul& matmul, DType dtype) {
  constexpr std::uint64_t workspace_for_hopper = std::uint64_t{32} << 20U;
  const auto alignment = [&](std::int64_t Matmul::Launch::* operand) {
    std::size_t bytes = 256;
    for (const Matmul::Launch& launch : matmul.launches) {
      bytes =
          std::gcd(bytes, byte_size(operand == &Matmul::Launch::d ? result_type_of(dtype) : dtype, launch.*operand));
    }
    return static_cast<std::uint32_t>(bytes);
  };
  cublasLtMatmulPreferenceOpaque_t preference{};
  check(cublasLtMatmulPreferenceInit(&preference), "cublasLtMatmulPreferenceInit");
  set<std::uint64_t>(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_for_hopper);
  set<std::uint32_t>(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(&Matmul::Launch::a));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(&Matmul::Launch::b));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment(&Matmul::Launch::d));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(&Matmul::Launch::d));
  return preference;
}

}  // namespace tenon::cuda
