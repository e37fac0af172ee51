// What the core does for a device, shown on FOO: copies, layouts, waits, capture, and kernels of other plugins.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "tenon/kit/definition.hpp"
#include "tests/backends/foo/foo.hpp"
#include "tests/loader/relay.hpp"

namespace tenon::testing {
namespace {

const char* const chain = "g (float[n] x) => (float[] y) { a = Relu(x) b = Add(a, x) c = Mul(b, a) y = Sub(c, x) }";

TEST_CASE("steps on one stream cost one upload, one download and one wait") {
  const Runtime runtime(foo_config());
  const Program program = runtime.load_bytes(model_bytes(chain));
  CHECK(steps_of(program, {image({3})}) == "Copy Relu Add Mul Sub Copy");
  CHECK(difference(run(program, {tensor("float[3] {1, -2, 3}")})[0], tensor("float[3] {1, 2, 15}")) == "");
  CHECK(counters_of(runtime).uploads == 1);
  CHECK(counters_of(runtime).downloads == 1);
  CHECK(counters_of(runtime).host_waits == 1);
}

TEST_CASE("a value is copied and converted once for each destination, however many read it") {
  const std::string model = "g (float[n, 3, h, w] x) => (float[] y, float[] a) <" + weight("k", {3, 3, 1, 1}) + R"(> {
    a = Conv(x, k) b = Conv(a, k) c = Neg(a) d = Abs(a) e = Add(c, d) f = Add(e, c) y = Add(b, f)
  })";
  const Program program = load(model, foo_config());
  CHECK(steps_of(program, {image({1, 3, 2, 2})}) ==
        "Copy Convert Conv Convert Copy Conv Neg Abs Copy Copy Add Add Add Convert Copy");
  check_against_reference(program, model, {image({1, 3, 2, 2}), image({2, 3, 5, 1}), image({0, 3, 2, 2})});
}

TEST_CASE("host memory that an upload still reads is not reused") {
  const char* model = R"(g (float[n] x) => (float[] y) {
    a = Neg(x) b = Relu(a) c = Abs(x) d = Sqrt(c) e = Exp(d) f = Floor(e) y = Add(b, f)
  })";
  check_against_reference(load(model, foo_config({{"latency_us", "3000"}})), model, {image({64})});
}

TEST_CASE("a weight is uploaded once for all sizes and contexts") {
  const Runtime runtime(foo_config());
  const Program program =
      runtime.load_bytes(model_bytes("g (float[n, 2] x) => (float[] y) <float[2] w = {1, 2}> { y = Add(x, w) }"));
  for (const std::int64_t rows : {1, 2, 3}) {
    program.make_context().run({{"x", image({rows, 2})}});
  }
  CHECK(counters_of(runtime).uploads == 3 + 1);
}

TEST_CASE("a steady plan is captured once and replayed, and captured again when its memory moves") {
  const Runtime runtime(foo_config());
  const Program program = runtime.load_bytes(model_bytes(chain));
  check_against_reference(program, chain,
                          {image({4}), tensor("float[4] {1, 2, 3, 4}"), tensor("float[4] {-1, 0, 7, 2}")});
  CHECK(counters_of(runtime).captures == 1);
  CHECK(counters_of(runtime).replays == 3);
  check_against_reference(program, chain, {image({4}), image({4}), image({5000}), image({5000}), image({4})});
  CHECK(counters_of(runtime).captures == 1 + 3);
}

TEST_CASE("inputs are uploaded first, so that one capture covers the kernels that read them") {
  const Runtime runtime(foo_config());
  const Program program = runtime.load_bytes(model_bytes(
      "g (float[n] x, float[n] late) => (float[] y) { a = Relu(x) b = Add(a, a) c = Mul(b, late) y = Sub(c, a) }"));
  const std::vector<Value> inputs{tensor("float[2] {1, 2}"), tensor("float[2] {10, 20}")};
  CHECK(steps_of(program, inputs) == "Copy Copy Relu Add Mul Sub Copy");
  for (int round = 0; round < 3; ++round) {
    CHECK(difference(program.run({{"x", inputs[0]}, {"late", inputs[1]}}).at("y"), tensor("float[2] {19, 78}")) == "");
  }
  CHECK(counters_of(runtime).captures == 1);
}

TEST_CASE("a decoder's cache stays on the device between calls") {
  const Runtime runtime(foo_config({{"device", "1"}}));
  Context context = runtime
                        .load_bytes(model_bytes(R"(g (float[past] cache, float[1] x) => (float[] grown, float[] y) {
    grown = Concat<axis = 0>(cache, x) y = Mul(grown, x)
  })"))
                        .make_context();
  context.keep_on_device("grown");
  Values outputs{{"grown", Tensor(DType::float32, {0})}};
  for (const float token : {1.0F, 2.0F, 3.0F}) {
    outputs = context.run({{"cache", outputs.at("grown")}, {"x", Tensor::from<float>({1}, {token})}});
  }
  CHECK(counters_of(runtime).uploads == 3);
  CHECK(counters_of(runtime).downloads == 3);
  const Tensor cache = outputs.at("grown").tensor();
  CHECK(cache.device() == "foo:1");
  CHECK_ERROR("the tensor is on foo:1", cache.data());
  CHECK(difference(cache.to_host(), tensor("float[3] {1, 2, 3}")) == "");
  CHECK(difference(outputs.at("y"), tensor("float[3] {3, 6, 9}")) == "");

  // Another runtime reaches it through the host, and the host itself cannot reach it at all.
  CHECK(difference(run(load("g (float[n] x) => (float[] y) { y = Neg(x) }"), {cache})[0],
                   tensor("float[3] {-1, -2, -3}")) == "");
  const auto* address = reinterpret_cast<const volatile char*>(TensorAccess::storage(cache)->buffer);
  const pid_t child = fork();
  if (child == 0) {
    std::signal(SIGSEGV, SIG_DFL);
    _exit(*address);
  }
  int status = 0;
  waitpid(child, &status, 0);
  CHECK((WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV));
}

TEST_CASE("values cross control flow and data-dependent sizes") {
  const char* model = R"(g (float[n] x) => (float[] y, int64[] found) <int64 trips = {3}, bool go = {1}> {
    a = Relu(x)
    found = NonZero(a)
    y = Loop(trips, go, x) <body = step (int64 i, bool more, float[] v) => (bool again, float[] next) {
      again = Identity(more)
      next = Add(v, a)
    }>
  })";
  check_against_reference(load(model, foo_config()), model, {image({5}), image({2})});
}

TEST_CASE("a device that is not there is an error with the reason, unless the backend is optional") {
  CHECK_ERROR("it finds no device", Runtime(foo_config({{"attached", "false"}})));
  CHECK_ERROR("numbered from 0 to 1", Runtime(foo_config({{"device", "2"}})));
  const Program program = load(chain, foo_config({{"attached", "false"}, {"optional", "true"}}));
  CHECK(steps_of(program, {image({3})}, true) == "Relu@reference Add@reference Mul@reference Sub@reference");
}

struct ScaleArguments {
  const tenon_buffer* input;
  std::uint64_t input_offset;
  const tenon_buffer* output;
  std::uint64_t output_offset;
  std::int64_t count;
  float factor;
};

void scale_on_foo(const kit::Call& call) {
  const tenon_tensor& input = *call.input(0).raw();
  const tenon_tensor& output = *call.output().raw();
  const ScaleArguments arguments{input.buffer,  input.offset,          output.buffer,
                                 output.offset, call.output().count(), *call.input(1).data<float>()};
  const foo_program program = [](const foo_core* core, const void* raw) {
    const auto& given = *static_cast<const ScaleArguments*>(raw);
    const auto* from = static_cast<const float*>(core->memory(given.input, given.input_offset));
    auto* to = static_cast<float*>(core->memory(given.output, given.output_offset));
    for (std::int64_t index = 0; index < given.count; ++index) {
      to[index] = from[index] * given.factor;
    }
  };
  auto* stream = call.stream<foo_stream>();
  if (stream->launch(stream, program, &arguments, sizeof arguments) != 0) {
    kit::failed("the launch failed");
  }
}

void fill_scale(kit::Registry& registry) {
  registry.add(
      kit::Definition("test", "Scale", "x: float32, factor: float32 -> y: float32").rule([](const kit::Rule& rule) {
        rule.set_shape(0, rule.shape(0));
      }));
  registry.kernel({"test", "Scale", 1, "foo"}, {.run = scale_on_foo, .host_inputs = 0b10});
}

TEST_CASE("another plugin's kernel runs on FOO's device and stream, and sees dense tensors") {
  static constexpr tenon_plugin plugin = kit::plugin<fill_scale>("scale", "1", "");
  Config config = foo_config();
  config.plugins = {relay(plugin)};
  const Runtime runtime(config);
  const Program program = runtime.load_bytes(
      model_bytes(R"(g (float[1, 1, 1, 2] x, float factor) => (float[] y) <float[2, 1, 1, 1] k = {1, -1}> {
    a = Conv(x, k) b = test.Scale(a, factor) y = Relu(b)
  })"));
  const Tensor x = tensor("float[1, 1, 1, 2] {1, -2}");
  CHECK(steps_of(program, {x, tensor("float {3}")}) == "Copy Convert Conv Convert Scale Relu Copy");
  // The factor is read on the host, so this kernel must stay out of a capture.
  for (const float factor : {3.0F, 4.0F, 5.0F}) {
    const Tensor expected = Tensor::from<float>({1, 2, 1, 2}, {factor, 0, 0, 2 * factor});
    CHECK(difference(run(program, {x, Tensor::from<float>({}, {factor})})[0], expected) == "");
  }
  CHECK(counters_of(runtime).host_waits == 3 + 1);  // One for each call, and one for the weight.
}

}  // namespace
}  // namespace tenon::testing
