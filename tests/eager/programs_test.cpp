// Programs that are called on arrays.
#include "core/report/plan_report.hpp"
#include "tests/eager/probes.hpp"

namespace tenon::testing {
namespace {

const char* const four_steps =
    "g (float[n] x) => (float[] y) { a = Relu(x) b = Add(a, x) c = Mul(b, a) y = Sub(c, x) }";

TEST_CASE("a Program is queued like any call, and its shapes are known at once") {
  const Lab lab;
  const Program program = lab.runtime.load_bytes(model_bytes(R"(
    g (float[n] x, float[1] k) => (float[] doubled, int64[] found, float[] same) <float[1] k = {10}> {
      a = Mul(x, k) doubled = Concat<axis = 0>(a, x) found = NonZero(x) same = Identity(x)
    })"));
  const Array x = call("Later", {lab.array("float[2] {0, 2}")});
  const std::vector<Array> outputs = call(program, {x});
  const Array overridden = call(program, {x, lab.array("float[1] {3}")})[0];
  x += x;
  CHECK(outputs[0].type_name() == "float32[4]");
  CHECK(outputs[1].type_name() == "int64[1, ?]");
  CHECK_FALSE(outputs[0].is_ready());
  probes().gate.open();
  CHECK_ARRAY(outputs[0], "float[4] {0, 20, 0, 2}");
  CHECK_ARRAY(outputs[1], "int64[1, 1] {1}");
  CHECK_ARRAY(outputs[2], "float[2] {0, 2}");
  CHECK_ARRAY(overridden, "float[4] {0, 6, 0, 2}");

  std::array given{Output{outputs[0], Write::accumulate}, Output{Array(), Write::skip}, Output{x, Write::in_place}};
  call_into(given, program, {x});
  CHECK_ARRAY(outputs[0], "float[4] {0, 60, 0, 6}");
  CHECK_FALSE(given[1].array);
}

TEST_CASE("a wrong call of a Program fails where it is made") {
  const Lab lab;
  const Program program = lab.runtime.load_bytes(
      model_bytes("g (float[n, k] a, float[m] b) => (float[] y) { [product] y = MatMul(a, b) }"));
  const Array a = lab.array("float[1, 2] {1}");
  const Array b = lab.array("float[2] {1}");
  CHECK_ERROR("input \"b\" (float32[m]) is missing", call(program, {a}));
  CHECK_ERROR("must have rank 1", call(program, {a, a}));
  CHECK_ERROR("node \"product\"", call(program, {a, lab.array("float[3] {1}")}));
  CHECK_ERROR("has 2 inputs and 1 outputs, but was given 3", call(program, {a, b, b}));
  CHECK_ERROR("input 1 is on foo:0, but input 0 is on cpu", call(program, {a, b.to(lab.foo)}));
  CHECK_ERROR("another runtime", call(program, {a, Lab().array("float[2] {1}")}));
}

TEST_CASE("a Program runs on the device of its arrays, is replayed there, and makes no host wait") {
  const Lab lab;
  const Program program = lab.runtime.load_bytes(model_bytes(four_steps));
  for (const Device& device : {lab.foo, lab.other_foo}) {
    const foo_counters before = lab.counters();
    const Array x(tensor("float[3] {1, -2, 3}"), device);
    Output output{Array::full(DType::float32, {3}, 0, device)};
    for (int step = 0; step < 20; ++step) {
      call_into({&output, 1}, program, {x});
    }
    CHECK_ARRAY(output.array, "float[3] {1, 2, 15}");
    CHECK(lab.counters().host_waits == before.host_waits + 1);
    CHECK(lab.counters().captures <= before.captures + 3);
    CHECK(lab.counters().replays >= before.replays + 15);
  }
}

TEST_CASE("a Program on a device can change its sizes, loop, and be dropped while it is queued") {
  const Lab lab;
  std::vector<Array> results;
  {
    const Program program = lab.runtime.load_bytes(model_bytes(R"(
      g (float[n] x) => (float[] y) <int64 trips = {3}, bool go = {1}> {
        a = Relu(x)
        b = Loop(trips, go, x) <body = step (int64 i, bool more, float[] v) => (bool again, float[] next) {
          again = Identity(more) next = Add(v, a)
        }>
        y = Neg(b)
      })"));
    for (std::int64_t size = 1; size <= 40; ++size) {
      results.push_back(call(program, {Array::full(DType::float32, {size}, size, lab.foo)})[0]);
    }
    trim_memory(program);
  }
  for (const Array& result : results) {
    CHECK(result.device() == lab.foo);
    CHECK(first_of(result) == -4 * result.shape()[0]);
  }
}

TEST_CASE("an asynchronous kernel ends a segment and a capture, and other work goes on while it is out") {
  Config config = probed_config();
  config.threads = 1;
  const Lab lab(config);
  const Program program = lab.runtime.load_bytes(model_bytes(
      "g (float[n] x) => (float[] y) { a = Relu(x) b = Add(a, a) c = probe.Later(b) d = Add(c, x) y = Mul(d, d) }"));
  const Array pending = call(program, {lab.array("float[1] {1}")})[0];
  probes().gate.await(1);
  CHECK(first_of(lab.large(1) + 1) == 2);
  probes().gate.open();
  CHECK_ARRAY(pending, "float[1] {9}");

  const std::vector<Value> inputs{tensor("float[1] {2}")};
  const PlanReport plan = describe_plan(program, inputs);
  CHECK(plan.steps.front().segment == 0);
  CHECK(plan.steps.back().segment == 1);
  for (int round = 0; round < 3; ++round) {
    CHECK(difference(run(program, inputs)[0], tensor("float[1] {36}")) == "");
  }
}

TEST_CASE("a Program keeps state and mutates inputs as an operator does") {
  const Lab lab;
  const Program program = lab.runtime.load_bytes(
      model_bytes("g (float[n] x) => (float[] y) { old = probe.Count(x) y = probe.Total(old) }"));
  const OperatorState state;
  const Array x = lab.array("float[1] {1}");
  call(program, {x}, {.state = state});
  CHECK_ARRAY(call(program, {x}, {.state = state})[0], "float[1] {3}");
  CHECK_ARRAY(call(program, {x})[0], "float[1] {3}");
  CHECK_ARRAY(x, "float[1] {4}");
}

}  // namespace
}  // namespace tenon::testing
