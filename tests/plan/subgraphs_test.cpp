// Plans and profiles of models with control flow, and the passes inside it.
#include "core/execute/handles.hpp"
#include "core/report/timeline.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

const char* const nested_flow = R"(g (bool c, int64 n, float[2] x) => (y) {
  chosen = If(c) <
    then_branch = t () => (looped) {
      looped = Loop(n, , x) <body = b (i, go, v) => (go, w) { w = Sin(v) }>
    },
    else_branch = e () => (negated) { negated = Neg(x) }>
  y = Abs(chosen)
})";

std::vector<Value> nested_feed(bool condition) {
  return {tensor(condition ? "bool {1}" : "bool {0}"), tensor("int64 {150}"), tensor("float[2] {1}")};
}

/// Each step as OP@PARENT.SUBGRAPH, in brackets if it is not reached.
std::string outline_of(const PlanReport& plan) {
  std::string text;
  for (const StepReport& step : plan.steps) {
    const std::string place = step.parent ? fmt::format("@{}.{}", *step.parent, step.subgraph) : "";
    text += step.is_reached ? fmt::format("{}{} ", step.op, place) : fmt::format("[{}{}] ", step.op, place);
  }
  return text;
}

TEST_CASE("a plan lists the steps of each subgraph once, after their parent") {
  const Program program = load(nested_flow);
  CHECK(outline_of(describe_plan(program, nested_feed(true))) ==
        "If Loop@0.then_branch Sin@1.body [Neg@0.else_branch] Abs ");
  CHECK(outline_of(describe_plan(program, nested_feed(false))) ==
        "If [Loop@0.then_branch] [Sin@1.body] Neg@0.else_branch Abs ");
}

TEST_CASE("a profile gives the time of control flow to the steps inside it") {
  const Timeline timeline(load(nested_flow), {nested_feed(true)}, 2);
  std::map<std::string, double> times;
  for (const Json& row : timeline.operators()) {
    CHECK(row["steps"] == 1);
    times[row["op"]] = row["ms"];
  }
  CHECK(times.size() == 4);
  CHECK(times.at("If") + times.at("Loop") == 0);
  CHECK(times.at("Sin") > 0);
  CHECK(timeline.tables().find("Sin x150") != std::string::npos);

  std::map<std::string, int> events;
  const Json trace = timeline.trace();
  for (const Json& event : trace["traceEvents"]) {
    ++events[event["cat"]];
  }
  CHECK(events == std::map<std::string, int>{{"call", 2}, {"control", 4}, {"reference", 2 * (100 + 1)}});
}

TEST_CASE("both branches of an If fold and fuse, and share the weights that they derive alike") {
  const Program program = load(R"(g (bool c, float[1, 64] x) => (y) <int64[2] size = {64, 64}> {
    w = ConstantOfShape<value = float[1] {1}>(size)
    y = If(c) <
      then_branch = t () => (a) { u = Trilu(w) p = MatMul(x, u) a = Relu(p) },
      else_branch = e () => (b) { v = Trilu(w) q = MatMul(x, v) b = Tanh(q) }>
  })",
                               config_for({"cpu-onednn", "reference"}));
  const std::vector<Value> feed{tensor("bool {1}"), tensor("float[1, 64] {1}")};
  CHECK(outline_of(describe_plan(program, feed)) == "If MatMul+Relu@0.then_branch [MatMul+Tanh@0.else_branch] ");

  std::vector<ConstantPtr> weights;
  const std::shared_ptr<const Compiled> compiled = RuntimeAccess::model(program)->compiled({});
  for (const auto& branch : compiled->main->segments().front().subgraphs) {
    for (const GraphValue& value : branch->graph().values) {
      if (value.name == "u" || value.name == "v") {
        weights.push_back(value.type.constant);
      }
    }
  }
  REQUIRE(weights.size() == 2);
  CHECK(weights[0] != nullptr);
  CHECK(weights[0] == weights[1]);
}

}  // namespace
}  // namespace tenon::testing
