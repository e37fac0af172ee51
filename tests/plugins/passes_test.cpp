// The kit's tools for passes: matching a chain, finding its boundary, and fusing or rewriting it.
#include <algorithm>

#include "core/report/plan_report.hpp"
#include "tenon/kit/definition.hpp"
#include "tenon/kit/pattern.hpp"
#include "tests/loader/relay.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

kit::Refusal last_refusal;

/// -(2 * x) becomes the private Times<factor = -2>.
void rewrite_negated_double(const kit::Graph& graph, kit::Node first) {
  const auto doubles = [](kit::Node node) { return kit::is_scalar(node, node.input(1), 2.0F); };
  const std::vector<kit::Node> chain = kit::match_chain(graph, first, {{"Mul", doubles}, "Neg"});
  if (!chain.empty()) {
    last_refusal = graph.rewrite(chain, [&](const kit::Builder& builder) {
      const kit::Tensor x = kit::other_input(first, first.input(1));
      builder.replace(chain[1].output(), builder.node("test", "Times", {x}, {{"factor", -2.0F}})[0]);
    });
  }
}

/// Changes the rank, which the host must refuse.
void rewrite_wrongly(const kit::Graph& graph, kit::Node node) {
  if (node.is("Abs")) {
    last_refusal = graph.rewrite({node}, [&](const kit::Builder& builder) {
      builder.replace(node.output(), builder.op("Unsqueeze", {node.input(0), builder.integers({0})}));
    });
  }
}

/// Claims a Sign and its first reader, if that is a Sign too. Each output is then the sign of the one input.
void fuse_signs(const kit::Graph& graph, kit::Node node) {
  if (!node.is("Sign") || graph.consumer_count(node.output()) == 0 || !graph.consumer(node.output(), 0).is("Sign")) {
    return;
  }
  const std::vector<kit::Node> members{node, graph.consumer(node.output(), 0)};
  const kit::Boundary boundary = kit::boundary_of(graph, members);
  const auto run = [](const kit::Call& call) {
    for (std::size_t output = 0; output < call.output_count(); ++output) {
      std::ranges::transform(call.input(0).elements<float>(), call.output(output).data<float>(),
                             [](float x) { return x < 0 ? -1.0F : 1.0F; });
    }
  };
  last_refusal = graph.fuse({"Signs", members, boundary.inputs, boundary.outputs, {.run = run}});
}

struct Vendor : kit::Backend {
  Vendor(kit::Host /*host*/, kit::Settings /*settings*/) {
    for (const auto& [name, visit] : {std::pair{"double", &rewrite_negated_double},
                                      std::pair{"wrong", &rewrite_wrongly}, std::pair{"signs", &fuse_signs}}) {
      add_pass(name,
               [visit](const kit::Graph& graph) { graph.for_each_node([&](kit::Node node) { visit(graph, node); }); });
    }
  }
};

void fill(kit::Registry& registry) {
  registry.backend<Vendor>();
  registry.add(kit::Definition("test", "Times", "x: float32 -> y: float32")
                   .required("factor", TENON_ATTRIBUTE_FLOAT)
                   .rule([](const kit::Rule& rule) { rule.set_shape(0, rule.shape(0)); }));
  registry.kernel({"test", "Times"}, [](const kit::Call& call) {
    std::ranges::transform(call.input(0).elements<float>(), call.output().data<float>(),
                           [&](float x) { return x * call.node().real("factor"); });
  });
}

/// The operators of the plan for x = {3, -1}, whose outputs must be as expected.
std::string steps_after_passes(const std::string& outputs, const std::string& nodes,
                               const std::vector<const char*>& expected) {
  static const std::string vendor = relay(kit::plugin<fill>("vendor", nullptr, nullptr));
  last_refusal.clear();
  const Program program =
      load("g (float[N] x) => (" + outputs + ") <float two = {2}, float ten = {10}> {" + nodes + "}",
           config_for({vendor, "reference"}));
  const std::vector<Value> inputs{value("float[2] {3, -1}")};
  const std::vector<Value> results = run(program, inputs);
  for (std::size_t output = 0; output < expected.size(); ++output) {
    CHECK(difference(results.at(output), value(expected[output])) == "");
  }
  std::string steps;
  for (const StepReport& step : describe_plan(program, inputs).steps) {
    steps += (steps.empty() ? "" : " ") + step.op;
  }
  return steps;
}

TEST_CASE("a chain is rewritten only if each link matches and no inner value is read elsewhere") {
  CHECK(steps_after_passes("float[N] y", "h = Mul(x, two) y = Neg(h)", {"float[2] {-6, 2}"}) == "Times");
  CHECK(last_refusal == "");
  CHECK(steps_after_passes("float[N] y", "h = Mul(x, ten) y = Neg(h)", {"float[2] {-30, 10}"}) == "Mul Neg");
  CHECK(steps_after_passes("float[N] y, float[N] h", "h = Mul(x, two) y = Neg(h)",
                           {"float[2] {-6, 2}", "float[2] {6, -2}"}) == "Mul Neg");
}

TEST_CASE("a refused rewrite gives the reason and leaves the graph as it was") {
  CHECK(steps_after_passes("float[N] y", "y = Abs(x)", {"float[2] {3, 1}"}) == "Abs");
  CHECK(last_refusal != "");
}

TEST_CASE("a region's boundary holds the inner values that are read outside it") {
  CHECK(steps_after_passes("float[N] y", "h = Sign(x) y = Sign(h)", {"float[2] {1, -1}"}) == "Signs");
  CHECK(steps_after_passes("float[N] y", "h = Sign(x) s = Sign(h) y = Add(h, s)", {"float[2] {2, -2}"}) == "Signs Add");
  CHECK(steps_after_passes("float[N] y, float[N] h", "h = Sign(x) y = Sign(h)",
                           {"float[2] {1, -1}", "float[2] {1, -1}"}) == "Signs");
}

}  // namespace
}  // namespace tenon::testing
