// A repeated call with the caller's own outputs allocates nothing.
#include <atomic>
#include <cstddef>

#include "tests/support/testing.hpp"

namespace {

std::atomic<std::size_t> allocations = 0;

}  // namespace

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
// A sanitizer has taken the place of malloc, and tells of each allocation.
extern "C" void __sanitizer_malloc_hook(const volatile void* /*memory*/, std::size_t /*bytes*/) { ++allocations; }
#else
// These stand in for the C library's, so they see every allocation of the core, the backends and oneDNN.
extern "C" {
void* __libc_malloc(std::size_t bytes);
void* __libc_memalign(std::size_t alignment, std::size_t bytes);

void* malloc(std::size_t bytes) noexcept {
  ++allocations;
  return __libc_malloc(bytes);
}

int posix_memalign(void** memory, std::size_t alignment, std::size_t bytes) noexcept {
  ++allocations;
  *memory = __libc_memalign(alignment, bytes);
  return *memory != nullptr ? 0 : ENOMEM;
}
}
#endif

namespace tenon::testing {
namespace {

TEST_CASE("a repeated call with the caller's outputs allocates nothing") {
  const char* model =
      R"(g (float[n, 4, 64] x, int64[2] shape) => (float[] y, float[] z, float[] x) <int64[2] size = {64, 64}> {
    weight = ConstantOfShape<value = float[1] {0.5}>(size)
    product = MatMul(x, weight)
    sum = Add(product, x)
    y = Softmax(sum)
    rows = Reshape(y, shape)
    z = Transpose(rows)
  })";
  Context context = load(model, config_for({"cpu-onednn", "reference"})).make_context();
  std::vector<std::vector<Value>> inputs;
  std::vector<std::vector<Value>> outputs;
  for (const std::int64_t batch : {2, 300}) {
    inputs.push_back({random_tensor(DType::float32, {batch, 4, 64}, 1), tensor("int64[2] {-1, 64}")});
    outputs.push_back({Tensor(DType::float32, {batch, 4, 64}), Tensor(DType::float32, {64, 4 * batch}),
                       Tensor(DType::float32, {batch, 4, 64})});
  }
  const auto count_allocations = [&] {
    const std::size_t before = allocations;
    for (const std::size_t turn : {0, 0, 1, 1, 0}) {
      context.run(inputs[turn], outputs[turn]);
    }
    return allocations - before;
  };
  CHECK(count_allocations() > 0);
  count_allocations();
  CHECK(count_allocations() == 0);
  CHECK(difference(outputs[1][2], inputs[1][0]) == "");
}

}  // namespace
}  // namespace tenon::testing
