// What the kit's matchers and `copies_of` tell a vendor's backend about a model.
#include <fmt/format.h>

#include <array>
#include <string>

#include "tenon/kit/chain.hpp"
#include "tenon/kit/epilogue.hpp"
#include "tenon/kit/registry.hpp"
#include "tenon/kit/views.hpp"
#include "tests/loader/relay.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

std::function<void(const kit::Graph&)> inspect_graph;

void copy_elements(const kit::ViewCopy& copy, const float* source, float* target) {
  for (std::int64_t position = 0; position < kit::product(copy.target.shape); ++position) {
    std::int64_t from = copy.source.offset;
    std::int64_t to = copy.target.offset;
    std::int64_t rest = position;
    for (std::size_t axis = 0; axis < copy.target.shape.size(); ++axis) {
      from += rest % copy.source.shape[axis] * copy.source.strides[axis];
      to += rest % copy.target.shape[axis] * copy.target.strides[axis];
      rest /= copy.target.shape[axis];
    }
    target[to] = source[from];
  }
}

void run_copies(const kit::Call& call) {
  std::vector<kit::StridedView> inputs(call.input_count());
  std::vector<kit::StridedView> outputs(call.output_count());
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    inputs[index] = kit::StridedView::contiguous(call.input(index).shape());
  }
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    outputs[index] = kit::StridedView::contiguous(call.output(index).shape());
  }
  for (const kit::ViewCopy& copy : kit::copies_of(call.node(), inputs, outputs)) {
    copy_elements(copy, call.input(copy.input).data<float>(), call.output(copy.output).data<float>());
  }
}

void negate_output(const kit::Call& call) { call.output().data<float>()[0] *= -1; }

std::unique_ptr<kit::Prepared> prepare_negation(const kit::Preparation& node) {
  node.after_each_run(negate_output);
  return kit::prepared([](const kit::Call& call) { call.output().data<float>()[0] = call.input(0).data<float>()[0]; });
}

struct Inspector : kit::Backend {
  Inspector(kit::Host /*host*/, kit::Settings /*settings*/) {
    add_pass("inspect", [](const kit::Graph& graph) { inspect_graph(graph); });
  }
};

void fill_inspector(kit::Registry& registry) { registry.backend<Inspector>(); }

void fill_mover(kit::Registry& registry) {
  registry.backend();
  for (const char* op : {"Concat", "DepthToSpace", "Expand", "Slice", "SpaceToDepth", "Split", "Tile", "Transpose"}) {
    registry.kernel(op, run_copies);
  }
  registry.kernel("Neg", {.prepare = prepare_negation});
}

Config mover_config() {
  static const std::string mover = relay(kit::plugin<fill_mover>("mover", nullptr, nullptr));
  return config_for({mover});
}

/// Loads nodes that follow `p`, a matmul's result of shape [N, 3], and hands the graph to `inspect`.
void inspect_after_matmul(const std::string& nodes, std::function<void(const kit::Graph&)> inspect,
                          const std::string& outputs = "float[] y") {
  static const std::string inspector = relay(kit::plugin<fill_inspector>("inspector", nullptr, nullptr));
  inspect_graph = std::move(inspect);
  load("g (float[N, 3] x, float[3, 3] w, float[3] row, float[N, 1] column, float[2, N, 3] stack, float fed) => (" +
           outputs + ") <float two = {2}, float three = {3}, int64[1] flat = {-1}> { p = MatMul(x, w) " + nodes + " }",
       config_for({inspector, "reference"}));
}

std::string described(const kit::EpilogueStep& step) {
  constexpr std::array extents{"", "(scalar)", "(per channel)", "(full)"};
  std::string text = kit::fusion_name(step.members) + extents.at(static_cast<std::size_t>(step.extent));
  if (step.activation.alpha != 0 || step.activation.beta != 0) {
    text += fmt::format("({}, {})", step.activation.alpha, step.activation.beta);
  }
  return text + (step.adds_residual() ? "(residual)" : "");
}

std::string epilogue_of(const std::string& nodes, std::int64_t channel_axis = -1,
                        const std::string& outputs = "float[] y") {
  std::string text;
  const auto inspect = [&](const kit::Graph& graph) {
    graph.for_each_node([&](kit::Node node) {
      if (node.is("MatMul")) {
        for (const kit::EpilogueStep& step : kit::match_epilogue(graph, node.output(), channel_axis)) {
          text += (text.empty() ? "" : " ") + described(step);
        }
      }
    });
  };
  inspect_after_matmul(nodes, inspect, outputs);
  return text;
}

std::string chains_of(const std::string& nodes, std::size_t longest = 99, const std::string& outputs = "float[] y") {
  const kit::ChainLimits limits{.computes = [](kit::Node node) { return !node.is("MatMul") && !node.is("Softmax"); },
                                .fits = [&](std::span<const kit::Node> members) { return members.size() <= longest; }};
  std::string text;
  const auto inspect = [&](const kit::Graph& graph) {
    for (const kit::ElementwiseChain& chain : kit::find_elementwise_chains(graph, limits)) {
      text += (text.empty() ? "" : " ") + kit::fusion_name(chain);
    }
  };
  inspect_after_matmul(nodes, inspect, outputs);
  return text;
}

TEST_CASE("an epilogue lists its steps, and how each operand lines up") {
  CHECK(epilogue_of("a = Add(row, p) b = Div(a, three) c = Sum(b, x) y = Relu(c)") ==
        "Add(per channel) Div(scalar) Sum(full)(residual) Relu");
  CHECK(epilogue_of("a = Mul(p, column) y = Sub(a, fed)", 0) == "Mul(per channel) Sub(scalar)");
  CHECK(epilogue_of("a = Clip(p, two) y = HardSigmoid<alpha = 0.5, beta = 0.25>(a)") ==
        "Clip(2, inf) HardSigmoid(0.5, 0.25)");
}

TEST_CASE("an epilogue ends where a kernel could not go on with one element at a time") {
  for (const char* nodes :
       {"y = Add(p, stack)", "y = Add(p, column)", "y = Add(p, p)", "y = Div(two, p)", "y = Sub(row, p)",
        "y = Clip(p, fed)", "y = Softmax(p)", "y = Reshape(p, flat)", "a = Relu(p) y = Add(a, p)"}) {
    CHECK_MESSAGE(epilogue_of(nodes) == "", nodes);
  }
  CHECK(epilogue_of("a = Relu(p) y = Tanh(a)", -1, "float[] y, float[] a") == "Relu");
}

TEST_CASE("a spelled-out Swish is one step, unless it divides inexactly or its gate is read elsewhere") {
  CHECK(epilogue_of("s = Sigmoid(p) y = Mul(s, p)") == "Sigmoid+Mul(1, 0)");
  CHECK(epilogue_of("a = Mul(three, p) s = Sigmoid(a) y = Mul(p, s)") == "Mul+Sigmoid+Mul(3, 0)");
  CHECK(epilogue_of("a = Div(p, two) s = Sigmoid(a) y = Mul(p, s)") == "Div+Sigmoid+Mul(0.5, 0)");
  CHECK(epilogue_of("a = Div(p, three) s = Sigmoid(a) y = Mul(p, s)") == "");
  CHECK(epilogue_of("s = Sigmoid(p) y = Mul(s, p)", -1, "float[] y, float[] s") == "");
}

TEST_CASE("only a division by a power of two is a multiplication") {
  CHECK(kit::Scaling{41, false}.has_exact_factor());
  CHECK(kit::Scaling{-0.125F, true}.has_exact_factor());
  CHECK_FALSE(kit::Scaling{41, true}.has_exact_factor());
}

TEST_CASE("a chain may branch and join, and holds no value that is read outside it") {
  CHECK(chains_of("a = Exp(p) b = Neg(a) y = Add(a, b)") == "Exp+Neg+Add");
  CHECK(chains_of("a = Exp(p) b = Neg(a) y = Add(a, b)", 99, "float[] y, float[] a") == "Neg+Add");
  CHECK(chains_of("a = Exp(p) b = Abs(a) s = Softmax(b) c = Neg(s) y = Add(b, c)") == "Neg+Add Exp+Abs");
}

TEST_CASE("what a backend has no room for starts another chain") {
  CHECK(chains_of("a = Exp(p) b = Neg(a) c = Abs(b) d = Sin(c) y = Cos(d)", 2) == "Sin+Cos Neg+Abs");
}

TEST_CASE("copies between views compute the operators that only move data") {
  for (const char* nodes : {
           "y = Transpose<perm = [2, 0, 3, 1]>(x)",
           "y = Slice(x, starts, ends, axes, steps)",
           "y = Tile(x, repeats)",
           "y = Expand(x, wider)",
           "y = DepthToSpace<blocksize = 2>(x)",
           R"(y = DepthToSpace<blocksize = 2, mode = "CRD">(x))",
           "y = SpaceToDepth<blocksize = 2>(x)",
           "a, b, c = Split<axis = 1>(x, parts) y = Concat<axis = 1>(c, b, a)",
       }) {
    const std::string model = fmt::format(
        "g (float[2, 8, 4, 6] x) => (float[] y) <int64[2] starts = {{7, 1}}, int64[2] ends = {{0, 6}}, int64[2] axes = "
        "{{1, 3}}, "
        "int64[2] steps = {{-3, 2}}, int64[4] repeats = {{2, 1, 3, 2}}, int64[5] wider = {{3, 1, 1, 1, 1}}, int64[3] "
        "parts = {{3, 0, 5}}> {{ {} }}",
        nodes);
    const std::vector<Value> inputs{random_tensor(DType::float32, {2, 8, 4, 6}, 1)};
    CHECK_MESSAGE(difference(run(load(model, mover_config()), inputs)[0], run(load(model), inputs)[0]) == "", nodes);
  }
}

TEST_CASE("the step that a preparation names follows each run") {
  const Program program = load("g (float[1] x) => (float[1] y) { y = Neg(x) }", mover_config());
  CHECK(difference(run(program, {value("float[1] {3}")})[0], value("float[1] {-3}")) == "");
}

}  // namespace
}  // namespace tenon::testing
