// Whole-graph inference: validation, conditions on inputs, and facts that flow backward.
#include "core/infer/static_inferer.hpp"

#include <fmt/ranges.h>

#include "core/onnx/import.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

TypedGraph typed(const std::string& text, const std::map<std::string, DimRange>& dims = {}) {
  static const OpRegistry registry;
  return infer(import_onnx_bytes(model_bytes(text), registry), registry, dims);
}

std::vector<std::string> conditions_of(const std::string& text) {
  std::vector<std::string> found;
  for (const InputCondition& condition : input_conditions(typed(text))) {
    found.push_back(condition.text + " by " + condition.node);
  }
  return found;
}

/// Position embeddings that are cut to the sentence, as BERT's are.
const char* const positions = R"(g (float[batch, seq] x) => (float[] y)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[1] most = {512}> {
  table = ConstantOfShape(most)
  length = Shape<start = 1>(x)
  cut = Slice(table, zero, length)
  [add_positions] y = Add(x, cut)
})";

const char* const head = R"(g (float[batch, features] x) => (float[] y) <int64[2] size = {768, 10}> {
  early = Relu(x)
  weight = ConstantOfShape(size)
  [head] y = MatMul(x, weight)
})";

TEST_CASE("a node that breaks its schema is refused with the cause") {
  check_faults({
      {"y = Add(a, b)", {"float[2]", "int64[2]"}, "must match, got float32 and int64"},
      {"y = Add(a)", {"float[2]"}, "input 1"},
      {"y = Relu(a, b)", {"float[2]", "float[2]"}, "takes at most 1 inputs, got 2"},
      {"y = Sqrt(a)", {"bool[2]"}, "got bool"},
      {"y = Flatten<axs = 1>(a)", {"float[2]"}, R"(has no attribute "axs"; did you mean "axis"?)"},
      {"y = Flatten<axis = 1.5>(a)", {"float[2]"}, "attribute axis must be an integer"},
      {"y = Concat(a, b)", {"float[2]", "float[2]"}, "attribute axis is required"},
      {R"(y = Gelu<approximate = "fast">(a))", {"float[2]"}, R"(must be one of none, tanh, got "fast")"},
  });
}

TEST_CASE("a product tells an input its last size, and everything before it learns that too") {
  CHECK(inferred_type(head, "x") == "float32[batch, 768]");
  CHECK(inferred_type(head, "early") == "float32[batch, 768]");
  CHECK(conditions_of(head) == std::vector<std::string>{"features == 768 by node \"head\" (MatMul)"});
}

TEST_CASE("a broadcast tells an input nothing") {
  const char* model = "g (float[n, 4] a, float[3, 4] b) => (float[] y, float[] z) { y = Add(a, b) z = Relu(a) }";
  CHECK(inferred_type(model, "y") == "float32[3, 4]");
  CHECK(inferred_type(model, "z") == "float32[n, 4]");
}

TEST_CASE("a bound on an input is stated in its own terms, and simplifies what follows") {
  CHECK(conditions_of(positions) == std::vector<std::string>{"seq <= 512 by node \"add_positions\" (Add)"});
  CHECK(inferred_type(positions, "y") == "float32[batch, seq]");

  const Program program = load(positions);
  CHECK(run(program, {Tensor(DType::float32, {1, 512})})[0].tensor().shape() == Integers{1, 512});
  const std::string message = error_of([&] { run(program, {Tensor(DType::float32, {1, 600})}); });
  CHECK_MESSAGE(message.starts_with("node \"add_positions\" (Add): "), message);
  CHECK_MESSAGE(message.ends_with("the model needs seq <= 512, but seq is 600"), message);
}

TEST_CASE("a fault reads the same at load and at run time") {
  const auto model = [](const std::string& type) {
    return "g (" + type + " a, float[3, 2] b) => (float[] y) { [product] y = MatMul(a, b) }";
  };
  const std::string at_load = error_of([&] { load(model("float[2, 5]")); });
  CHECK(at_load.starts_with("node \"product\" (MatMul): "));
  for (const char* type : {"float[2, k]", "float[]"}) {
    const std::string at_run =
        error_of([&] { run(load(model(type)), {tensor("float[2, 5] {0}"), tensor("float[3, 2] {0}")}); });
    CHECK_MESSAGE(at_run.starts_with(at_load), at_run);
  }
}

TEST_CASE("a label that is no identifier gets an alias that no other label has") {
  const TypedGraph graph = typed(R"(g (float["past + seq", past_seq, "None", ?] x) => (float[] y) { y = Relu(x) })");
  CHECK(graph.feed_types[0].to_string() == "float32[past_seq_2, past_seq, None_, x_3]");
}

TEST_CASE("a dimension can be pinned or bounded by name") {
  const char* model =
      "g (float[n] x) => (float[] y) <int64[1] zero = {0}, int64[1] ten = {10}> { y = Slice(x, zero, ten) }";
  const auto result = [&](DimRange range) {
    const Graph graph = typed(model, {{"n", range}}).graph;
    return graph.type(graph.outputs[0]).to_string();
  };
  CHECK(result({4, 4}) == "float32[4]");
  CHECK(result({1, 8}) == "float32[n]");
  CHECK(result({20, 30}) == "float32[10]");
  CHECK_ERROR("no input has a dimension named \"batch\"", typed(model, {{"batch", {1, 1}}}));
}

TEST_CASE("one name on axes that cannot be equal is taken as two sizes") {
  const char* model = R"(g (float[n] a, float[n] b) => (float[] y) <float[1] one = {1}> {
    longer = Concat<axis = 0>(a, one)
    y = MatMul(longer, b)
  })";
  CHECK(difference(run(load(model), {tensor("float[1] {2}"), tensor("float[2] {3, 4}")})[0], tensor("float {10}"))
            .empty());
}

/// `y = JOIN(x0, x1, ...)`, where each input has the sizes `[n0, 2]`, `[n1, 2]` and so on.
std::string with_own_batch_names(int count, const std::string& join) {
  std::vector<std::string> inputs;
  std::vector<std::string> names;
  for (int index = 0; index < count; ++index) {
    names.push_back(fmt::format("x{}", index));
    inputs.push_back(fmt::format("float[n{0}, 2] x{0}", index));
  }
  return fmt::format("g ({}) => (float[] y) {{ y = {}({}) }}", fmt::join(inputs, ", "), join, fmt::join(names, ", "));
}

TEST_CASE("a broadcast of many sizes keeps its expressions short, and is still checked") {
  constexpr int count = 300;
  const std::string model = with_own_batch_names(count, "Sum");
  for (const Check& check : typed(model).graph.checks) {
    CHECK(check.requirement.condition.alternatives[0].left.complexity() <= 128);
  }
  const Program program = load(model);
  std::vector<Value> feeds(count, tensor("float[1, 2] {1, 2}"));
  feeds[7] = tensor("float[2, 2] {1, 2, 101, 102}");
  CHECK(difference(run(program, feeds)[0], tensor("float[2, 2] {300, 600, 400, 700}")).empty());
  feeds.back() = tensor("float[3, 2] {0}");
  CHECK_ERROR("sizes 2 and 3 do not broadcast", run(program, feeds));
}

TEST_CASE("sizes that must be equal are all learned, through one another") {
  CHECK(inferred_type(with_own_batch_names(50, "Concat<axis = 1>"), "x49") == "float32[n0, 2]");
  const char* model = R"(g (float[a, 1] x, float[b, 1] y, float[c, 1] z, float[5, 1] five) => (float[] r) {
    p = Concat<axis = 1>(y, z)
    q = Concat<axis = 1>(x, y)
    r = Concat<axis = 1>(x, five)
  })";
  CHECK(inferred_type(model, "z") == "float32[5, 1]");
}

TEST_CASE("stale annotations give one warning") {
  const TypedGraph graph = typed("g (float[n, 4] x) => (float[1, 4] y) <float[1, 4] t> { t = Relu(x) y = Neg(t) }");
  REQUIRE(graph.warnings.size() == 1);
  CHECK(graph.warnings[0] ==
        R"(ignoring 2 stale type annotations: "t" is declared as float32[1, 4], but is float32[n, 4])");
  CHECK(typed("g (float[n, 4] x) => (float[n, 4] y) { y = Relu(x) }").warnings.empty());
}

}  // namespace
}  // namespace tenon::testing
