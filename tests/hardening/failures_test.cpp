// Each allocation and each call into a plugin fails in turn. Nothing may leak, and the next try must work.
#include "tests/hardening/failures.hpp"

#include <functional>
#include <new>

#include "tests/support/build_tree.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

/// It has a constant to fold, a fusion, a private layout, a size that depends on data, and a subgraph.
const char* const model = R"(g (float[n, 1, 1, 2] x) => (float[] y, int64[] places)
    <float[1, 1, 1, 1] root = {4}, bool yes = {1}, int64 turns = {2}> {
  weight = Sqrt(root)
  scaled = Conv(x, weight)
  positive = Relu(scaled)
  places = NonZero(positive)
  y = Loop(turns, yes, positive) <body = body (int64 turn, bool go, float[] sum) => (bool go, float[] next) {
    next = Add(sum, positive)
  }>
})";

/// The same size comes three times, by when a device captures and replays.
struct Calls {
  std::vector<Values> inputs{3, {{"x", tensor("float[1, 1, 1, 2] {1, -1}")}}};
  std::vector<Tensor> expected{3, tensor("float[1, 1, 1, 2] {6, 0}")};
  std::vector<Values> outputs{4};

  Calls() {
    inputs.push_back({{"x", tensor("float[2, 1, 1, 2] {-1, 2, 3, -4}")}});
    expected.push_back(tensor("float[2, 1, 1, 2] {0, 12, 18, 0}"));
  }

  void make(Context& context) {
    for (std::size_t call = 0; call < inputs.size(); ++call) {
      outputs[call] = context.run(inputs[call]);
    }
  }

  /// Of the calls that ended, since it was last asked.
  std::string differences() {
    std::string found;
    for (std::size_t call = 0; call < inputs.size(); ++call) {
      const Values made = std::exchange(outputs[call], {});
      found += made.empty() ? "" : difference(made.at("y"), expected[call]);
    }
    return found;
  }

  void check(Context& context) {
    CHECK(differences() == "");
    make(context);
    CHECK(differences() == "");
  }

  void check(const Program& program) {
    Context context = program.make_context();
    check(context);
  }
};

struct Sweep {
  Countdown& countdown;
  /// What the error of a failure that does not last must say.
  const char* words;
  bool is_lasting = false;
  /// 1 takes every chance.
  std::int64_t stride = 1;

  /// Runs `action` under each failure, between `before` and `after`, until one run meets none.
  void over(const std::function<void()>& before, const std::function<void()>& action,
            const std::function<void()>& after) const {
    for (std::int64_t spared = 0;; spared += stride) {
      INFO("failure ", spared, std::string(is_lasting ? " and all after it" : ""));
      before();
      countdown.start(spared, is_lasting);
      std::exception_ptr fault;
      try {
        action();
      } catch (...) {
        fault = std::current_exception();
      }
      const bool has_failed = countdown.stop();
      if (fault) {
        check_fault(fault);
      }
      after();
      if (!has_failed) {
        CHECK(!fault);
        CHECK(spared > 0);
        return;
      }
    }
  }

  void check_fault(const std::exception_ptr& fault) const {
    try {
      CHECK_ERROR(words, std::rethrow_exception(fault));
    } catch (const std::bad_alloc&) {
      CHECK_MESSAGE(is_lasting, "only a lack of memory for the Error itself excuses another exception");
    }
  }
};

void sweep_start(const Sweep& sweep, const Config& config) {
  Config copy;
  sweep.over([&] { copy = config; }, [&] { Runtime(std::move(copy)); }, [] {});
  Calls().check(load(model, config));
}

void sweep_load(const Sweep& sweep, const Config& config) {
  const Runtime runtime(config);
  const std::string bytes = model_bytes(model);
  Calls calls;
  std::optional<Program> program;
  const auto check_if_loaded = [&] {
    if (program) {
      calls.check(*program);
    }
  };
  sweep.over([&] { program.reset(); }, [&] { program = runtime.load_bytes(bytes); }, check_if_loaded);
}

void sweep_run(const Sweep& sweep, const Config& config) {
  const Runtime runtime(config);
  const std::string bytes = model_bytes(model);
  Calls calls;
  std::optional<Context> context;
  sweep.over([&] { context = runtime.load_bytes(bytes).make_context(); }, [&] { calls.make(*context); },
             [&] { calls.check(*context); });
}

/// Here the Program makes the Context, and keeps it for the next call.
void sweep_program_run(const Sweep& sweep, const Config& config) {
  const Runtime runtime(config);
  const std::string bytes = model_bytes("g (float[n] x) => (y) { y = Relu(x) }");
  const Values inputs{{"x", tensor("float[2] {1, -1}")}};
  std::optional<Program> program;
  sweep.over([&] { program = runtime.load_bytes(bytes); }, [&] { program->run(inputs); },
             [&] { CHECK(difference(program->run(inputs).at("y"), tensor("float[2] {1, 0}")) == ""); });
}

using Stage = void (*)(const Sweep&, const Config&);

void check_stage(Stage stage, const Sweep& sweep, const Config& config) {
  // What lasts as long as the process is made at its first use: a stride past the end only runs the stage.
  stage({sweep.countdown, sweep.words, false, 1'000'000}, config);
  const std::int64_t blocks = live_blocks();
  stage(sweep, config);
  CHECK(live_blocks() == blocks);
  CHECK(live_device_objects() == 0);
}

Config with_failing_foo() {
  static const std::string foo = failing_plugin(build_tree() / "samples/libtenon_foo.so", "foo");
  return config_for({foo, "reference"});
}

TEST_CASE("each allocation of a runtime's start fails in turn") {
  check_stage(sweep_start, {allocations, "out of memory"}, with_failing_foo());
}

TEST_CASE("each allocation of a load fails in turn") {
  check_stage(sweep_load, {allocations, "out of memory"}, with_failing_foo());
}

TEST_CASE("each allocation of a run fails in turn") {
  check_stage(sweep_run, {allocations, "out of memory"}, with_failing_foo());
  check_stage(sweep_program_run, {allocations, "out of memory"}, with_failing_foo());
}

TEST_CASE("memory runs out for good") {
  check_stage(sweep_load, {allocations, "out of memory", true, 3}, with_failing_foo());
  check_stage(sweep_run, {allocations, "out of memory", true, 3}, with_failing_foo());
}

TEST_CASE("each call into a plugin fails in turn") {
  for (const bool is_lasting : {false, true}) {
    for (const Stage stage : {sweep_start, sweep_load, sweep_run}) {
      check_stage(stage, {plugin_calls, "a planted failure", is_lasting}, with_failing_foo());
    }
  }
}

}  // namespace
}  // namespace tenon::testing
