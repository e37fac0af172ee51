// Calls that only record and infer until something reads their results.
#include <random>
#include <thread>

#include "core/eager/deferred/value.hpp"
#include "tenon/monitor.hpp"
#include "tests/support/child_process.hpp"
#include "tests/support/gate.hpp"
#include "tests/tracing/tracing.hpp"

namespace tenon::testing {

TEST_CASE_FIXTURE(WithEffects, "deferred calls only infer, and a read computes just the ancestors, once") {
  const Array x = array("float[2, 2] {1, -2, 3, -4}");
  Array shared;
  Array left;
  Array right;
  CHECK(steps_of([&] {
          const Deferred deferred;
          shared = relu(x);
          left = matmul(shared, array("float[2] {1, 1}"));
          right = -shared;
          CHECK_EQ(left.type_name(), "float32[2]");
          CHECK((right.shape() == std::vector<std::int64_t>{2, 2}));
          CHECK_EQ(mismatch(call("Shape", {left}), "int64[1] {2}"), "");
        }).empty());
  CHECK((is_deferred(shared) && is_deferred(left) && !is_deferred(x)));
  CHECK((steps_of([&] { CHECK_EQ(mismatch(left, "float[2] {1, 3}"), ""); }) == Names{"MatMul", "Relu"}));
  CHECK((!is_deferred(shared) && is_deferred(right)));
  CHECK((steps_of([&] { CHECK_EQ(mismatch(right + shared, "float[2, 2] {0}"), ""); }) == Names{"Add", "Neg"}));
}

TEST_CASE_FIXTURE(WithEffects, "a wrong deferred call fails where it is made, and a kernel's fault at the read") {
  const Deferred deferred;
  const Array x = relu(array("float[2, 3] {1}"));
  CHECK_ERROR("must match, got 3 and 2", matmul(x, x));
  CHECK_ERROR("Reshape", reshape(x, {4}));
  CHECK_ERROR("output 0 is float32[2, 3], but the array given for it is float32[3]", array("float[3] {1}") += x);
  CHECK_ERROR("the target is int32[2, 3] and the source float32[2, 3]", assign(array("int32[2, 3] {1}"), x));
  const Array bad = -call("Gather", {x, cast(-array("float {9}"), DType::int64)});
  CHECK_ERROR("Gather", bad.read());
  CHECK_ERROR("Gather", bad.read());
  CHECK_EQ(mismatch(x, "float[2, 3] {1}"), "");
}

TEST_CASE_FIXTURE(WithEffects, "a size that depends on data stays unknown until it is asked for") {
  const Deferred deferred;
  const Array places = call("NonZero", {array("float[4] {0, 5, 0, 6}")});
  const Array doubled = places + places;
  CHECK_EQ(doubled.type_name(), "int64[1, ?]");
  CHECK(is_deferred(places));
  CHECK((doubled.shape() == std::vector<std::int64_t>{1, 2}));
  CHECK_EQ(mismatch(doubled, "int64[1, 2] {2, 6}"), "");
  const Array list = call("SequenceConstruct", {places, doubled});
  CHECK(list.is_sequence());
  CHECK_EQ(mismatch(list, "seq(int64[1, 2] {1, 3}, int64[1, 2] {2, 6})"), "");
}

TEST_CASE_FIXTURE(WithEffects, "a deferred call sees its inputs as they were when it was made") {
  const Tensor memory = tensor("float[1] {1}");
  const Array borrowed = Array::borrow(memory, runtime);
  const Array own = array("float[1] {10}");
  Array sum;
  {
    const Deferred deferred;
    sum = borrowed + own;
    borrowed *= array("float {3}");
  }
  own += own;
  CHECK_EQ(mismatch(sum, "float[1] {11}"), "");
  borrowed.wait();
  CHECK_EQ(mismatch(memory, "float[1] {3}"), "");
}

TEST_CASE("random programs of calls, writes and copies give the same whether they are deferred or not") {
  const WithEffects on({"foo", "reference"});
  const Device foo(on.runtime, "foo");
  const Program noisy =
      on.model("g (float[2] x) => (y) { old = test.Increment(x) n = RandomNormalLike(x) y = Add(old, n) }");
  const auto outcome = [&](unsigned program, bool defers) {
    std::mt19937 random(program);
    seed(program, on.runtime);
    std::vector<Array> arrays{on.array("float[2] {1, 2}"), on.array("float[2] {-3, 0.5}"), on.array("float[2] {0, 1}")};
    const CallOptions stateful{.state = OperatorState()};
    const Array running = on.array("float {1}");
    for (int step = 0; step < 40; ++step) {
      const Deferred deferred(random() % 4 != 0 && defers);
      Array& target = arrays[random() % 3];
      const Array source = arrays[random() % 3];
      Output total{target, Write::accumulate};
      switch (random() % 10) {
        case 0: target = source - arrays[0]; break;
        case 1: target += source; break;
        case 2: assign(target, source); break;
        case 3: call_into({&total, 1}, "Tanh", {source}); break;
        case 4: target = call("Increment", {source}); break;
        case 5: target = relu(source.to(foo)).to(on.host); break;
        case 6: target = call("RandomUniformLike", {source}); break;
        case 7: target = source + call("RunningSum", {-running}, {}, stateful); break;
        case 8: target = call(noisy, {source})[0]; break;
        default: source.wait();
      }
    }
    return call("Concat", arrays, {{"axis", 0}}).read();
  };
  for (unsigned program = 0; program < 30; ++program) {
    CHECK_MESSAGE(difference(outcome(program, true), outcome(program, false), Tolerance{}) == "", program);
  }
}

TEST_CASE_FIXTURE(WithEffects, "the training mode is taken at the call, not at the read") {
  const Array ones = array("float[64] {1}");
  const auto dropped = [&] {
    const Training training;
    return call("Dropout", {ones});
  };
  seed(1, runtime);
  const Tensor expected = dropped().read();
  CHECK_NE(difference(expected, ones.read()), "");
  seed(1, runtime);
  const Deferred deferred;
  const Array first = dropped();
  CHECK_NE(difference(dropped().read(), expected), "");
  CHECK_EQ(difference(first.read(), expected), "");
}

TEST_CASE_FIXTURE(WithEffects, "a deferred or traced call keeps the named scope that it was made in") {
  const auto negated = [](const Array& x) {
    const Scope scope("encoder");
    return -x;
  };
  Trace trace(host);
  const Program program = trace.finish({{"y", negated(trace.input("x", DType::float32, {}))}});
  Names names;
  {
    const Monitor monitor(
        [&](const NodeEvent& event) { names.push_back(event.nodes.empty() ? event.scope : event.nodes[0]); });
    const Deferred deferred;
    const Array y = negated(array("float {1}"));
    const Scope scope("reader");
    run(program, {relu(y).read()});
  }
  CHECK((names == Names{"encoder", "reader", "encoder/Neg_0"}));
}

TEST_CASE_FIXTURE(WithEffects, "a call of a Program is deferred too") {
  const Program program = model("g (float[N] x, float k = {2}) => (y, z) { y = Mul(x, k) z = Concat<axis = 0>(x, y) }");
  const Deferred deferred;
  std::vector<Array> results;
  CHECK(steps_of([&] { results = call(program, {-array("float[1] {3}")}); }).empty());
  CHECK_EQ(results[1].type_name(), "float32[2]");
  CHECK_EQ(mismatch(results[1], "float[2] {-3, -6}"), "");
  CHECK_ERROR(R"(input "x" must be float32[N], got float32[1, 1])", call(program, {array("float[1, 1] {3}")}));
}

TEST_CASE_FIXTURE(WithEffects, "a long chain is computed, and another dropped, with no recursion") {
  const Array one = array("float {1}");
  std::thread([&] {
    const Deferred deferred;
    Array total = one;
    Array dropped = one;
    for (int step = 0; step < 50'000; ++step) {
      total = total + one;
      dropped = -dropped;
    }
    CHECK_EQ(mismatch(total, "float {50001}"), "");
  }).join();
}

TEST_CASE_FIXTURE(WithEffects, "deferring is per thread, and many threads may read one deferred array") {
  const Deferred deferred;
  const Array x = array("float {1}");
  for (int round = 0; round < 20; ++round) {
    const Array shared = (x + x) * 3;
    std::vector<std::jthread> readers;
    readers.reserve(4);
    for (int reader = 0; reader < 4; ++reader) {
      readers.emplace_back([&] {
        const Array own = -shared;
        CHECK_FALSE(is_deferred(own));
        CHECK_EQ(mismatch(own, "float {-6}"), "");
      });
    }
  }
}

TEST_CASE_FIXTURE(WithEffects, "the child of a fork computes an array that another thread was computing") {
  Gate gate;
  const auto negate = [&, parent = getpid()](Inputs inputs) {
    if (getpid() == parent) {
      gate.pass();
    }
    return std::vector{-inputs[0]};
  };
  const auto work = std::make_shared<DeferredWork>(std::vector{capture(array("float {3}"))}, negate);
  const Array y =
      deferred_array({ValueType::tensor(DType::float32, Shape()), {.work = work}}, StorageKind::dense, host);
  const std::jthread reader([&] { y.wait(); });
  gate.await(1);
  CHECK(status_of_child([&] { return is_deferred(y) && mismatch(y, "float {-3}").empty() ? 0 : 1; }) == 0);
  gate.open();
  CHECK_EQ(mismatch(y, "float {-3}"), "");
}

}  // namespace tenon::testing
