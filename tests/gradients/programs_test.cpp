// Differentiating whole Programs, and the gradients of plugins' operators.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tenon/kit/definition.hpp"
#include "tenon/kit/gradient.hpp"
#include "tests/gradients/differences.hpp"
#include "tests/loader/relay.hpp"
#include "tests/support/plans.hpp"

namespace tenon::testing {
namespace {

std::string names_in(const std::vector<ValueInfo>& values) {
  std::string names;
  for (const ValueInfo& value : values) {
    names += (names.empty() ? "" : " ") + value.name + (value.has_default ? "=" : "");
  }
  return names;
}

Tensor drawn(std::vector<std::int64_t> shape, std::uint64_t seed) {
  return random_tensor(DType::float64, std::move(shape), seed);
}

const char* const linear = R"(
  g (float[N, 2] x, int64[1] axis) => (float[N] y, float loss, int64 count)
  <float[2] w = {3, 5}, float unused = {1}, int64 one = {1}> {
    y = MatMul(x, w)
    loss = ReduceSum <keepdims = 0> (y)
    count = Size(y)
  })";

TEST_CASE("a differentiated Program takes seeds and weights, and gives gradients") {
  const Program program = load(linear);
  const Values feeds{{"x", tensor("float[2, 2] {1, 2, 3, 4}")}, {"axis", tensor("int64[1] {0}")}};
  CHECK(weight_names(program) == std::vector<std::string>{"w", "unused"});

  const Program of_inputs = differentiate(program);
  CHECK_EQ(names_in(of_inputs.inputs()), "x axis y.seed loss.seed=");
  CHECK_EQ(names_in(of_inputs.outputs()), "y loss count x.grad");
  CHECK_EQ(of_inputs.inputs()[2].shape->front().expression, "N");
  CHECK_EQ(of_inputs.outputs()[3].shape->front().expression, "N");
  Values seeded = feeds;
  seeded["y.seed"] = tensor("float[2] {1, -1}");
  CHECK_EQ(difference(of_inputs.run(seeded).at("x.grad"), value("float[2, 2] {6, 10, 0, 0}")), "");
  seeded["y.seed"] = tensor("float[1] {1}");
  CHECK_ERROR("y.seed", of_inputs.run(seeded));

  const Program of_weights = differentiate(program, {{"unused", "w"}, {"loss"}});
  CHECK_EQ(names_in(of_weights.inputs()), "x axis unused= w= loss.seed=");
  CHECK_EQ(difference(of_weights.run(feeds).at("w.grad"), value("float[2] {4, 6}")), "");
  CHECK_EQ(difference(of_weights.run(feeds).at("unused.grad"), value("float {0}")), "");
  Values updated = feeds;
  updated["w"] = tensor("float[2] {1, 1}");
  updated["loss.seed"] = tensor("float {2}");
  CHECK_EQ(difference(of_weights.run(updated).at("loss"), value("float {10}")), "");
  CHECK_EQ(difference(of_weights.run(updated).at("w.grad"), value("float[2] {8, 12}")), "");

  const Program again = differentiate(of_inputs, {{"x"}, {"y", "x.grad"}});
  CHECK_EQ(names_in(again.inputs()), "x axis y.seed loss.seed= y.seed.seed x.grad.seed");
  CHECK_EQ(names_in(again.outputs()), "y loss count x.grad x.grad.grad");
}

TEST_CASE("a Program's weights can be read, fed and replaced") {
  const Program program = load(linear);
  const Values feeds{{"x", tensor("float[2, 2] {1, 2, 3, 4}")}, {"axis", tensor("int64[1] {0}")}};
  CHECK_EQ(difference(weights(program).at("w"), value("float[2] {3, 5}")), "");
  CHECK_EQ(names_in(with_weight_inputs(program, {"w"}).inputs()), "x axis w=");
  const Values replacements{{"w", tensor("float[2] {1, -1}")}};
  CHECK_EQ(difference(with_weights(program, replacements).run(feeds).at("loss"), value("float {-2}")), "");
  CHECK_EQ(difference(program.run(feeds).at("loss"), value("float {42}")), "");
  CHECK_EQ(difference(with_weights(differentiate(program, {{"x"}, {"loss"}}), replacements).run(feeds).at("x.grad"),
                      value("float[2, 2] {1, -1, 1, -1}")),
           "");
  CHECK_ERROR(R"(no weight named "W"; did you mean "w"?)", with_weight_inputs(program, {"W"}));
  CHECK_ERROR(R"(weight "w" must be float32[2], got float32[3])",
              with_weights(program, {{"w", tensor("float[3] {1}")}}));
}

TEST_CASE("what cannot be differentiated is refused by name") {
  const Program program = load(linear);
  CHECK_ERROR("no input or weight of floats named \"W\"; did you mean \"w\"?", differentiate(program, {{"W"}}));
  CHECK_ERROR("\"axis\" is no tensor of floats", differentiate(program, {{"axis"}}));
  CHECK_ERROR("\"count\" is no tensor of floats", differentiate(program, {{}, {"count"}}));
  CHECK_ERROR("no output named \"los\"; did you mean", differentiate(program, {{}, {"los"}}));
  CHECK_ERROR("the source \"x\" is listed twice", differentiate(program, {{"x", "x"}}));
  CHECK_ERROR("no input of floats", differentiate(load("g (int64 n) => (float y) { y = Cast <to = 1> (n) }")));
  CHECK_ERROR("no output of floats", differentiate(load("g (float x) => (bool y) { y = IsNaN(x) }")));

  const Program mixed = load("g (float[2, 2] a, float b) => (float y) { [det] d = Det(a)  y = Mul(d, b) }");
  CHECK_ERROR("node \"det\" (Det): Det has no gradient", differentiate(mixed));
  CHECK_EQ(difference(run(differentiate(mixed, {{"b"}}), {tensor("float[2, 2] {2, 0, 0, 3}"), tensor("float {1}")})[1],
                      value("float {6}")),
           "");
  CHECK_ERROR("ConcatFromSequence has no gradient", differentiate(load(R"(
    g (float[2] x) => (float[2] y) { s = SplitToSequence(x)  y = ConcatFromSequence <axis = 0> (s) })")));
  CHECK_ERROR("the gradient of ReduceSum needs a rank, or the values of an input",
              differentiate(load("g (float[2, 3] x, int64[1] axes) => (float[] y) { y = ReduceSum(x, axes) }")));
}

TEST_CASE("a seed must have its result's shape, whatever decides that") {
  const Program derived = differentiate(load("g (float[?, ?] x) => (float[?, ?] y) { y = Transpose(x) }"));
  CHECK_ERROR("y.seed", run(derived, {tensor("float[2, 3] {1}"), tensor("float[2, 3] {1}")}));
  const Program selecting = differentiate(load("g (float[3] x, bool[3] c) => (float[?] y) { y = Compress(x, c) }"));
  CHECK_ERROR("y.seed", run(selecting, {tensor("float[3] {1}"), tensor("bool[3] {1, 0, 1}"), tensor("float[1] {1}")}));
}

TEST_CASE("gradients hold on the variant for a feed that breaks an assumption") {
  const Program program = load("g (double[N] a, double[N] b) => (double[N] y) { y = Mul(a, b) }");
  check_differences(program, {drawn({3}, 1), drawn({3}, 2)});
  check_differences(program, {drawn({1}, 1), drawn({3}, 2)});
}

TEST_CASE("control flow stays in a Program if no gradient passes through it") {
  const Program program = load(R"(
    g (double[2] x, bool c) => (double[2] y) <double[2] k = {2, 3}> {
      factor = If(c) <then_branch = t () => (double[2] a) { a = Neg(k) }, else_branch = e () => (double[2] b) { b = Exp(k) }>
      y = Mul(factor, x)
    })");
  check_differences(program, {drawn({2}, 1), tensor("bool {1}")});
  check_differences(program, {drawn({2}, 1), tensor("bool {0}")});
}

TEST_CASE("a transformer block with symbolic sizes matches differences") {
  const Program program = load(R"(
    g (int64[B, T] ids, double[5, 4] table, double[4, 12] qkv, double[4] scale, double[B, T] mask) => (double loss)
    <int64[4] heads = {0, 0, 2, 2}, int64[3] merged = {0, 0, -1}, int64[2] inner = {1, 2}> {
      x = Gather(table, ids)
      normal = LayerNormalization(x, scale)
      all = MatMul(normal, qkv)
      q, k, v = Split <axis = 2, num_outputs = 3> (all)
      q4 = Reshape(q, heads)  k4 = Reshape(k, heads)  v4 = Reshape(v, heads)
      qt = Transpose <perm = [0, 2, 1, 3]> (q4)
      kt = Transpose <perm = [0, 2, 3, 1]> (k4)
      vt = Transpose <perm = [0, 2, 1, 3]> (v4)
      scores = MatMul(qt, kt)
      bias = Unsqueeze(mask, inner)
      masked = Add(scores, bias)
      weights = Softmax(masked)
      mixed = MatMul(weights, vt)
      back = Transpose <perm = [0, 2, 1, 3]> (mixed)
      flat = Reshape(back, merged)
      active = Gelu(flat)
      sum = Add(active, x)
      logits = Einsum <equation = "btf,vf->bvt"> (sum, table)
      loss = SoftmaxCrossEntropyLoss(logits, ids)
    })");
  check_differences(program, {tensor("int64[2, 3] {0, 4, 4, 1, 2, 0}"), drawn({5, 4}, 1), drawn({4, 12}, 2),
                              drawn({4}, 3), drawn({2, 3}, 4)});
}

TEST_CASE("the backward graph is memory-planned, and sums gradients in place") {
  constexpr std::size_t value_bytes = std::size_t{64} * 64 * 4;
  const auto plan_for = [](const char* backend, int uses, std::vector<std::string> disabled_passes = {}) {
    // Each use of h sends back a share of its own, and none needs a forward value.
    std::string nodes = "h = Neg(x)\n s0 = ReduceSum(h)\n";
    for (int use = 1; use <= uses; ++use) {
      nodes += fmt::format("t{0} = ReduceSum(h)\n s{0} = Sub(s{1}, t{0})\n", use, use - 1);
    }
    Config config = config_for({backend});
    config.disabled_passes = std::move(disabled_passes);
    config.disabled_passes.emplace_back("merge-repeats");
    const Program derived = differentiate(Runtime(config).load_bytes(model_around(nodes, {{"float[64, 64]"}})));
    const std::vector<Value> inputs{tensor("float[64, 64] {1}"), tensor("float[1, 1] {1}")};
    CHECK_EQ(difference(run(derived, inputs)[1], tensor("float[64, 64] {" + std::to_string(uses - 1) + "}")), "");
    return describe_plan(derived, inputs).arena_bytes / value_bytes;
  };
  for (const char* backend : {"reference", "cpu-onednn"}) {
    INFO(std::string(backend));
    CHECK_EQ(plan_for(backend, 40), plan_for(backend, 8));
    CHECK_LT(plan_for(backend, 40), plan_for(backend, 40, {"reuse-in-place"}));
  }
  // The sum and one share.
  CHECK_EQ(plan_for("reference", 40), 2);
}

void same_shape(const kit::Rule& rule) { rule.set_shape(0, rule.shape(0)); }

/// Cube(x, factor) gives `factor * x^3` and `x`.
void add_operators(kit::Registry& registry) {
  registry.add(kit::Definition("test", "Cube", "x: float64 -> y: float64, copy?: float64")
                   .attribute("factor", 1.0F)
                   .rule([](const kit::Rule& rule) {
                     rule.set_shape(0, rule.shape(0));
                     rule.set_shape(1, rule.shape(0));
                   }));
  registry.kernel({"test", "Cube"}, [](const kit::Call& call) {
    const std::span<const double> x = call.input(0).elements<double>();
    std::ranges::transform(x, call.output().data<double>(), [factor = call.node().real("factor")](double element) {
      return factor * std::pow(element, 3);
    });
    if (call.output(1)) {
      std::ranges::copy(x, call.output(1).data<double>());
    }
  });
  for (const char* name : {"Opaque", "Misshapen", "Refusing"}) {
    registry.add(kit::Definition("test", name, "x: float64 -> y: float64").rule(same_shape));
    registry.kernel({"test", name}, [](const kit::Call& /*call*/) {});
  }
  registry.add(kit::Definition("test", "Increment", "x&: float64 -> y: float64").rule(same_shape));
  registry.kernel({"test", "Increment"}, [](const kit::Call& /*call*/) {});

  const auto composite = [&](const char* name, const char* domain, const char* part) {
    registry.add(kit::Definition("test", name, "x: float64 -> y: float64")
                     .decomposition([=](const kit::Builder& builder, kit::Node node) {
                       const kit::Tensor factor = builder.node(domain, part, {node.input(0)})[0];
                       builder.replace(node.output(), builder.op("Mul", {factor, node.input(0)}));
                     }));
  };
  composite("Fourth", "test", "Cube");
  composite("HoldsOpaque", "test", "Opaque");
  composite("Noisy", "", "RandomNormalLike");
}

void cube_gradient(const kit::Builder& builder, const kit::Backward& backward) {
  const kit::Tensor square = builder.op("Mul", {backward.input(0), backward.input(0)});
  const kit::Tensor slope = builder.op("Mul", {square, builder.scalar(3.0 * backward.node().real("factor"))});
  const kit::Tensor share = builder.op("Mul", {backward.seed(0), slope});
  backward.give(0, backward.seed(1) ? builder.op("Add", {share, backward.seed(1)}) : share);
}

void add_gradients(kit::Registry& registry) {
  registry.add(kit::Gradient("test", "Cube", cube_gradient));
  registry.add(kit::Gradient("test", "Misshapen", [](const kit::Builder& builder, const kit::Backward& backward) {
    backward.give(0, builder.op("ReduceSum", {backward.seed()}));
  }));
  registry.add(
      kit::Gradient("test", "Refusing", [](const kit::Builder& /*builder*/, const kit::Backward& /*backward*/) {
        kit::unsupported("not for this node");
      }));
}

template <void (*Extend)(kit::Registry&)>
void add_operators_and(kit::Registry& registry) {
  add_operators(registry);
  Extend(registry);
}

template <void (*Extend)(kit::Registry&)>
Config config_with() {
  static constexpr tenon_plugin plugin = kit::plugin<add_operators_and<Extend>>("slopes", "1", "");
  Config config = config_for();
  config.plugins = {relay(plugin)};
  return config;
}

TEST_CASE("a plugin registers a gradient for its own operator") {
  const Config config = config_with<add_gradients>();
  const Runtime runtime(config);
  const auto program = [&](const std::string& nodes) {
    return load("g (double[N] x) => (double[N] y) { " + nodes + " }", config);
  };
  for (const char* nodes : {"y = test.Cube <factor = 2.0> (x)", "a, b = test.Cube(x)  y = Div(a, b)",
                            "a, y = test.Cube(x)", "y = test.Fourth(x)"}) {
    INFO(std::string(nodes));
    check_differences(program(nodes), {drawn({4}, 1)});
    check_tape(runtime, program(nodes), {drawn({4}, 1)});
  }
  CHECK_ERROR("Opaque has no gradient", differentiate(program("y = test.Opaque(x)")));
  CHECK_ERROR("(HoldsOpaque): Opaque has no gradient, and is one of its parts",
              differentiate(program("[held] y = test.HoldsOpaque(x)")));
  CHECK_ERROR("its parts draw random numbers", differentiate(program("y = test.Noisy(x)")));
  CHECK_ERROR("(Refusing): not for this node", differentiate(program("[named] y = test.Refusing(x)")));
  CHECK_ERROR("the gradient of input 0 must be float64[2], got float64[1]",
              differentiate(load("g (double[2] x) => (double[2] y) { y = test.Misshapen(x) }", config)));
  CHECK_ERROR("it writes to input 0, which the gradients depend on",
              differentiate(program("y = Exp(x)  old = test.Increment(y)")));
  CHECK_ERROR("Increment writes to its input x, which is recorded",
              check_tape(runtime, program("y = Exp(x)  old = test.Increment(y)"), {drawn({4}, 1)}));
}

void add_standard_gradient(kit::Registry& registry) { registry.add(kit::Gradient("", "Det", cube_gradient)); }

void add_gradient_twice(kit::Registry& registry) {
  add_gradients(registry);
  add_gradients(registry);
}

TEST_CASE("a plugin is refused for a gradient that is not its to give") {
  CHECK_ERROR("gradient for version 1 of Det in the domain \"\", which it has not defined",
              Runtime(config_with<add_standard_gradient>()));
  CHECK_ERROR("two gradients for version 1 of Cube", Runtime(config_with<add_gradient_twice>()));
}

}  // namespace
}  // namespace tenon::testing
