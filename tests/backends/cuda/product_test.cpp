// Reads a product's descriptors back from cuBLASLt, and multiplies as its manual says that it would.
#include "matmul/descriptors.hpp"
#include "tests/backends/cuda/drawing.hpp"

namespace tenon::testing {
namespace {

template <typename T>
T attribute(cublasLtMatrixLayoutOpaque_t& layout, cublasLtMatrixLayoutAttribute_t name) {
  T value{};
  REQUIRE(cublasLtMatrixLayoutGetAttribute(&layout, name, &value, sizeof value, nullptr) == CUBLAS_STATUS_SUCCESS);
  return value;
}

std::int32_t attribute(cublasLtMatmulDescOpaque_t& operation, cublasLtMatmulDescAttributes_t name) {
  std::int32_t value = 0;
  REQUIRE(cublasLtMatmulDescGetAttribute(&operation, name, &value, sizeof value, nullptr) == CUBLAS_STATUS_SUCCESS);
  return value;
}

/// op(X) for a batch of column-major matrices.
struct Operand {
  Operand(cublasLtMatrixLayoutOpaque_t& layout, std::int32_t operation)
      : rows(attribute<std::int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_ROWS)),
        columns(attribute<std::int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_COLS)),
        column_step(attribute<std::int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_LD)),
        batch_step(attribute<std::int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)),
        count(attribute<std::int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)) {
    CHECK(attribute<std::int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_ORDER) == CUBLASLT_ORDER_COL);
    CHECK(column_step >= rows);
    if (operation == CUBLAS_OP_T) {
      std::swap(rows, columns);
      std::swap(row_step, column_step);
    }
  }

  std::int64_t at(std::int64_t batch, std::int64_t row, std::int64_t column) const {
    return batch * batch_step + row * row_step + column * column_step;
  }

  std::int64_t rows;
  std::int64_t columns;
  std::int64_t row_step = 1;
  std::int64_t column_step;
  std::int64_t batch_step;
  std::int64_t count;
};

void multiply(const cuda::Product& product, const float* left, const float* right, float* output) {
  cuda::ProductDescriptors described(product, DType::float32, cuda::Precision::float32, CUBLASLT_EPILOGUE_DEFAULT,
                                     nullptr);
  const Operand a(described.a, attribute(described.operation, CUBLASLT_MATMUL_DESC_TRANSA));
  const Operand b(described.b, attribute(described.operation, CUBLASLT_MATMUL_DESC_TRANSB));
  const Operand d(described.d, CUBLAS_OP_N);
  REQUIRE(Sizes{a.rows, a.columns, b.columns, a.count, b.count} == Sizes{d.rows, b.rows, d.columns, d.count, d.count});
  for (const cuda::Product::Launch& launch : product.launches) {
    for (std::int64_t element = 0; element < d.count * d.rows * d.columns; ++element) {
      const std::int64_t row = element % d.rows;
      const std::int64_t column = element / d.rows % d.columns;
      const std::int64_t batch = element / d.rows / d.columns;
      float sum = 0;
      for (std::int64_t term = 0; term < a.columns; ++term) {
        sum += right[launch.a + a.at(batch, row, term)] * left[launch.b + b.at(batch, term, column)];
      }
      output[launch.d + d.at(batch, row, column)] = sum;
    }
  }
}

TEST_CASE("a column-major reading of the descriptors gives the product") {
  struct Row {
    const char* node;
    Sizes left;
    Sizes right;
    std::size_t launches;
  };
  const std::vector<Row> rows{
      {"y = MatMul(a, b)", {3, 5}, {5, 7}, 1},
      {"y = MatMul(a, b)", {5}, {5}, 1},
      {"y = MatMul(a, b)", {5}, {2, 5, 3}, 1},
      {"y = MatMul(a, b)", {2, 3, 5}, {5}, 1},
      {"y = MatMul(a, b)", {2, 4, 3, 5}, {1, 5, 7}, 1},
      {"y = MatMul(a, b)", {3, 5}, {2, 4, 5, 7}, 1},
      {"y = MatMul(a, b)", {2, 4, 3, 5}, {2, 4, 5, 7}, 1},
      {"y = MatMul(a, b)", {2, 4, 3, 5}, {2, 1, 5, 7}, 2},
      {"y = MatMul(a, b)", {3, 1, 2, 1, 5}, {4, 1, 5, 2}, 12},
      {"y = MatMul(a, b)", {65536, 1, 1}, {65536, 1, 1}, 2},
      {"y = Gemm<transA = 1>(a, b)", {5, 3}, {5, 7}, 1},
      {"y = Gemm<transB = 1>(a, b)", {3, 5}, {7, 5}, 1},
      {"y = Gemm<transA = 1, transB = 1>(a, b)", {5, 3}, {7, 5}, 1},
  };
  for (const Row& row : rows) {
    const Drawn drawn = draw(row.node, {row.left, row.right});
    const Tensor expected = drawn.expected();
    const std::string node = row.node;
    const cuda::Product product = cuda::describe_product(row.left, row.right, node.find("transA") != std::string::npos,
                                                         node.find("transB") != std::string::npos);
    const Tensor actual = random_tensor(DType::float32, expected.shape(), 9);
    multiply(product, drawn.elements(0), drawn.elements(1), actual.values<float>().data());
    CHECK_MESSAGE(difference(actual, expected, Tolerance{1e-5, 1e-5}) == "", node, " to ", expected.type_name());
    CHECK(product.launches.size() == row.launches);
  }
}

TEST_CASE("products with no terms, and with more than 2^31 elements") {
  CHECK(cuda::describe_product(Sizes{3, 0}, Sizes{0, 4}, false, false).launches.empty());

  const cuda::Product tall = cuda::describe_product(Sizes{4, 1 << 30, 2}, Sizes{2, 3}, false, false);
  CHECK(tall.batch_count == 4);
  CHECK(tall.d.batch_stride == std::int64_t{3} << 30);
  CHECK(tall.a.batch_stride == 0);
  CHECK_THROWS_WITH(cuda::describe_product(Sizes{1LL << 31}, Sizes{1LL << 31}, false, false),
                    "cuBLASLt takes matrices of up to 2147483647 rows and columns, got 2147483648");
}

TEST_CASE("float32 is multiplied in less only if the precision permits it") {
  const cuda::Product product = cuda::describe_product(Sizes{2, 2}, Sizes{2, 2}, false, false);
  const auto compute_type = [&](DType dtype, cuda::Precision precision) {
    cuda::ProductDescriptors described(product, dtype, precision, CUBLASLT_EPILOGUE_DEFAULT, nullptr);
    return attribute(described.operation, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE);
  };
  CHECK(compute_type(DType::float32, cuda::Precision::float32) == CUBLAS_COMPUTE_32F);
  CHECK(compute_type(DType::float32, cuda::Precision::tf32) == CUBLAS_COMPUTE_32F_FAST_TF32);
  CHECK(compute_type(DType::float32, cuda::Precision::bfloat16) == CUBLAS_COMPUTE_32F_FAST_16BF);
  CHECK(compute_type(DType::bfloat16, cuda::Precision::float16) == CUBLAS_COMPUTE_32F);
}

TEST_CASE("the algorithm is told how its launches are aligned") {
  const cuda::Product product = cuda::describe_product(Sizes{2, 4, 3, 5}, Sizes{2, 1, 5, 7}, false, false);
  cublasLtMatmulPreferenceOpaque_t preference = cuda::preference_for(product, DType::float16);
  const auto alignment = [&](cublasLtMatmulPreferenceAttributes_t name) {
    std::uint32_t bytes = 0;
    REQUIRE(cublasLtMatmulPreferenceGetAttribute(&preference, name, &bytes, sizeof bytes, nullptr) == 0);
    return bytes;
  };
  CHECK(alignment(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES) == 2);  // 70 bytes apart.
  CHECK(alignment(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES) == 8);  // 120.
  CHECK(alignment(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES) == 8);  // 168.
}

}  // namespace
}  // namespace tenon::testing
