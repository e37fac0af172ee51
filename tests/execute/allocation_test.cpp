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

TEST_CASE("a repeated call that carries state of one size allocates nothing") {
  const char* model = R"(g (float[1, 2, 1, 4] x, int64[1] at, float[1, 2, 8, 4] cache, float[1, 2, 1, 4] total)
      => (float[] y, float[] present, float[] next) {
    present = TensorScatter(cache, x, at) next = Add(total, x) y = Relu(next)
  })";
  Context context = load(model, config_for({"cpu-onednn"})).make_context({{"present", "cache"}, {"next", "total"}});
  const Tensor x = tensor("float[1, 2, 1, 4] {1}");
  std::vector<Value> inputs{x, tensor("int64[1] {3}"), Tensor(DType::float32, {1, 2, 8, 4}), x};
  std::vector<Value> outputs{x.clone(), {}, {}};
  std::size_t before = 0;
  for (int call = 0; call < 8; ++call) {
    before = call == 4 ? allocations.load() : before;
    context.run(inputs, outputs);
    inputs[2] = inputs[3] = Value();
  }
  const std::size_t made = allocations - before;
  CHECK(made == 0);
  CHECK(difference(outputs[0], tensor("float[1, 2, 1, 4] {9}")) == "");
}

TEST_CASE("a Loop edits a sequence with no copy of it in each turn") {
  for (const std::string nodes : {
           "w = SequenceInsert(v, x)",
           "a = SequenceInsert(v, x) b = SequenceInsert(a, x) w = SequenceErase(b)",
           "z = Equal(i, n) w = If(z) <then_branch = t() => (a) { a = Identity(v) },"
           "                           else_branch = e() => (b) { b = SequenceInsert(v, x) }>",
           "a = SequenceInsert(v, x) count = SequenceLength(v) e = SequenceAt(a, count) b = SequenceErase(a)"
           " f = SequenceAt(a, i) s2 = Add(e, f) w = SequenceInsert(b, s2)",
           "w = Loop(one, , v) <body = inner(j, d, a) => (d, b) { b = SequenceInsert(a, x) }>",
       }) {
    CAPTURE(nodes);
    const Program program = load(
        "g (int64 n, int64 one, float[2] x) => (y) { empty = SequenceEmpty()"
        " s = Loop(n, , empty) <body = outer(i, c, v) => (c, w) {" +
        nodes + "}> y = SequenceLength(s) }");
    const auto allocations_in = [&](std::int64_t turns) {
      const Tensor count = Tensor::from<std::int64_t>({}, {turns});
      const std::size_t before = allocations;
      const Value length = run(program, {count, tensor("int64 {1}"), tensor("float[2] {1}")})[0];
      const std::size_t made = allocations - before;
      CHECK(difference(length, count) == "");
      return made;
    };
    // Each tensor's shape is an allocation, so a copy in each turn would make this about 100 times as many.
    const std::size_t few = allocations_in(200);
    CHECK(allocations_in(2000) < 12 * few);
  }
}

}  // namespace
}  // namespace tenon::testing
