// cuBLASLt's handle, heuristic and matmul, as its manual states them. The descriptors are the real library's.
#include <cublasLt.h>

#include <array>
#include <bit>
#include <cstdlib>
#include <numeric>

#include "kernels/elements.hpp"
#include "machine.hpp"

struct cublasLtContext {
  int device;
};

namespace tenon::simulation {
namespace {

constexpr std::size_t matmul_workspace_bytes = 1000;

template <typename T>
T attribute(auto getter, auto descriptor, auto name) {
  T value{};
  if (getter(descriptor, name, &value, sizeof value, nullptr) != CUBLAS_STATUS_SUCCESS) {
    std::abort();
  }
  return value;
}

DType dtype_of_library(std::uint32_t type) {
  switch (type) {
    case CUDA_R_16F: return DType::float16;
    case CUDA_R_16BF: return DType::bfloat16;
    case CUDA_R_8I: return DType::int8;
    case CUDA_R_32I: return DType::int32;
    default: return DType::float32;
  }
}

/// op(X), for a batch of column-major matrices.
struct Matrix {
  Matrix(const void* memory, cublasLtMatrixLayout_t layout, std::int32_t operation = CUBLAS_OP_N) {
    const auto get = cublasLtMatrixLayoutGetAttribute;
    elements = {memory, dtype_of_library(attribute<std::uint32_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_TYPE))};
    rows = attribute<std::int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_ROWS);
    columns = attribute<std::int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_COLS);
    column_step = attribute<std::int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_LD);
    batch_step = attribute<std::int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
    count = attribute<std::int32_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
    is_sound = rows > 0 && columns > 0 && column_step >= rows &&
               attribute<std::int32_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_ORDER) == CUBLASLT_ORDER_COL;
    if (operation == CUBLAS_OP_T) {
      std::swap(rows, columns);
      std::swap(row_step, column_step);
    }
  }

  std::int64_t at(std::int64_t batch, std::int64_t row, std::int64_t column) const {
    return batch * batch_step + row * row_step + column * column_step;
  }
  bool fits(std::size_t alignment) const {
    const std::size_t bytes = byte_size(elements.dtype, at(count - 1, rows - 1, columns - 1) + 1);
    return is_sound && is_on_device(current_device(), elements.data, bytes, alignment);
  }
  /// One matrix of the batch, column by column.
  std::vector<float> read(std::int64_t batch) const {
    std::vector<float> dense(rows * columns);
    for (std::int64_t column = 0; column < columns; ++column) {
      for (std::int64_t row = 0; row < rows; ++row) {
        dense[column * rows + row] = elements.as_float(at(batch, row, column));
      }
    }
    return dense;
  }

  cuda::Source elements{};
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t row_step = 1;
  std::int64_t column_step;
  std::int64_t batch_step;
  std::int64_t count;
  bool is_sound;
};

/// D = relu(alpha * A * B + beta * C + bias), where the bias has an element for each row. Its Relu drops NaN.
struct Multiplication {
  void operator()() const {
    if (a.elements.dtype == DType::int8) {
      return multiply_integers();
    }
    const cuda::Target target{const_cast<void*>(d.elements.data), d.elements.dtype};
    for (std::int64_t batch = 0; batch < d.count; ++batch) {
      const std::vector<float> left = a.read(batch);
      const std::vector<float> right = b.read(batch);
      for (std::int64_t column = 0; column < d.columns; ++column) {
        std::vector<float> sums(d.rows);
        for (std::int64_t term = 0; term < b.rows; ++term) {
          const float factor = right[column * b.rows + term];
          for (std::int64_t row = 0; row < d.rows; ++row) {
            sums[row] += left[term * d.rows + row] * factor;
          }
        }
        for (std::int64_t row = 0; row < d.rows; ++row) {
          float value = alpha * sums[row] + (beta != 0 ? beta * c.elements.as_float(c.at(batch, row, column)) : 0);
          value += (epilogue & CUBLASLT_EPILOGUE_BIAS) != 0 ? cuda::Source{bias, target.dtype}.as_float(row) : 0;
          target.set_float(d.at(batch, row, column),
                           (epilogue & CUBLASLT_EPILOGUE_RELU) != 0 ? std::fmax(value, 0.0F) : value);
        }
      }
    }
  }

  /// The manual's conditions for its integer kernels. Only alpha 1 and beta 0 are simulated.
  bool suits_integer_kernels(cublasLtMatmulDesc_t operation) const {
    const auto get = cublasLtMatmulDescGetAttribute;
    return attribute<std::int32_t>(get, operation, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE) == CUBLAS_COMPUTE_32I &&
           attribute<std::int32_t>(get, operation, CUBLASLT_MATMUL_DESC_SCALE_TYPE) == CUDA_R_32I &&
           d.elements.dtype == DType::int32 && epilogue == CUBLASLT_EPILOGUE_DEFAULT && a.column_step == 1 &&
           b.row_step == 1 && (a.rows | a.columns | a.row_step | b.column_step | d.column_step) % 4 == 0 &&
           std::bit_cast<std::int32_t>(alpha) == 1 && std::bit_cast<std::int32_t>(beta) == 0;
  }

  void multiply_integers() const {
    auto* const result = static_cast<std::int32_t*>(const_cast<void*>(d.elements.data));
    for (std::int64_t batch = 0; batch < d.count; ++batch) {
      for (std::int64_t column = 0; column < d.columns; ++column) {
        const auto* right = static_cast<const std::int8_t*>(b.elements.data) + b.at(batch, 0, column);
        for (std::int64_t row = 0; row < d.rows; ++row) {
          const auto* left = static_cast<const std::int8_t*>(a.elements.data) + a.at(batch, row, 0);
          result[d.at(batch, row, column)] = std::inner_product(left, left + b.rows, right, 0);
        }
      }
    }
  }

  Matrix a;
  Matrix b;
  Matrix c;
  Matrix d;
  float alpha;
  float beta;
  std::uint32_t epilogue;
  const void* bias;
};

}  // namespace

extern "C" {

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  *handle = new cublasLtContext{current_device()};
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

/// It has no epilogue for a batch or for a single row. Its algorithm needs all the alignment that it is promised.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t d, cublasLtMatmulPreference_t preference, int,
                                              cublasLtMatmulHeuristicResult_t results[], int* found) {
  if (handle->device != current_device()) {
    return CUBLAS_STATUS_NOT_INITIALIZED;
  }
  const auto epilogue =
      attribute<std::uint32_t>(cublasLtMatmulDescGetAttribute, operation, CUBLASLT_MATMUL_DESC_EPILOGUE);
  if (const Matrix result(nullptr, d);
      epilogue != CUBLASLT_EPILOGUE_DEFAULT && (result.count > 1 || result.rows == 1)) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  results[0] = {.workspaceSize = matmul_workspace_bytes, .state = CUBLAS_STATUS_SUCCESS};
  constexpr std::array names{CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
                             CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
  for (std::size_t operand = 0; operand < names.size(); ++operand) {
    results[0].algo.data[operand] =
        attribute<std::uint32_t>(cublasLtMatmulPreferenceGetAttribute, preference, names[operand]);
  }
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void* alpha, const void* a,
                              cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout,
                              const void* beta, const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              std::size_t workspace_bytes, cudaStream_t stream) {
  const auto get = cublasLtMatmulDescGetAttribute;
  const Multiplication work{{a, a_layout, attribute<std::int32_t>(get, operation, CUBLASLT_MATMUL_DESC_TRANSA)},
                            {b, b_layout, attribute<std::int32_t>(get, operation, CUBLASLT_MATMUL_DESC_TRANSB)},
                            {c, c_layout},
                            {d, d_layout},
                            *static_cast<const float*>(alpha),
                            *static_cast<const float*>(beta),
                            attribute<std::uint32_t>(get, operation, CUBLASLT_MATMUL_DESC_EPILOGUE),
                            attribute<const void*>(get, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER)};
  const bool sizes_agree = work.a.rows == work.d.rows && work.a.columns == work.b.rows &&
                           work.b.columns == work.d.columns && work.a.count == work.d.count &&
                           work.b.count == work.d.count;
  const bool operands_fit = work.a.fits(algorithm->data[0]) && work.b.fits(algorithm->data[1]) &&
                            work.c.fits(algorithm->data[2]) && work.d.fits(algorithm->data[3]) && d != a && d != b;
  const bool bias_fits = (work.epilogue & CUBLASLT_EPILOGUE_BIAS) == 0 ||
                         is_on_device(handle->device, work.bias, byte_size(work.d.elements.dtype, work.d.rows), 256);
  if (!sizes_agree || !operands_fit || !bias_fits || workspace_bytes < matmul_workspace_bytes ||
      !is_on_device(handle->device, workspace, workspace_bytes, 256)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  if (work.a.elements.dtype == DType::int8 && !work.suits_integer_kernels(operation)) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  return stream->launch(work) == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // extern "C"
}  // namespace tenon::simulation
