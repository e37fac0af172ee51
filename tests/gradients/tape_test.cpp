// Gradients of eager calls.
#include <cmath>
#include <thread>

#include "core/autodiff/tape.hpp"
#include "tenon/arithmetic.hpp"
#include "tenon/sparse.hpp"
#include "tenon/trace.hpp"
#include "tests/backends/foo/foo.hpp"
#include "tests/gradients/differences.hpp"

namespace tenon::testing {
namespace {

class Arrays {
 public:
  explicit Arrays(const Config& config = config_for()) : runtime(config), host(runtime, "cpu") {}

  Array array(const char* text) const { return Array(tensor(text), host); }
  Array variable(const char* text, GradientMode mode = GradientMode::write) const {
    const Array made = array(text);
    require_gradient(made, mode);
    return made;
  }

  Runtime runtime;
  Device host;
};

/// Empty if the array holds that.
std::string against(const Array& array, const char* expected) { return difference(array.read(), tensor(expected)); }

template <typename Formula>
Array recorded(const Formula& formula) {
  const Recording recording;
  return formula();
}

TEST_CASE_FIXTURE(Arrays, "a variable's gradient is written, accumulated or not kept") {
  const Array written = variable("float[2] {1, 2}");
  const Array accumulated = variable("float[2] {3, 4}", GradientMode::accumulate);
  const Array ordinary = variable("float[2] {5, 6}");
  require_gradient(ordinary, GradientMode::none);
  CHECK(gradient_mode(accumulated) == GradientMode::accumulate);
  CHECK(gradient_mode(ordinary) == GradientMode::none);
  CHECK(!gradient(written));
  const auto formula = [&] { return written * accumulated * ordinary; };
  backward(recorded(formula));
  backward(recorded(formula), array("float[2] {1, 0}"));
  CHECK_EQ(against(gradient(written), "float[2] {15, 0}"), "");
  CHECK_EQ(against(gradient(accumulated), "float[2] {10, 12}"), "");
  CHECK_ERROR("is no variable", gradient(ordinary));
  clear_gradient(accumulated);
  backward(recorded(formula));
  CHECK_EQ(against(gradient(accumulated), "float[2] {5, 12}"), "");
  backward(recorded([&] { return call("Floor", {written}); }));
  CHECK_EQ(against(gradient(written), "float[2] {0}"), "");
}

TEST_CASE_FIXTURE(Arrays, "each gradient is an array of its own") {
  const Array a = variable("float[2] {1, 2}");
  const Array b = variable("float[2] {3, 4}");
  const Array seed = array("float[2] {1, 2}");
  backward(recorded([&] { return a + b + b + b; }), seed);
  gradient(a) *= array("float {10}");
  CHECK_EQ(against(gradient(a), "float[2] {10, 20}"), "");
  CHECK_EQ(against(gradient(b), "float[2] {3, 6}"), "");
  CHECK_EQ(against(seed, "float[2] {1, 2}"), "");
}

TEST_CASE_FIXTURE(Arrays, "only what a thread records from variables is tracked") {
  const Array x = variable("float[2] {1, 2}");
  CHECK(!is_tracked(x * x));
  const Recording recording;
  CHECK(is_tracked(x * x));
  CHECK(!is_tracked(detach(x) * 2));
  CHECK(!is_tracked(call("ArgMax", {x})));
  bool is_tracked_elsewhere = true;
  std::thread([&] { is_tracked_elsewhere = is_tracked(x * x); }).join();
  CHECK(!is_tracked_elsewhere);
  {
    const Recording paused(false);
    CHECK(!is_tracked(x * x));
  }
  backward(x * detach(x));
  CHECK_EQ(against(gradient(x), "float[2] {1, 2}"), "");
}

TEST_CASE_FIXTURE(Arrays, "gradients takes several results and any sources, and changes no variable") {
  const Array x = variable("float[2] {1, 2}");
  const Array unrelated = variable("float {1}");
  const Recording recording;
  const Array square = x * x;
  const std::vector<Array> found =
      gradients({square * 3, sum(square)}, {square, x, unrelated}, {Array(), array("float {2}")});
  CHECK_EQ(against(found[0], "float[2] {5, 5}"), "");
  CHECK_EQ(against(found[1], "float[2] {10, 20}"), "");
  CHECK_EQ(against(found[2], "float {0}"), "");
  CHECK(!is_tracked(found[1]));
  CHECK(!gradient(x));
}

TEST_CASE_FIXTURE(Arrays, "the tape is freed unless it is retained") {
  const Array x = variable("float[2] {1, 2}", GradientMode::accumulate);
  Array inner = recorded([&] { return call("Abs", {x}); });
  const Array y = recorded([&] { return inner * array("float[2] {3, 4}"); });
  const std::weak_ptr<const TapeEntry> memory = origin_of(inner).vertex->entry();
  inner = {};
  backward(y, {}, {.retains_tape = true});
  CHECK(!memory.expired());
  backward(y);
  CHECK_EQ(against(gradient(x), "float[2] {6, 8}"), "");
  CHECK(memory.expired());
  CHECK_ERROR("the result of Mul, whose tape an earlier pass has freed", backward(y));
  CHECK_ERROR("the result of Mul, whose tape an earlier pass has freed", backward(recorded([&] { return y + x; })));
  CHECK_EQ(against(gradients({recorded([&] { return y * y; })}, {y})[0], "float[2] {6, 16}"), "");
  CHECK_EQ(against(gradient(x), "float[2] {6, 8}"), "");
}

TEST_CASE_FIXTURE(Arrays, "a long tape is walked and dropped without recursion") {
  const Array x = variable("float {1}");
  const Recording recording;
  Array y = x;
  for (int step = 0; step < 50'000; ++step) {
    y = -y;
  }
  backward(y, {}, {.retains_tape = true});
  CHECK_EQ(against(gradient(x), "float {1}"), "");
}

TEST_CASE_FIXTURE(Arrays, "a recorded pass gives gradients of higher order") {
  const Array x = variable("double {0.5}");
  Array derivative = recorded([&] { return call("Exp", {x * x}); });
  for (int order = 0; order < 3; ++order) {
    derivative = gradients({derivative}, {x}, {}, {.is_recorded = true})[0];
  }
  // (8x^3 + 12x) exp(x^2)
  CHECK_EQ(derivative.read().values<double>()[0], doctest::Approx(7 * std::exp(0.25)).epsilon(1e-12));

  backward(recorded([&] { return x * x * x; }), {}, {.is_recorded = true});
  backward(recorded([&] { return gradient(x) * gradient(x); }));
  CHECK_EQ(against(gradient(x), "double {4.5}"), "");
}

TEST_CASE_FIXTURE(Arrays, "a variable whose gradient was recorded does not own itself") {
  Array x = variable("float {2}");
  backward(recorded([&] { return x * x; }), {}, {.is_recorded = true});
  const std::weak_ptr<ArrayState> kept = ArrayAccess::shared_state(gradient(x));
  x = {};
  CHECK(kept.expired());
}

TEST_CASE("a gradient through a copy lands on the source's device") {
  const Arrays arrays(foo_config());
  const Device first(arrays.runtime, "foo:0");
  const Device second(arrays.runtime, "foo:1");
  const Array on_host = arrays.variable("float[2] {1, 2}");
  const Array on_device(tensor("float[2, 2] {1, -2, 3, 4}"), first);
  require_gradient(on_device);
  const Array copy = Array::full(DType::float32, {2}, 0, second);
  backward(recorded([&] {
    assign(copy, on_host.to(first));
    return sum(relu(on_device.to(second) * copy)).to(arrays.host) + sum(on_host);
  }));
  CHECK_EQ(gradient(on_host).device().name(), "cpu");
  CHECK_EQ(gradient(on_device).device().name(), "foo:0");
  CHECK_EQ(against(gradient(on_host), "float[2] {5, 5}"), "");
  CHECK_EQ(against(gradient(on_device), "float[2, 2] {1, 0, 1, 2}"), "");
  CHECK_ERROR("seed 0 must be on foo:0", backward(on_device, arrays.array("float[2, 2] {1}")));
}

TEST_CASE("a convolution on a device has the host's gradients, with sizes from anywhere") {
  const Arrays arrays(foo_config());
  const auto slopes_on = [&](const Device& device) {
    const Array x(image({2, 2, 3, 3}), device);
    const Array w(image({3, 2, 3, 3}), device);
    require_gradient(x);
    require_gradient(w);
    const Array y = recorded([&] {
      const Array doubled = call("Resize", {x, Array(), arrays.array("float[4] {1, 1, 2, 2}")});
      return relu(call("Conv", {doubled, w}, {{"pads", {1, 1, 1, 1}}}));
    });
    return gradients({y}, {x, w});
  };
  const std::vector<Array> expected = slopes_on(arrays.host);
  const std::vector<Array> found = slopes_on(Device(arrays.runtime, "foo:1"));
  for (std::size_t index = 0; index < found.size(); ++index) {
    CHECK_EQ(found[index].device().name(), "foo:1");
    CHECK_EQ(difference(found[index].read(), expected[index].read(), Tolerance{1e-5, 1e-4}), "");
  }
}

TEST_CASE("a pass on a device makes no host wait") {
  const Arrays arrays(foo_config());
  const Array x(tensor("float[2] {1, 2}"), Device(arrays.runtime, "foo:0"));
  require_gradient(x);
  const std::uint64_t before = counters_of(arrays.runtime).host_waits;
  backward(recorded([&] { return (x * x * x) + x; }), detach(x));
  CHECK_EQ(counters_of(arrays.runtime).host_waits, before);
  CHECK_EQ(against(gradient(x), "float[2] {4, 26}"), "");
}

TEST_CASE_FIXTURE(Arrays, "an operator with no gradient is an error that changes nothing") {
  const Array matrix = variable("float[2, 2] {2, 0, 0, 3}");
  const Array factor = variable("float {5}");
  const Array y = recorded([&] { return call("Det", {matrix}) * factor; });
  CHECK_ERROR("Det has no gradient", backward(y));
  CHECK(!gradient(factor));
  CHECK_EQ(against(gradients({y}, {factor})[0], "float {6}"), "");
  CHECK_ERROR("ConcatFromSequence has no gradient", backward(recorded([&] {
                return call("ConcatFromSequence", {call("SequenceConstruct", {matrix})}, {{"axis", 0}});
              })));
}

TEST_CASE_FIXTURE(Arrays, "a write that is not recorded is an error until the tape lets go") {
  const Array x = variable("float[2] {1, 2}");
  const Array one = array("float[2] {1}");
  Array y = recorded([&] { return x * x; });
  CHECK_ERROR("tape", x += one);
  CHECK_ERROR("tape", assign(y, one));
  backward(y);
  CHECK_ERROR("Sub cannot write to a variable (float32[2]) while recording", recorded([&] { return x -= one; }));
  x -= gradient(x);
  CHECK_EQ(against(x, "float[2] {-1, -2}"), "");
  CHECK(!is_tracked(recorded([&] { return assign(y, one), y; })));

  y = recorded([&] { return x * x; });
  y = {};
  x += one;
  CHECK_EQ(against(x, "float[2] {0, -1}"), "");
}

TEST_CASE_FIXTURE(Arrays, "a recorded write to a result is differentiated") {
  const Array x = variable("float[2] {1, 2}");
  backward(recorded([&] {
    const Array h = x * x;
    const Array earlier = h * h;
    h += x;
    h *= h;
    Output sum{h, Write::accumulate};
    call_into({&sum, 1}, "Neg", {earlier});
    CHECK_ERROR("broadcast", h += array("float[3] {1}"));
    return h;
  }));
  // (x^2 + x)^2 - x^4 = 2x^3 + x^2
  CHECK_EQ(against(gradient(x), "float[2] {8, 28}"), "");
}

TEST_CASE("the tape keeps only what gradients read") {
  Config config = config_for();
  config.limits.memory_bytes = 1 << 20;
  const Runtime runtime(config);
  const Array x = Array::full(DType::float32, {1 << 14}, 1, Device(runtime, "cpu"));
  require_gradient(x);
  Array h = x;
  {
    const Recording recording;
    for (int step = 0; step < 50; ++step) {
      h = h + 1;
      h.wait();
    }
  }
  backward(h);
  CHECK(gradient(x).read().values<float>().back() == 1);
}

TEST_CASE_FIXTURE(Arrays, "a share of a gradient is added to the sum by the call that makes it") {
  const Array x = variable("float[1, 2, 2] {1, 2, 3, 4}");
  const Array w = array("float[2, 2] {1, 0, 2, 1}");
  const Array y = recorded([&] { return matmul(x, w) + call("Exp", {x * 0}) + matmul(x, w); });
  std::string calls;
  {
    const Monitor monitor([&](const NodeEvent& event) { calls += event.op + " "; });
    backward(y, array("float[1, 2, 2] {1}"));
  }
  CHECK_EQ(calls, "MatMul.grad Exp.grad Mul.grad MatMul.grad ");
  CHECK_EQ(against(gradient(x), "float[1, 2, 2] {2, 6, 2, 6}"), "");
}

TEST_CASE_FIXTURE(Arrays, "the tape keeps untracked arrays as they were, and records writes to them") {
  const Array x = variable("float[2] {1, 2}");
  const Array data = array("float[2] {3, 4}");
  const Tensor memory = tensor("float[2] {5, 6}");
  const Array y = recorded([&] { return x * data * Array::borrow(memory, runtime); });
  data += data;
  memory.values<float>()[0] = 0;
  backward(y);
  CHECK_EQ(against(gradient(x), "float[2] {15, 24}"), "");

  backward(recorded([&] { return data *= x; }));
  CHECK_EQ(against(gradient(x), "float[2] {6, 8}"), "");

  Output total{array("double {100}"), Write::accumulate};
  const Array z = variable("double {0}");
  backward(recorded([&] { return call_into({&total, 1}, "Exp", {z}), total.array; }));
  CHECK_EQ(against(gradient(z), "double {1}"), "");
}

TEST_CASE_FIXTURE(Arrays, "wrong arguments are refused") {
  const Array x = variable("float[2] {1, 2}");
  CHECK_ERROR("a variable must be a tensor of floats", require_gradient(array("int64 {1}")));
  CHECK_ERROR("a variable must be dense", require_gradient(zeros(StorageKind::csr, DType::float32, {2, 2}, host)));
  CHECK_ERROR("cannot be CSR", require_gradient(x, GradientMode::write, StorageKind::csr));
  CHECK_ERROR("rank 1 or more", require_gradient(array("float {1}"), GradientMode::write, StorageKind::row_sparse));
  CHECK_ERROR("result 0 (float32[2]) is no variable, and was not recorded", backward(x * x));
  CHECK_ERROR("result 0 is no array", backward(Array()));
  CHECK_ERROR("needs a result", backward(Inputs()));
  CHECK_ERROR("source 0 (float32[]) is no variable", gradients({x}, {array("float {1}")}));
  CHECK_ERROR("seed 0 must be float32[2] like its result, got float32[1]", backward(x, array("float[1] {1}")));
  CHECK_ERROR("got float64[2]", backward(x, array("double[2] {1}")));
  CHECK_ERROR("a seed for each result or none at all, got 1 for 2", gradients({x, x}, {x}, {x}));
}

TEST_CASE_FIXTURE(Arrays, "dropout and batch normalisation go back in the mode of their call") {
  const Array zeros = variable("float[64] {0}");
  const Array ratio = array("float {0.5}");
  const Array shifted = recorded([&] {
    const Training training;
    return call("Dropout", {zeros + 1, ratio});
  });
  backward(shifted);
  CHECK_EQ(difference(gradient(zeros).read(), shifted.read()), "");
  CHECK_NE(against(shifted, "float[64] {1}"), "");

  // The running statistics are updated in place, step after step.
  const Array x = variable("double[2, 1] {1, 3}");
  const Array one = array("double[1] {1}");
  const Array running_mean = array("double[1] {0}");
  const Array running_variance = array("double[1] {1}");
  for (int step = 0; step < 2; ++step) {
    backward(recorded([&] {
      const Training training;
      std::array<Output, 3> outputs{{{}, {running_mean, Write::in_place}, {running_variance, Write::in_place}}};
      call_into(outputs, "BatchNormalization", {x, one, one, running_mean, running_variance}, {{"momentum", 0.5}});
      return outputs[0].array;
    }));
    CHECK_EQ(difference(gradient(x).read(), tensor("double[2, 1] {0}"), Tolerance{0, 1e-12}), "");
  }
  CHECK_EQ(against(running_mean, "double[1] {1.5}"), "");
}

TEST_CASE_FIXTURE(Arrays, "Gather gives a table a row-sparse gradient") {
  const Array table = array("float[5, 2] {1}");
  require_gradient(table, GradientMode::accumulate, StorageKind::row_sparse);
  const auto look_up = [&](const char* rows) { return call("Gather", {table, array(rows)}); };
  backward(recorded([&] { return look_up("int64[3] {3, 1, 3}") + look_up("int32[1] {-4}"); }));
  backward(recorded([&] { return look_up("int64 {4}"); }));
  CHECK(gradient(table).storage() == StorageKind::row_sparse);
  CHECK_EQ(against(components(gradient(table)).indices, "int64[3] {1, 3, 4}"), "");
  CHECK_EQ(against(components(gradient(table)).values, "float[3, 2] {4, 4, 2, 2, 1, 1}"), "");

  backward(recorded([&] { return sum(table) + look_up("int64 {0}"); }));
  CHECK(gradient(table).storage() == StorageKind::row_sparse);
  CHECK_EQ(against(gradient(table), "float[5, 2] {3, 3, 6, 6, 2, 2, 4, 4, 3, 3}"), "");
}

TEST_CASE_FIXTURE(Arrays, "gradients pass sparse operands and conversions") {
  const Array features = variable("float[2, 2] {0, 2, 3, 0}");
  const Array weights = variable("float[2, 1] {5, 7}");
  backward(recorded([&] { return matmul(to_storage(features, StorageKind::csr), weights); }));
  CHECK_EQ(against(gradient(weights), "float[2, 1] {3, 2}"), "");
  CHECK_EQ(against(gradient(features), "float[2, 2] {5, 7, 5, 7}"), "");
}

TEST_CASE_FIXTURE(Arrays, "a run of a Program is recorded like a call") {
  const Program program = runtime.load_bytes(model_bytes(R"(
    g (double[N] x, double[N] k, double shift) => (double[N] cube, double[N] other) <double shift = {1}> {
      square = Mul(x, x)  scaled = Mul(square, k)  product = Mul(scaled, x)  cube = Add(product, shift)
      other = Exp(k)
    })"));
  const Array x = variable("double[2] {1, 2}");
  const Array k = array("double[2] {1, 10}");
  const Array slope =
      gradients({recorded([&] { return call(program, {x, k})[0]; })}, {x}, {}, {.is_recorded = true})[0];
  CHECK_EQ(against(slope, "double[2] {3, 120}"), "");
  backward(slope);
  CHECK_EQ(against(gradient(x), "double[2] {6, 120}"), "");

  const Program noisy =
      runtime.load_bytes(model_bytes("g (double[N] x) => (double[N] y) { n = RandomNormalLike(x)  y = Mul(n, x) }"));
  CHECK_ERROR("draws random numbers or has effects; use differentiate",
              backward(recorded([&] { return call(noisy, {x})[0]; })));
}

TEST_CASE_FIXTURE(Arrays, "a backward pass can be deferred or traced, and a trace keeps detach") {
  const Array w = variable("float[2] {1, 2}");
  {
    const Deferred deferred;
    backward(recorded([&] { return mean(w * w); }));
    CHECK(is_deferred(gradient(w)));
  }
  CHECK_EQ(against(gradient(w), "float[2] {1, 2}"), "");

  Trace trace(host);
  const Array x = trace.input("x", DType::float32, {"batch", 2});
  const Array loss = recorded([&] { return mean(x * w * detach(x)); });
  const Program program = trace.finish({{"loss", loss}, {"slope", gradients({loss}, {w})[0]}});
  const Values results = differentiate(program, {{"x"}, {"loss"}}).run({{"x", tensor("float[2, 2] {2, 4, 6, 8}")}});
  CHECK_EQ(difference(results.at("slope"), value("float[2] {10, 20}")), "");
  CHECK_EQ(difference(results.at("x.grad"), value("float[2, 2] {0.5, 2, 1.5, 4}")), "");
}

TEST_CASE_FIXTURE(Arrays, "a traced backward pass reads the trace's own weights") {
  const Array w = variable("float {3}");
  Trace trace(host);
  trace.name("w", w);
  const Array x = trace.input("x", DType::float32, {});
  const Program program = trace.finish({{"slope", gradients({recorded([&] { return w * w * x; })}, {w})[0]}});
  CHECK_EQ(
      difference(differentiate(program, {{"w"}}).run({{"x", tensor("float {5}")}}).at("w.grad"), value("float {10}")),
      "");
}

TEST_CASE_FIXTURE(Arrays, "a differentiated Program can be saved") {
  const Program derived = differentiate(runtime.load_bytes(model_bytes(R"(
    g (float[N, 2] x) => (float loss) <float[2] w = {3, 5}> { y = MatMul(x, w)  loss = ReduceSum <keepdims = 0> (y) })")),
                                        {{"w"}});
  const Values results = runtime.load_bytes(onnx_bytes(derived)).run({{"x", tensor("float[2, 2] {1, 2, 3, 4}")}});
  CHECK_EQ(difference(results.at("w.grad"), value("float[2] {4, 6}")), "");
}

TEST_CASE_FIXTURE(Arrays, "threads accumulate into one variable") {
  const Array x = variable("float[2] {1, 2}", GradientMode::accumulate);
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int thread = 0; thread < 4; ++thread) {
      threads.emplace_back([&] {
        for (int step = 0; step < 100; ++step) {
          backward(recorded([&] { return x * x; }));
        }
      });
    }
  }
  CHECK_EQ(against(gradient(x), "float[2] {800, 1600}"), "");
}

}  // namespace
}  // namespace tenon::testing
