// Memory, copies, graphs and devices. The simulation also counts what the backend asks of them.
#include "core/execute/handles.hpp"
#include "tenon/eager.hpp"
#include "tests/backends/cuda/drawing.hpp"
#include "tests/backends/cuda/subjects.hpp"

namespace tenon::testing {
namespace {

/// A library of each kind, and kernels of both kinds.
Drawn small_network(std::int64_t batch = 2) {
  return draw("c = Conv(x, w)\n t = Tanh(c)\n p = GlobalAveragePool(t)\n f = Flatten(p)\n y = MatMul(f, v)",
              {{batch, 4, 6, 5}, {8, 4, 3, 3}, {8, 3}}, DType::float32, 1);
}

void check_call(Context& context, const std::vector<Value>& inputs, const Value& expected) {
  std::vector<Value> outputs(1);
  context.run(inputs, outputs);
  CHECK(difference(outputs[0], expected, Tolerance{1e-4, 1e-4}) == "");
}

void check_long_copies(const Subject& subject) {
  const Drawn drawn = draw("y = Transpose(x)", {{1, 2'300'001}}, DType::int64);
  CHECK(difference(drawn.run_on(subject.config)[0], drawn.expected()) == "");
}

void check_shortage(const Subject& subject) {
  const Program program =
      Runtime(subject.config)
          .load_bytes(model_around("e = Expand(x, shape) y = ReduceMax(e)", {{"float"}, {"int64[1]"}}));
  CHECK_ERROR("out of memory", run(program, {tensor("float {3}"), tensor("int64[1] {1000000000000}")}));
  CHECK(difference(run(program, {tensor("float {3}"), tensor("int64[1] {9}")})[0], tensor("float[1] {3}")) == "");
}

/// Each call has new data, and the larger batch moves the arena under the graph of the smaller.
void check_replays(const Subject& subject) {
  const std::string model = model_around("p = MatMul(x, w) y = Softmax(p)",
                                         {{"float[N, 8]"}, {"", random_tensor(DType::float32, {8, 300}, 1)}});
  const Program reference = Runtime(config_for()).load_bytes(model);
  Context context = Runtime(subject.config).load_bytes(model).make_context();
  std::uint64_t seed = 0;
  for (const std::int64_t batch : {2, 2, 2, 200, 200, 200, 2, 2, 2}) {
    const std::vector<Value> inputs{random_tensor(DType::float32, {batch, 8}, ++seed)};
    check_call(context, inputs, run(reference, inputs)[0]);
  }
}

/// One runtime for each device, in turns on one thread.
void check_devices(const Subject& subject, int count) {
  const Drawn drawn = small_network();
  std::vector<Context> contexts;
  contexts.reserve(count);
  for (int device = 0; device < count; ++device) {
    const Runtime runtime(subject.with("device", std::to_string(device)).config);
    contexts.push_back(runtime.load_bytes(drawn.model).make_context());
  }
  for (int turn = 0; turn < 3 * count; ++turn) {
    check_call(contexts[turn % count], drawn.inputs, drawn.expected());
  }
  CHECK_ERROR("the config asks for device", Runtime{subject.with("device", std::to_string(count)).config});
}

/// One runtime serves every device. Weights are arrays like any other, and images stay channels-last between calls.
void check_eager_calls(const Subject& subject, int count) {
  const Drawn drawn = draw("c = Conv(x, w)\n t = Tanh(c)\n y = MatMul(t, v)", {{2, 4, 6, 5}, {8, 4, 3, 3}, {3, 7}});
  const Runtime runtime(subject.config);
  const auto device = [&](int number) { return Device(runtime, subject.name + ":" + std::to_string(number % count)); };
  for (int number = 0; number < count; ++number) {
    const Array image = call("Conv", {Array(drawn.inputs[0], device(number)), Array(drawn.inputs[1], device(number))});
    const Array moved = call("Tanh", {image}).to(device(number + 1));
    const Array result = call("MatMul", {moved, Array(drawn.inputs[2], device(number + 1))});
    CHECK(difference(result.read(), drawn.expected()) == "");
  }
  const Array table(tensor("float[2] {1, 2}"), device(0));
  // A fault marks all that the device wrote since the last wait.
  table.wait();
  CHECK_ERROR("index 2 is out of range", call("Gather", {table, Array(tensor("int64[1] {2}"), device(0))}).read());
  CHECK(difference(call("Neg", {table}).read(), tensor("float[2] {-1, -2}")) == "");
}

void check_precision(const Subject& subject) {
  const Drawn drawn = draw("y = Conv(x, w)", {{1, 64, 16, 16}, {64, 64, 1, 1}}, DType::float32, 1);
  CHECK(difference(drawn.run_on(subject.config)[0], drawn.expected()) == "");
  const Value rough = drawn.run_on(subject.with("precision", "tf32").config)[0];
  CHECK(difference(rough, drawn.expected(), Tolerance{0.02, 0.02}) == "");
}

void check_device(const Subject& subject, int device_count) {
  SUBCASE("copies that go round the pinned memory") { check_long_copies(subject); }
  SUBCASE("running out of memory fails one call") { check_shortage(subject); }
  SUBCASE("graphs follow their data and their buffers") { check_replays(subject); }
  SUBCASE("several devices") { check_devices(subject, device_count); }
  SUBCASE("eager calls") { check_eager_calls(subject, device_count); }
  SUBCASE("float32 is exact unless the precision says otherwise") { check_precision(subject); }
}

TEST_CASE("in simulation, the device works") { check_device(simulated(), 2); }

TEST_CASE("on a GPU, the device works" * doctest::skip()) { check_device(gpu(), gpu_count()); }

TEST_CASE("a steady call waits once, and is one graph unless graphs are off") {
  const Drawn drawn = small_network();
  for (const bool graphs : {true, false}) {
    const Runtime runtime(simulated().with("graphs", graphs ? "true" : "false").config);
    Context context = runtime.load_bytes(drawn.model).make_context();
    check_call(context, drawn.inputs, drawn.expected());
    check_call(context, drawn.inputs, drawn.expected());
    const simulation::Counts before = counts();
    check_call(context, drawn.inputs, drawn.expected());
    CHECK(counts().waits - before.waits == 1);
    CHECK(counts().captures == before.captures);
    CHECK(counts().replays - before.replays == (graphs ? 1 : 0));
    CHECK(counts().launches - before.launches == (graphs ? 0 : 5));
  }
}

TEST_CASE("a graph is broken around a kernel that cannot be captured") {
  Config config = simulated().config;
  config.plugins = {"bcq", simulated().bcq_kernels};
  const std::string model = model_around(
      R"(a = Softmax(s) b = Softmax(a) g = example.bcq.BCQGather<hidden_size = 9>(b, binary, i, clusters)
         c = Softmax(g) y = Softmax(c))",
      {{"float[2]"}, {"", tensor("int32[2, 1] {77, 300}")}, {"int64[1]"}, {"", tensor("int32[1, 2] {1, 2}")}});
  const std::vector<Value> inputs{tensor("float[2] {1, 2}"), tensor("int64[1] {1}")};
  Context context = Runtime(config).load_bytes(model).make_context();
  config.backends = {"reference"};
  const Value expected = run(Runtime(config).load_bytes(model), inputs)[0];
  check_call(context, inputs, expected);
  const simulation::Counts before = counts();
  check_call(context, inputs, expected);
  CHECK(counts().replays - before.replays == 2);
  CHECK(counts().launches - before.launches == 1);
}

TEST_CASE("an algorithm is looked for once for each size") {
  const Runtime runtime(simulated().with("search", "true").config);
  const auto heuristics_for = [&](const Drawn& drawn) {
    const std::int64_t before = counts().convolution_heuristics;
    Context context = runtime.load_bytes(drawn.model).make_context();
    check_call(context, drawn.inputs, drawn.expected());
    return counts().convolution_heuristics - before;
  };
  CHECK(heuristics_for(small_network(1)) == 1);
  CHECK(heuristics_for(small_network(2)) == 1);
  CHECK(heuristics_for(small_network(1)) == 0);
}

TEST_CASE("once a wait has returned, even with a failure, the target of a download is left alone") {
  simulation::Counts& machine = counts();
  const Runtime runtime(simulated().config);
  const Backend& backend = RuntimeAccess::platform(runtime).plugins.backends().front();
  const std::shared_ptr<Storage> memory = Storage::on_device(backend, sizeof(int), nullptr);
  for (bool* trouble : {&machine.refuses_entry, &machine.fails_waits}) {
    Stream stream(backend);
    int source = 7;
    int target = 0;
    stream.copy({.data = &source}, {.buffer = memory->buffer}, sizeof source);
    stream.copy({.buffer = memory->buffer}, {.data = &target}, sizeof target);
    *trouble = true;
    const bool has_failed = error_of([&] { stream.wait(); }) != no_error;
    *trouble = false;
    CHECK(has_failed == (trouble == &machine.fails_waits));
    CHECK(std::exchange(target, -1) == (has_failed ? 0 : source));
    stream.wait();
    CHECK(target == -1);
  }
}

TEST_CASE("a runtime gives back all of the device's memory") {
  const std::int64_t before = counts().bytes;
  small_network().run_on(simulated().config);
  CHECK(counts().bytes == before);
}

}  // namespace
}  // namespace tenon::testing
