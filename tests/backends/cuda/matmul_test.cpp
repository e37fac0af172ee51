// Matmuls of every shape, and their descriptors as cuBLASLt reads them back.
#include "matmul/descriptors.hpp"
#include "tests/backends/cuda/drawing.hpp"
#include "tests/backends/cuda/subjects.hpp"

namespace tenon::testing {
namespace {

std::int32_t attribute(cublasLtMatmulDescOpaque_t& operation, cublasLtMatmulDescAttributes_t name) {
  std::int32_t value = 0;
  REQUIRE(cublasLtMatmulDescGetAttribute(&operation, name, &value, sizeof value, nullptr) == CUBLAS_STATUS_SUCCESS);
  return value;
}

void check_matmuls(const Subject& subject) {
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
    const cuda::Matmul matmul = cuda::describe_matmul(row.left, row.right, node.find("transA") != std::string::npos,
                                                      node.find("transB") != std::string::npos);
    CHECK_MESSAGE(difference(drawn.run_on(subject.config)[0], expected) == "", node, " to ", expected.type_name());
    CHECK(matmul.launches.size() == row.launches);
  }
}

TEST_CASE("in simulation, a column-major reading of the descriptors gives the matmul") { check_matmuls(simulated()); }

TEST_CASE("on a GPU, matmuls of every shape agree with reference" * doctest::skip()) { check_matmuls(gpu()); }

TEST_CASE("matmuls with no terms, and with more than 2^31 elements") {
  CHECK(cuda::describe_matmul(Sizes{3, 0}, Sizes{0, 4}, false, false).launches.empty());

  const cuda::Matmul tall = cuda::describe_matmul(Sizes{4, 1 << 30, 2}, Sizes{2, 3}, false, false);
  CHECK(tall.batch_count == 4);
  CHECK(tall.d.batch_stride == std::int64_t{3} << 30);
  CHECK(tall.a.batch_stride == 0);
  CHECK_THROWS_WITH(cuda::describe_matmul(Sizes{1LL << 31}, Sizes{1LL << 31}, false, false),
                    "cuBLASLt takes matrices of up to 2147483647 rows and columns, got 2147483648");
}

TEST_CASE("float32 is multiplied in less only if the precision permits it") {
  const cuda::Matmul matmul = cuda::describe_matmul(Sizes{2, 2}, Sizes{2, 2}, false, false);
  const auto compute_type = [&](DType dtype, cuda::Precision precision) {
    cuda::MatmulDescriptors described(matmul, dtype, precision, CUBLASLT_EPILOGUE_DEFAULT, nullptr);
    return attribute(described.operation, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE);
  };
  CHECK(compute_type(DType::float32, cuda::Precision::float32) == CUBLAS_COMPUTE_32F);
  CHECK(compute_type(DType::float32, cuda::Precision::tf32) == CUBLAS_COMPUTE_32F_FAST_TF32);
  CHECK(compute_type(DType::float32, cuda::Precision::bfloat16) == CUBLAS_COMPUTE_32F_FAST_16BF);
  CHECK(compute_type(DType::bfloat16, cuda::Precision::float16) == CUBLAS_COMPUTE_32F);
}

TEST_CASE("the algorithm is told how its launches are aligned") {
  const cuda::Matmul matmul = cuda::describe_matmul(Sizes{2, 4, 3, 5}, Sizes{2, 1, 5, 7}, false, false);
  cublasLtMatmulPreferenceOpaque_t preference = cuda::preference_for(matmul, DType::float16);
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
