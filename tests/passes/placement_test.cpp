// Placement by the config, and the regions that a pass may claim.
#include "core/passes/region_editor.hpp"
#include "tests/support/plans.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

const char* const placed_model = R"(g (float[2, 4] x) => (float[] y) {
  [body_soft] a = Softmax(x)
  [head_soft] b = Softmax(a)
  [head_neg] y = Neg(b)
})";

std::string placed(const std::map<std::string, std::string>& ops, const std::map<std::string, std::string>& nodes) {
  Config config = config_for({"cpu-onednn", "reference"});
  config.op_placement = ops;
  config.node_placement = nodes;
  const std::vector<Value> inputs{tensor("float[2, 4] {1}")};
  std::string backends;
  for (const StepReport& step : describe_plan(load(placed_model, config), inputs).steps) {
    backends += step.backend.front();
  }
  return backends;
}

TEST_CASE("a node pattern wins over an operator, and a longer pattern over a shorter one") {
  CHECK(placed({}, {}) == "ccc");
  CHECK(placed({{"Softmax", "reference"}}, {}) == "rrc");
  CHECK(placed({{"softmax", "Reference"}}, {{"head*", "cpu-onednn"}}) == "rcc");
  CHECK(placed({}, {{"*", "reference"}, {"*_soft", "cpu-onednn"}}) == "ccr");
}

TEST_CASE("a rule can exclude a backend") {
  CHECK(placed({{"Softmax", "!cpu-onednn"}}, {}) == "rrc");
  CHECK(placed({{"Softmax", "!reference"}}, {{"head_neg", "!CPU-onednn"}}) == "ccr");
  CHECK_ERROR("no backend supports this Neg (cpu-onednn: the config excludes it; reference: the config excludes it)",
              placed({{"Neg", "!cpu-onednn, !reference"}}, {}));
  CHECK_ERROR("name one backend, or those to avoid", placed({{"Neg", "cpu-onednn, reference"}}, {}));
  CHECK_ERROR(R"(did you mean "reference"?)", placed({{"Neg", "!referense"}}, {}));
}

std::string steps_under(const char* model, const std::map<std::string, std::string>& ops) {
  Config config = config_for({"cpu-onednn", "reference"});
  config.op_placement = ops;
  return steps_of(load(model, config), {tensor("float[2, 4] {1}")}, true);
}

TEST_CASE("a rule holds for an operator that the core raised") {
  const char* const gelu =
      R"(g (float[2, 4] x) => (float[] y) <float root = {1.41421356}, float one = {1}, float half = {0.5}> {
    a = Div(x, root)
    b = Erf(a)
    c = Add(b, one)
    d = Mul(x, c)
    y = Mul(d, half)
  })";
  CHECK(steps_under(gelu, {}) == "Gelu@cpu-onednn");
  for (const auto& rule : {std::pair{"Gelu", "reference"}, {"gelu", "!cpu-onednn"}, {"Erf", "!cpu-onednn"}}) {
    CHECK(steps_under(gelu, {rule}).find("cpu-onednn") == std::string::npos);
  }
}

TEST_CASE("a rule holds for a fusion, under the name that the plan shows") {
  const char* const chain = R"(g (float[2, 4] x) => (float[] y) {
    a = Neg(x)
    b = Exp(a)
    y = Softmax(b)
  })";
  CHECK(steps_under(chain, {}) == "Neg+Exp@cpu-onednn Softmax@cpu-onednn");
  CHECK(steps_under(chain, {{"Neg+Exp", "cpu-onednn"}}) == "Neg+Exp@cpu-onednn Softmax@cpu-onednn");
  CHECK(steps_under(chain, {{"Neg+Exp", "reference"}}) == "Neg@reference Exp@reference Softmax@cpu-onednn");
  CHECK(steps_under(chain, {{"neg+exp", "!cpu-onednn"}}) == "Neg@reference Exp@reference Softmax@cpu-onednn");
  CHECK_ERROR(R"(neither an operator nor a fusion in this model; did you mean "Neg+Exp"?)",
              steps_under(chain, {{"Neg+Ex", "reference"}}));
}

TEST_CASE("placement that cannot be followed is an error") {
  CHECK_ERROR(R"(did you mean "Softmax"?)", placed({{"Sofmax", "reference"}}, {}));
  CHECK_ERROR(R"(did you mean "reference"?)", placed({{"Softmax", "referense"}}, {}));
  Config config = config_for({"cpu-onednn", "reference"});
  config.op_placement = {{"Det", "cpu-onednn"}};
  CHECK_ERROR("the backend that the config names does not support this Det (cpu-onednn: it has no kernel for Det)",
              load("g (float[2, 2] x) => (float[] y) { y = Det(x) }", config));
}

/// Node k makes value k + 1 from the listed values, and value 0 is the graph's input.
struct Diagram {
  explicit Diagram(const std::vector<std::vector<ValueId>>& inputs)
      : nodes(inputs.size()), is_result(inputs.size() + 1) {
    std::vector<const Node*> list;
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      nodes[index].inputs = inputs[index];
      nodes[index].outputs = {index + 1};
      list.push_back(&nodes[index]);
    }
    is_result.back() = true;
    editor = std::make_unique<RegionEditor>(list, is_result.size(), is_result);
  }

  std::vector<Node> nodes;
  std::vector<bool> is_result;
  std::unique_ptr<RegionEditor> editor;
};

TEST_CASE("a region that a path leaves and enters again is refused") {
  const Diagram diamond({{0}, {1}, {1, 2}});
  CHECK_ERROR("not convex", diamond.editor->examine({0, 2}));
  CHECK(diamond.editor->examine({0, 1}).outputs == std::vector<ValueId>{1, 2});
  CHECK(diamond.editor->examine({2, 1, 0}).outputs == std::vector<ValueId>{3});
}

TEST_CASE("two regions that are convex alone cannot feed each other") {
  const Diagram crossed({{0}, {0}, {1}, {2}, {3, 4}});
  crossed.editor->replace(crossed.editor->examine({0, 3}));
  CHECK_ERROR("not convex", crossed.editor->examine({1, 2}));
}

TEST_CASE("what depends on a region moves behind it, and what it depends on stays before") {
  const Diagram interleaved({{0}, {1}, {0}, {1, 3}, {2, 4}});
  const std::size_t region = interleaved.editor->replace(interleaved.editor->examine({0, 3}));
  CHECK(interleaved.editor->order() == std::vector<std::size_t>{2, region, 1, 4});
}

}  // namespace
}  // namespace tenon::testing
