// Sizes that grow from call to call are served by refitting one plan.
#include <functional>
#include <set>

#include "tests/backends/foo/foo.hpp"
#include "tests/execute/step_counts.hpp"

namespace tenon::testing {
namespace {

/// Runs the model at each size in turn, beside `reference` with a new Context each time. Returns the plans counted.
int plans_for_sizes(const std::string& model, const Config& config, const Integers& sizes,
                    const std::function<std::vector<Value>(std::int64_t)>& inputs_for) {
  const Program oracle = load(model);
  const Program program = load(model, config);
  Context context = program.make_context();
  for (const std::int64_t size : sizes) {
    CAPTURE(size);
    const std::vector<Value> inputs = inputs_for(size);
    std::vector<Value> expected(program.outputs().size());
    std::vector<Value> actual = expected;
    oracle.make_context().run(inputs, expected);
    context.run(inputs, actual);
    for (std::size_t output = 0; output < expected.size(); ++output) {
      REQUIRE(difference(actual[output], expected[output], Tolerance{1e-4, 1e-4}) == "");
    }
  }
  trim_memory(program);
  context = program.make_context();
  const StepCounts counts;
  for (const std::int64_t size : sizes) {
    std::vector<Value> outputs(program.outputs().size());
    context.run(inputs_for(size), outputs);
  }
  return counts.plans;
}

Integers sizes_up_to(std::int64_t end, std::int64_t first = 2, std::int64_t step = 7) {
  Integers sizes;
  for (std::int64_t size = first; size < end; size += step) {
    sizes.push_back(size);
  }
  return sizes;
}

std::vector<Value> rows_of_eight(std::int64_t rows) { return {random_tensor(DType::float32, {rows, 8}, rows)}; }

std::string over_rows(const std::string& nodes) {
  return "g (float[n, 8] x) => (float[] y) <int64 zero = {0}, int64 one = {1}, int64[1] flat = {-1}, int64[1] first = "
         "{0},"
         "int64[1] twenty = {20}> {" +
         nodes + "}";
}

TEST_CASE("growing sizes take three plans for each segment, however far they grow") {
  const std::vector<std::pair<std::string, int>> rows{
      {"a = Softmax(x) t = Transpose(a) s = MatMul(x, t) w = Softmax(s) y = MatMul(w, x)", 1},
      // Values that follow from sizes, and views of them.
      {"s = Shape(x) c = Cast<to = 1>(s) m = ReduceProd(c) y = Mul(x, m)", 1},
      {"s = Shape(x) n = Gather(s, zero) r = Range(zero, n, one) y = Cast<to = 1>(r)", 1},
      {"f = Reshape(x, flat) a = Relu(f) b = Exp(a) y = Reshape(b, flat)", 1},
      // Sizes that a rule or a kernel settles.
      {"a = Abs(x) i = NonZero(a) c = Cast<to = 1>(i) y = Sqrt(c)", 2},
      {"m = ReduceMax<keepdims = 0>(x) z = Sub(m, m) i = Cast<to = 7>(z) s = Shape(x) d = Add(s, i) e = Expand(x, d) y "
       "= Relu(e)",
       2},
  };
  for (const auto& [nodes, segments] : rows) {
    CAPTURE(nodes);
    const int plans =
        plans_for_sizes(over_rows(nodes), config_for({"cpu-onednn", "reference"}), sizes_up_to(150), rows_of_eight);
    CHECK(plans <= 3 * segments);
  }
}

TEST_CASE("shrinking sizes are refitted too, and sizes that take turns all end up in the cache") {
  const std::string model = over_rows("a = Softmax(x) t = Transpose(a) y = MatMul(x, t)");
  const Config config = config_for({"cpu-onednn"});
  CHECK(plans_for_sizes(model, config, {40, 33, 20, 19, 8, 5, 2}, rows_of_eight) == 3);

  Context context = load(model, config).make_context();
  std::set<const Plan*> plans;
  const auto observer = observe({.on_step = [&](const StepEvent& event) { plans.insert(event.plan); }});
  for (int round = 0; round < 6; ++round) {
    plans.clear();
    for (const std::int64_t rows : {2, 3, 5, 8, 13}) {
      context.run({{"x", rows_of_eight(rows)[0]}});
    }
  }
  CHECK(plans.size() == 5);
}

TEST_CASE("a plan is made anew when growing sizes need other steps") {
  for (const char* nodes : {"e = Constant<value = int64[1] {1000}>() s = Slice(x, twenty, e) y = Exp(s)",
                            "s = Slice(x, first, twenty) a = Exp(s) e = Exp(x) y = Concat<axis = 0>(a, e)",
                            // It works in place only while the Slice keeps every row.
                            "a = Exp(x) s = Slice(a, first, twenty) y = Neg(s)"}) {
    CAPTURE(nodes);
    CHECK(plans_for_sizes(over_rows(nodes), config_for({"cpu-onednn", "reference"}), sizes_up_to(40, 0, 1),
                          rows_of_eight) < 12);
  }
}

TEST_CASE("sizes that break a condition are refused after a refit as before, and later ones run") {
  const Program program = load("g (float[n] x, float[m] z) => (float[] y) { a = Exp(x) y = Add(a, z) }");
  const auto feeds = [](std::int64_t left, std::int64_t right) {
    return Values{{"x", Tensor(DType::float32, {left})}, {"z", Tensor(DType::float32, {right})}};
  };
  Context context = program.make_context();
  for (std::int64_t size = 2; size < 20; ++size) {
    if (size % 6 == 0) {
      CHECK(error_of([&] { context.run(feeds(size, size + 1)); }) ==
            error_of([&] { program.make_context().run(feeds(size, size + 1)); }));
      CHECK_ERROR("do not broadcast", context.run(feeds(size, size + 1)));
    }
    CHECK(difference(context.run(feeds(size, size)).at("y"), tensor(fmt::format("float[{}] {{1}}", size))) == "");
  }
}

TEST_CASE("a cache that is fed back takes turns in two buffers, and an idle large result is freed in time") {
  const Runtime runtime(config_for({"cpu-onednn"}));
  const MemoryBudget& budget = RuntimeAccess::platform(runtime).budget;
  const Program program = runtime.load_bytes(model_bytes(
      "g (float[1, 512] x, float[n, 512] past) => (float[] present) { present = Concat<axis = 0>(past, x) }"));
  const Tensor x(DType::float32, {1, 512});
  Value past = Tensor(DType::float32, {1000, 512});
  const std::size_t bytes = past.tensor().byte_size();
  std::set<const void*> buffers;
  for (int call = 0; call < 20; ++call) {
    past = program.run({{"x", x}, {"past", past}}).at("present");
    buffers.insert(past.tensor().data());
  }
  CHECK(buffers.size() == 2);
  CHECK(budget.held() < 3 * bytes);

  past = Value();
  for (int call = 0; call < 130; ++call) {
    program.run({{"x", x}, {"past", x}});
  }
  CHECK(budget.held() < bytes / 10);
}

TEST_CASE("a device goes on replaying the steps whose sizes stay") {
  const std::string model = R"(g (float[n, 8] x, float[1, 8] token) => (float[] y) {
    a = Relu(token) b = Mul(a, a) c = Softmax(b) d = Add(c, a) e = Mul(x, d) y = Relu(e)
  })";
  const auto inputs_for = [](std::int64_t rows) {
    return std::vector<Value>{rows_of_eight(rows)[0], random_tensor(DType::float32, {1, 8}, rows)};
  };
  CHECK(plans_for_sizes(model, foo_config(), sizes_up_to(30, 2, 1), inputs_for) == 3);

  const Runtime runtime(foo_config());
  Context context = runtime.load_bytes(model_bytes(model)).make_context();
  for (const std::int64_t rows : sizes_up_to(30, 2, 1)) {
    std::vector<Value> outputs(1);
    context.run(inputs_for(rows), outputs);
  }
  CHECK(counters_of(runtime).replays >= 20);
  CHECK(counters_of(runtime).captures <= 2);
}

}  // namespace
}  // namespace tenon::testing
