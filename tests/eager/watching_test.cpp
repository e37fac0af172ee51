// Monitors, profiles, scopes and cancellation, for eager calls and Programs alike.
#include <algorithm>

#include "core/execute/handles.hpp"
#include "tests/eager/probes.hpp"

namespace tenon::testing {
namespace {

const char* const two_nodes = "g (float[n] x) => (float[] y) { [first] a = Relu(x) [second] y = Neg(a) }";
const char* const endless = R"(g (float[1] x, int64 trips) => (float[] y) <bool go = {1}> {
  y = Loop(trips, go, x) <body = step (int64 i, bool more, float[] v) => (bool again, float[] next) {
    again = Identity(more) next = Identity(v)
  }>
})";

/// Each event as a line with the first element of each operand, such as "net: first Relu@foo -1 > 0".
std::vector<std::string> events_of(const std::function<void()>& work) {
  std::vector<std::string> lines;
  std::optional<Monitor> monitor(std::in_place, [&](const NodeEvent& event) {
    std::string line =
        event.scope + ":" + (event.nodes.empty() ? "" : " " + event.nodes[0]) + " " + event.op + "@" + event.backend;
    for (const std::vector<Value>* side : {&event.inputs, &event.outputs}) {
      for (const Value& operand : *side) {
        line += " " + (operand.is_tensor() && operand.tensor().dtype() == DType::float32
                           ? std::to_string(static_cast<int>(operand.tensor().values<float>()[0]))
                           : (operand.is_nothing() ? "-" : "*"));
      }
      line += side == &event.inputs ? " >" : "";
    }
    lines.push_back(line);
  });
  work();
  monitor.reset();
  return lines;
}

using Lines = std::vector<std::string>;

TEST_CASE("a monitor sees the operands of each call, in every mode") {
  for (const bool is_synchronous : {false, true}) {
    Config config = probed_config();
    config.synchronous = is_synchronous;
    const Lab lab(config);
    for (const Device& device : {lab.host, lab.foo}) {
      const std::string backend = device == lab.host ? "reference" : "foo";
      const Array x(tensor("float[1] {3}"), device);
      CHECK(events_of([&] {
              const Scope outer("net");
              x += x;
              const Scope inner("head");
              const Bulk bulk;
              call("Clip", {reshape(x, {1, 1}), Array(), scalar_like(x, 4)});
            }) == Lines{"net: Add@" + backend + " 3 3 > 6", "net/head: Reshape@core 6 * > 6",
                        "net/head: Clip@" + backend + " 6 - 4 > 4"});
      CHECK(events_of([&] {
              const Deferred deferred;
              relu(x).wait();
            }) == Lines{": Relu@" + backend + " 6 > 6"});
    }
  }
}

TEST_CASE("a monitor sees each node of a Program, however it is run") {
  const Lab lab;
  const Program program = lab.runtime.load_bytes(model_bytes(two_nodes));
  const Lines expected{": first Relu@foo 2 > 2", ": second Neg@reference 2 > -2"};
  CHECK(events_of([&] { run(program, {tensor("float[1] {2}")}); }) == expected);
  CHECK(events_of([&] { call(program, {lab.array("float[1] {2}")}); }) == expected);
  CHECK(events_of([&] { call(program, {lab.array("float[1] {2}").to(lab.foo)}); }) == expected);
  const Program looping =
      lab.runtime.load_bytes(model_bytes(R"(g (float[1] x) => (float[] y) <int64 trips = {2}, bool go = {1}> {
    [loop] y = Loop(trips, go, x) <body = step (int64 i, bool more, float[] v) => (bool more, float[] next) {
      [inner] next = Neg(v)
    }>
  })"));
  CHECK(events_of([&] { run(looping, {tensor("float[1] {2}")}); }) ==
        Lines{": inner Neg@reference 2 > -2", ": inner Neg@reference -2 > 2", ": loop Loop@core * * 2 > 2"});
}

TEST_CASE("a monitor covers its own thread, and its faults fail the call") {
  const Lab lab;
  const Array x = lab.array("float[1] {1}");
  CHECK(events_of([&] { std::thread([&] { relu(x).wait(); }).join(); }).empty());
  {
    const Monitor monitor([](const NodeEvent& /*event*/) { throw std::runtime_error("a NaN, say"); });
    CHECK_ERROR("a NaN, say", relu(x).wait());
  }
  const Monitor monitor([&](const NodeEvent& /*event*/) { x.wait(); });
  CHECK_ERROR("cannot wait for an array", relu(x).wait());
}

TEST_CASE("a profile gives time and memory to nodes and to scopes") {
  const Lab lab;
  const Program program = lab.runtime.load_bytes(model_bytes(two_nodes));
  const Array x = lab.array("float[4] {1}");
  const Profile profile;
  {
    const Scope outer("net");
    call("Twice", {call("Twice", {x})});
    const Scope inner("head");
    call(program, {x.to(lab.foo)});
  }
  const auto entry = [](const std::vector<ProfileEntry>& entries, const std::string& scope, const std::string& op) {
    const auto found =
        std::ranges::find_if(entries, [&](const auto& each) { return each.scope == scope && each.op == op; });
    REQUIRE(found != entries.end());
    return *found;
  };
  const std::vector<ProfileEntry> nodes = profile.by_node();
  const std::vector<ProfileEntry> scopes = profile.by_scope();
  CHECK(std::ranges::is_sorted(nodes, std::greater(), &ProfileEntry::seconds));
  CHECK(entry(nodes, "net", "Twice").runs == 2);
  CHECK(entry(nodes, "net", "Twice").bytes == 2 * (16 + 16));
  CHECK(entry(nodes, "net/head", "Neg").node == "second");
  CHECK(entry(nodes, "net/head", "Neg").seconds > 0);
  CHECK(entry(scopes, "net", "").bytes == entry(scopes, "net/head", "").bytes + 64);
  CHECK(entry(scopes, "net", "").seconds > entry(scopes, "net/head", "").seconds);
}

TEST_CASE("an endless loop can be cancelled, given a time limit or asked, and its Context stays usable") {
  const Lab lab;
  const Program program = lab.runtime.load_bytes(model_bytes(endless));
  Context context = program.make_context();
  const Values forever{{"x", tensor("float[1] {1}")}, {"trips", tensor("int64 {4000000000000000000}")}};
  {
    const Cancellation limit(std::chrono::milliseconds(20));
    CHECK_ERROR("stopped at its time limit", context.run(forever));
    CHECK(limit.is_cancelled());
  }
  {
    const Cancellation cancellation;
    const std::jthread other([&] { cancellation.cancel(); });
    CHECK_ERROR("cancelled", program.run(forever));
  }
  Array queued;
  {
    int questions = 0;
    const Cancellation asked([&] { return ++questions == 2; });
    queued = call(program, {Array(forever.at("x"), lab.host), Array(forever.at("trips"), lab.host)})[0];
    CHECK_ERROR("cancelled", queued.wait());
  }
  CHECK_ERROR("cancelled", queued.wait());
  CHECK(difference(context.run({{"x", tensor("float[1] {1}")}, {"trips", tensor("int64 {3}")}}).at("y"),
                   tensor("float[1] {1}")) == "");
}

TEST_CASE("a cancelled wait leaves earlier work to finish") {
  const Lab lab;
  const Array held = call("Later", {lab.large(1)});
  {
    const Cancellation limit(std::chrono::milliseconds(1));
    CHECK_ERROR("time limit", held.wait());
    CHECK_ERROR("time limit", wait_for_all(lab.runtime));
  }
  probes().gate.open();
  CHECK(first_of(held) == 1);
}

TEST_CASE("a Program's memory counts against the limit, and can be trimmed while it stays loaded") {
  Config config = config_for();
  config.limits.memory_bytes = 1 << 20;
  const Runtime runtime(config);
  const MemoryBudget& budget = RuntimeAccess::platform(runtime).budget;
  const Program program = runtime.load_bytes(model_bytes(two_nodes));
  Context context = program.make_context();
  const Values inputs{{"x", Tensor(DType::float32, {1000})}};
  CHECK_ERROR("limits.memory_bytes", context.run({{"x", Tensor(DType::float32, {1 << 20})}}));
  context.run(inputs);
  program.run(inputs);
  CHECK(budget.held() >= 16'000);
  trim_memory(context);
  trim_memory(program);
  CHECK(budget.held() == 0);
  CHECK(context.run(inputs).at("y").tensor().count() == 1000);
}

}  // namespace
}  // namespace tenon::testing
