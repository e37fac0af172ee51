// Traces, and the Programs that they become.
#include <thread>

#include "core/report/plan_report.hpp"
#include "tenon/sparse.hpp"
#include "tests/tracing/tracing.hpp"

namespace tenon::testing {

TEST_CASE_FIXTURE(WithEffects, "a trace with symbolic sizes becomes a Program that takes any sizes") {
  const Array weight = array("float[2, 1] {1, 10}");
  Trace trace(host);
  const Array x = trace.input("x", DType::float32, {"batch", 2});
  Array y;
  CHECK(steps_of([&] { y = call("Concat", {matmul(x, weight), matmul(-x, weight)}, {{"axis", 0}}); }).empty());
  CHECK_EQ(y.type_name(), "float32[2*batch, 1]");
  const Array flat = call("Reshape", {y, call("Shape", {y}, {{"end", 1}})});
  const Program program = trace.finish({{"y", flat}});
  weight *= array("float {0}");

  CHECK_EQ(program.outputs()[0].shape->at(0).expression, "2*batch");
  CHECK_EQ(mismatch(program.run({{"x", tensor("float[1, 2] {1, 2}")}}).at("y"), "float[2] {21, -21}"), "");
  CHECK_EQ(mismatch(call(program, {array("float[3, 2] {1}")})[0], "float[6] {11, 11, 11, -11, -11, -11}"), "");
  CHECK_ERROR(R"(input "x" must have size 2 on axis 1)", program.run({{"x", tensor("float[1, 3] {1}")}}));
}

TEST_CASE("a trace is simplified, placed, fused and planned like a loaded model") {
  const WithEffects on({"foo", "reference"});
  const Array weight(random_tensor(DType::float32, {2, 1, 3, 3}, 1), on.host);
  const auto network = [&](const Array& x) { return -relu(call("Conv", {x, weight * 2})); };
  Trace trace(on.host);
  const Array x = trace.input("x", DType::float32, {1, 1, "height", "width"});
  call("Cos", {x});
  const Program program = trace.finish({{"y", network(x)}});

  const Value image = random_tensor(DType::float32, {1, 1, 5, 6}, 2);
  Names steps;
  for (const StepReport& step : describe_plan(program, {&image, 1}).steps) {
    if (!step.nodes.empty() && step.op != "Copy" && step.op != "Convert") {
      steps.push_back(step.backend + " " + std::to_string(step.nodes.size()));
    }
  }
  CHECK((steps == Names{"foo 2", "reference 1"}));
  CHECK_EQ(difference(run(program, {image})[0], network(Array(image, on.host)).read(), Tolerance{1e-5, 1e-5}), "");
  CHECK_ERROR(R"(node "Conv_2" (Conv))", run(program, {tensor("float[1, 1, 1, 1] {1}")}));
}

TEST_CASE_FIXTURE(WithEffects, "writes in a trace become new values, and effects stay") {
  Trace trace(host);
  const Array x = trace.input("x", DType::float32, {"n"});
  const Array before = -x;
  const Array total = call("Identity", {x});
  total += x;
  Output sum{total, Write::accumulate};
  call_into({&sum, 1}, "Relu", {x});
  assign(x, total);
  call("Increment", {total});
  const Program program = trace.finish({{"before", before}, {"total", total}, {"last", x}});
  const std::vector<Value> results = run(program, {tensor("float[2] {1, -1}")});
  CHECK_EQ(mismatch(results[0], "float[2] {-1, 1}"), "");
  CHECK_EQ(mismatch(results[1], "float[2] {4, -1}"), "");
  CHECK_EQ(mismatch(results[2], "float[2] {3, -2}"), "");
}

TEST_CASE_FIXTURE(WithEffects, "any array can be an output, under any number of names") {
  const Array sparse = to_storage(array("float[1, 2] {0, 5}"), StorageKind::csr);
  const Array list = array("seq(float[1] {1}, float[2] {2, 3})");
  Array lazy;
  {
    const Deferred deferred;
    lazy = -array("float {1}");
  }
  Trace trace(host);
  const Array x = trace.input("x", DType::float32, {"n"});
  trace.input("unused", DType::int8, {});
  const Array places = call("NonZero", {x});
  const Array rows = sum_into_rows({3}, x, cast(x, DType::int32));
  const Program program = trace.finish(
      {{"a", x}, {"b", places}, {"c", places}, {"d", sparse}, {"e", list}, {"f", lazy}, {"g", rows}, {"x", x}});
  const Values results = program.run({{"x", tensor("float[3] {0, 2, 2}")}, {"unused", tensor("int8 {0}")}});
  const std::pair<const char*, const char*> expected[] = {
      {"a", "float[3] {0, 2, 2}"}, {"b", "int64[1, 2] {1, 2}"}, {"c", "int64[1, 2] {1, 2}"},
      {"d", "float[1, 2] {0, 5}"}, {"f", "float {-1}"},         {"e", "seq(float[1] {1}, float[2] {2, 3})"},
      {"g", "float[3] {0, 0, 4}"}, {"x", "float[3] {0, 2, 2}"},
  };
  for (const auto& [name, text] : expected) {
    CHECK_EQ(mismatch(results.at(name), text), "");
  }
}

TEST_CASE_FIXTURE(WithEffects, "a Program that a trace calls becomes part of it") {
  const Program inner = model(R"(g (float[N] x, bool flip = {1}, optional(float[1]) extra) => (y, has) {
    y = If<then_branch = a () => (t) { t = Neg(x) }, else_branch = b () => (e) { e = Identity(x) }>(flip)
    has = OptionalHasElement(extra)
  })");
  Trace trace(host);
  const Array x = trace.input("x", DType::float32, {"n"});
  const std::vector<Array> once = call(inner, {x});
  const std::vector<Array> twice =
      call(inner, {once[0] * 2, trace.input("flip", DType::boolean, {}), array("float[1] {1}")});
  CHECK_EQ(twice[0].type_name(), "float32[n]");
  CHECK_ERROR(R"(input "x" (float32[N]) is missing)", call(inner, {Array(), array("bool {1}")}));
  const Program program = trace.finish({{"y", twice[0]}, {"first", once[1]}, {"second", twice[1]}});
  const std::vector<Value> results = run(program, {tensor("float[1] {3}"), tensor("bool {0}")});
  CHECK_EQ(mismatch(results[0], "float[1] {-6}"), "");
  CHECK_EQ(mismatch(results[1], "bool {0}"), "");
  CHECK_EQ(mismatch(results[2], "bool {1}"), "");
}

TEST_CASE_FIXTURE(WithEffects, "what a trace cannot hold is refused, and the trace goes on") {
  const Array outside = array("float[2] {1, 2}");
  const Array foreign = WithEffects().array("float {1}");
  Trace trace(host);
  const Array x = trace.input("x", DType::float32, {"n", 2});
  CHECK_ERROR("must match, got 2 and 3", matmul(x, array("float[3] {1}")));
  CHECK_ERROR("belongs to a trace, so it has no elements", x.read());
  CHECK_ERROR("float32[n, 2] is not all numbers", x.shape());
  CHECK_ERROR("cannot write to an array from outside it", outside += outside);
  CHECK_ERROR("is written to, so it cannot be a constant", call("Increment", {outside}));
  CHECK_ERROR("the target is float32[n, 2] and the source float32[m, 2]",
              assign(x, trace.input("z", DType::float32, {"m", 2})));
  CHECK_ERROR("another runtime", -foreign);
  CHECK_ERROR(R"(already has a value named "x")", trace.input("x", DType::float32, {}));
  CHECK_ERROR("cannot have a size of -1", trace.input("w", DType::float32, {-1}));
  CHECK_ERROR(R"(it is named "x" already)", trace.name("other", x));
  const CallOptions stateful{.state = OperatorState()};
  call("RunningSum", {array("float {1}")}, {}, stateful);
  CHECK_ERROR("cannot share an OperatorState", call("RunningSum", {array("float {1}")}, {}, stateful));
  std::thread([&] { CHECK_ERROR("on the thread that made it", trace.name("w", outside)); }).join();
  CHECK_ERROR("must have an output", trace.finish({}));
  CHECK_ERROR(R"(already has a value named "y")", trace.finish({{"y", -x}, {"y", x}}));

  const Program program = trace.finish({{"y", x + outside}});
  CHECK_EQ(mismatch(run(program, {tensor("float[1, 2] {1}"), tensor("float[0, 2] {}")})[0], "float[1, 2] {2, 3}"), "");
  CHECK_ERROR("the trace is finished", trace.finish({{"y", x}}));
  CHECK_ERROR("belongs to a trace", -x);
  CHECK_FALSE(is_deferred(-outside));
}

TEST_CASE_FIXTURE(WithEffects, "traces nest, pause, and end in any order") {
  const Array one = array("float {1}");
  auto outer = std::make_unique<Trace>(host);
  const Array x = outer->input("x", DType::float32, {});
  {
    const Deferred paused(false);
    CHECK_EQ(mismatch(one + one, "float {2}"), "");
  }
  Trace inner(host);
  const Array y = inner.input("y", DType::float32, {});
  CHECK_ERROR("belongs to another trace", x + y);
  outer.reset();
  const Program program = inner.finish({{"z", y + one}});
  CHECK_FALSE(is_deferred(-one));
  CHECK_EQ(mismatch(run(program, {tensor("float {2}")})[0], "float {3}"), "");
}

}  // namespace tenon::testing
