// Positions and offsets past 2^32.
#include <sys/mman.h>

#include "kernels/chain_job.hpp"
#include "kernels/strides.hpp"
#include "tests/backends/cuda/subjects.hpp"

namespace tenon::cuda {
namespace {

TEST_CASE("an element-wise job reaches elements past 2^32, through a transposed view") {
  constexpr std::int64_t rows = 70001;
  constexpr std::int64_t columns = 70003;
  constexpr std::int64_t count = rows * columns;
  // Only the pages that are touched come to exist.
  void* memory = mmap(nullptr, 2 * count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(memory != MAP_FAILED);
  auto* input = static_cast<std::int8_t*>(memory);
  std::int8_t* result = input + count;

  ChainJob job{count, 1, 1, {result, DType::int8}};
  job.instructions[0] = {Formula::negate, {}, DType::int8, DType::int8};
  job.operands[0] = {input, DType::int8};
  job.indexers[0] = indexer_of(view_of(Integers{rows, columns}).permuted(Integers{1, 0}));
  input[69000 * columns + 70002] = 5;
  job(70002 * rows + 69000);
  CHECK(result[70002 * rows + 69000] == -5);
  munmap(memory, 2 * count);
}

TEST_CASE("on a GPU, tensors may have more than 2^32 elements" * doctest::skip()) {
  using testing::tensor;
  const std::string model = testing::model_around("e = Expand(x, shape) s = Add(e, b) y = Gather(s, i)",
                                                  {{"int8[3]"}, {"int64[2]"}, {"int8"}, {"int64[2]"}});
  const std::vector<Value> outputs = testing::run(Runtime(testing::gpu().config).load_bytes(model),
                                                  {tensor("int8[3] {1, 2, 3}"), tensor("int64[2] {1500000000, 3}"),
                                                   tensor("int8 {4}"), tensor("int64[2] {0, -1}")});
  CHECK(testing::difference(outputs[0], tensor("int8[2, 3] {5, 6, 7, 5, 6, 7}")) == "");
}

TEST_CASE("axes merge where the strides allow it") {
  const Integers shape{2, 3, 4, 5};
  CHECK(indexer_of(view_of(shape)).rank == 1);
  CHECK(indexer_of(view_of(Integers{}).broadcast(shape)).rank == 1);
  CHECK(indexer_of(view_of(Integers{3, 1, 1}).broadcast(shape)).rank == 3);
}

}  // namespace
}  // namespace tenon::cuda
