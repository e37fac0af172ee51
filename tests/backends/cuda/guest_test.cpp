// The backend shares a process, and its GPUs, with other libraries.
#include <thread>

#include "tenon/eager.hpp"
#include "tests/backends/cuda/drawing.hpp"
#include "tests/backends/cuda/simulated_app.hpp"

namespace tenon::testing {
namespace {

/// With libraries, fusions, own kernels and a change of layout.
Drawn every_kind_of_step() {
  return draw("c = Conv(x, w)\n t = Tanh(c)\n m = MatMul(t, v)\n y = Softmax(m)", {{2, 4, 6, 5}, {8, 4, 3, 3}, {3, 7}});
}

/// Starts, loads, runs, records, replays, calls eagerly and ends, and calls `after` after each.
void live_through(const Subject& subject, const std::function<void(const char*)>& after) {
  const Drawn drawn = every_kind_of_step();
  std::optional<Runtime> runtime(subject.config);
  after("start");
  std::optional<Context> context = runtime->load_bytes(drawn.model).make_context();
  after("load");
  for (int turn = 0; turn < 3; ++turn) {
    std::vector<Value> outputs(1);
    context->run(drawn.inputs, outputs);
    CHECK(difference(outputs[0], drawn.expected(), Tolerance{1e-4, 1e-4}) == "");
    after("run");
  }
  context.reset();
  after("end of a Context");
  {
    const Device device(*runtime, subject.name);
    call("Conv", {Array(drawn.inputs[0], device), Array(drawn.inputs[1], device)}).read();
    after("eager call");
  }
  trim_memory(*runtime);
  after("trim");
  runtime.reset();
  after("end");
}

void check_current_device(const Subject& subject, decltype(&cudaGetDevice) get, decltype(&cudaSetDevice) set) {
  for (const int callers : {0, 1}) {
    std::thread([&] {
      // A thread that has never chosen is on the first.
      CHECK((callers == 0 || set(callers) == cudaSuccess));
      live_through(subject.with("device", std::to_string(1 - callers)), [&](std::string_view stage) {
        int current = -1;
        CHECK_MESSAGE((get(&current) == cudaSuccess && current == callers), stage);
      });
    }).join();
  }
}

TEST_CASE("the caller keeps its current device, on a device with memory pools and on one without") {
  check_current_device(simulated(), simulated_app().get_device, simulated_app().set_device);
}

TEST_CASE("on a GPU, the caller keeps its current device" * doctest::skip()) {
  if (const Subject subject = gpu(); gpu_count() > 1) {
    check_current_device(subject, cudaGetDevice, cudaSetDevice);
  }
}

TEST_CASE("another library's capture in global mode is left alone") {
  simulated_app().counts().is_another_capturing = true;
  const std::string fault = error_of([] { live_through(simulated(), [](const char* /*stage*/) {}); });
  simulated_app().counts().is_another_capturing = false;
  CHECK(fault == no_error);
}

TEST_CASE("steps whose capture fails run one by one, with one warning") {
  simulation::Counts& machine = simulated_app().counts();
  const Drawn drawn = every_kind_of_step();
  for (bool* trouble : {&machine.spoils_captures, &machine.fails_captures}) {
    Config config = simulated().config;
    config.log_level = LogLevel::warning;
    std::vector<std::string> warnings;
    config.log_callback = [&](LogLevel /*level*/, std::string_view text) { warnings.emplace_back(text); };
    Context context = Runtime(config).load_bytes(drawn.model).make_context();
    const simulation::Counts before = machine;
    *trouble = true;
    for (int turn = 0; turn < 4; ++turn) {
      std::vector<Value> outputs(1);
      CHECK(error_of([&] { context.run(drawn.inputs, outputs); }) == no_error);
      CHECK(difference(outputs[0], drawn.expected(), Tolerance{1e-4, 1e-4}) == "");
    }
    *trouble = false;
    CHECK(machine.captures - before.captures == 1);
    CHECK(machine.replays == before.replays);
    REQUIRE(warnings.size() == 1);
    CHECK(warnings[0].starts_with("some steps cannot be recorded"));
  }
}

}  // namespace
}  // namespace tenon::testing
