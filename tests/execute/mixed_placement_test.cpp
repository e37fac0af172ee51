// Models that are split between a device and the host. FOO takes arithmetic and Relu, and neither Tanh nor Neg.
#include <fmt/format.h>

#include "core/observe/watch.hpp"
#include "core/report/timeline.hpp"
#include "tests/support/plans.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

Config mixed_config() { return config_for({"foo", "reference"}); }

std::vector<Value> mixed_feed() { return {tensor("float[4] {-1, 0.5, 2, 3}")}; }

void check_like_the_host(const std::string& model, const Config& config) {
  const Tensor expected = run(load(model), mixed_feed()).front().tensor();
  Context context = load(model, config).make_context();
  // The later calls replay what the device recorded.
  for (int call = 0; call < 3; ++call) {
    std::vector<Value> outputs(1);
    context.run(mixed_feed(), outputs);
    for (std::int64_t index = 0; index < expected.count(); ++index) {
      CHECK(static_cast<const float*>(outputs.front().tensor().data())[index] ==
            doctest::Approx(static_cast<const float*>(expected.data())[index]));
    }
  }
}

const char* const host_branch_first = R"(g (float[4] x) => (float[] y) {
  a = Tanh(x)
  b = Neg(a)
  c = Relu(x)
  d = Mul(c, c)
  y = Max(b, d)
})";

/// The host needs the short branch, and the device can go on with the long one meanwhile.
const char* const long_branch_first = R"(g (float[4] x) => (float[] y) {
  a = Mul(x, x)
  b = Sub(a, x)
  c = Relu(x)
  d = Tanh(c)
  y = Add(b, d)
})";

TEST_CASE("a device is given its work before the host does its own") {
  CHECK(steps_of(load(host_branch_first, mixed_config()), mixed_feed()) == "Copy Relu Mul Copy Tanh Neg Max");
  CHECK(steps_of(load(long_branch_first, mixed_config()), mixed_feed()) == "Copy Relu Copy Mul Sub Tanh Copy Add Copy");
  Config in_order = mixed_config();
  in_order.disabled_passes = {"overlap"};
  CHECK(steps_of(load(host_branch_first, in_order), mixed_feed()) == "Copy Tanh Neg Relu Mul Copy Max");

  Config slow = mixed_config();
  slow.backend_settings["foo"]["latency_us"] = "500";
  check_like_the_host(host_branch_first, slow);
  check_like_the_host(long_branch_first, slow);
}

TEST_CASE("the host waits for its operand alone, and not for the device's later work") {
  std::vector<bool> ends_at_event;
  const auto note_waits = [&](const Schedule& /*schedule*/, std::size_t /*segment*/, const Plan& plan) {
    for (const Step& step : plan.steps) {
      if (step.kind == Step::Kind::wait) {
        ends_at_event.push_back(step.event != no_index);
      }
    }
    return true;
  };
  const Program program = load(long_branch_first, mixed_config());
  const auto observer = observe({.on_step = [](const StepEvent& /*event*/) {}, .on_plan = note_waits});
  run(program, mixed_feed());
  CHECK(ends_at_event == std::vector{true, false});
}

TEST_CASE("work on constants stays beside its reader") {
  Config config = mixed_config();
  config.disabled_passes = {"fold-constants"};
  const char* const model = R"(g (float[4] x) => (float[] y) <float[4] w = {1, -2, 3, -4}> {
    a = Tanh(x)
    v = Relu(w)
    y = Mul(a, v)
  })";
  CHECK(steps_of(load(model, config), mixed_feed()) == "Tanh Relu Copy Mul Copy");
}

TEST_CASE("the trace has a track for the device, whose thread the host does not wait for") {
  const Json trace = Timeline(load(long_branch_first, mixed_config()), {mixed_feed()}, 1).trace();
  std::map<int, std::string> tracks;
  std::map<int, std::string> names;
  for (const Json& event : trace["traceEvents"]) {
    if (event["ph"] == "M") {
      names[event["tid"]] = event["args"]["name"];
    } else if (event["cat"] != "queue") {
      tracks[event["tid"]] += event["name"].get<std::string>() + " ";
    }
  }
  CHECK(names == std::map<int, std::string>{{1, "host"}, {2, "foo"}});
  CHECK(tracks[1] == "call Wait Tanh Wait ");
  CHECK(tracks[2] == "Copy Relu Copy Mul Sub Copy Add Copy ");
}

std::vector<std::string> warnings_of(const std::string& model, const std::map<std::string, std::string>& ops = {}) {
  std::vector<std::string> warnings;
  Config config = mixed_config();
  config.op_placement = ops;
  config.log_level = LogLevel::warning;
  config.log_callback = [&](LogLevel /*level*/, std::string_view message) { warnings.emplace_back(message); };
  load(model, config);
  return warnings;
}

std::string alternating_layers(int count) {
  std::string text = "g (float[4] x0) => (float[] y) {\n";
  for (int layer = 0; layer < count; ++layer) {
    text += fmt::format("r{0} = Relu(x{0})\nx{1} = Tanh(r{0})\n", layer, layer + 1);
  }
  return text + fmt::format("y = Neg(x{})\n}}", count);
}

TEST_CASE("crossing to a device and back again and again gets one warning") {
  const std::vector<std::string> warnings = warnings_of(alternating_layers(6));
  REQUIRE(warnings.size() == 1);
  CHECK(warnings.front().starts_with("a call crosses from foo to the host and back 5 times, for Tanh (5 steps)."));
  CHECK(warnings.front().find("`tenon tune`") != std::string::npos);

  CHECK(warnings_of(alternating_layers(2)).empty());
  CHECK(warnings_of(alternating_layers(6), {{"Tanh", "reference"}}).empty());
  CHECK(warnings_of(R"(g (float[4] x, int64 n) => (float[] y) {
    y = Loop(n, , x) <body = b (int64 i, bool c, float[4] v) => (bool d, float[4] w) {
      d = Identity(c)
      r = Relu(v)
      t = Tanh(r)
      w = Add(t, v)
    }>
  })")
            .size() == 1);
}

TEST_CASE("the plan names the part that kept a composite from a backend") {
  const Program program =
      load("g (float[4] x) => (float[] y) { y = Mish(x) }", config_for({"foo", "cpu-onednn", "reference"}));
  const std::string reason = describe_plan(program, mixed_feed()).steps.front().reason;
  CHECK_MESSAGE(reason.starts_with("foo: it has no kernel for Mish, and lacks its part "), reason);
}

}  // namespace
}  // namespace tenon::testing
