// Runs for some outputs: what they compute, what they need fed, and what they share with the whole model.
#include <array>
#include <atomic>
#include <thread>

#include "core/execute/handles.hpp"
#include "tenon/monitor.hpp"
#include "tests/backends/foo/foo.hpp"

namespace tenon::testing {
namespace {

using Texts = std::map<std::string, const char*>;

Values values_of(const Texts& texts) {
  Values values;
  for (const auto& [name, text] : texts) {
    values[name] = value(text);
  }
  return values;
}

/// Runs for the outputs that are expected, and returns the names of the nodes that ran.
std::string check_choice(Context& context, const Texts& feeds, const Texts& expected) {
  std::vector<std::string> names;
  std::ranges::transform(expected, std::back_inserter(names), &Texts::value_type::first);
  std::string nodes;
  const Monitor monitor([&](const NodeEvent& event) {
    for (const std::string& node : event.nodes) {
      nodes += (nodes.empty() ? "" : " ") + node;
    }
  });
  const Values outputs = context.run(values_of(feeds), names);
  CHECK(outputs.size() == expected.size());
  for (const auto& [name, text] : expected) {
    CHECK_MESSAGE(difference(outputs.at(name), value(text)) == "", name);
  }
  return nodes;
}

bool last_run_shared_kernels(Context& context) {
  return RuntimeAccess::state(context).executors.front().compiled().whole != nullptr;
}

const char* const two_towers = R"(g (float[n, 2] a, float[m, 2] b) => (float[] p, float[] q, float[] both)
    <float[2, 2] w = {1, 2, 3, 4}, float[2, 2] v = {0, 1, 1, 0}> {
  [left] p = MatMul(a, w) [right] q = MatMul(b, v) [join] both = Concat<axis = 0>(p, q)
})";

TEST_CASE("a choice of outputs runs their nodes alone, on the kernels of the whole model") {
  for (const char* backend : {"reference", "cpu-onednn"}) {
    Context context = load(two_towers, config_for({backend})).make_context();
    const char* row = "float[1, 2] {1, 2}";
    CHECK(check_choice(context, {{"a", row}}, {{"p", "float[1, 2] {7, 10}"}}) == "left");
    CHECK(last_run_shared_kernels(context));
    CHECK(check_choice(context, {{"a", "int64 {0}"}, {"b", row}}, {{"q", "float[1, 2] {2, 1}"}}) == "right");
    CHECK(last_run_shared_kernels(context));
    CHECK(check_choice(context, {{"a", row}, {"b", row}}, {{"both", "float[2, 2] {7, 10, 2, 1}"}}) ==
          "left right join");
    CHECK(check_choice(context, {}, {}) == "");
    CHECK_ERROR(R"(input "b" (float32[m, 2]) is missing)", context.run({{"a", value(row)}}, {"q"}));
    CHECK_ERROR(R"(input "b" (float32[m, 2]) is missing)", context.run({{"a", value(row)}}));
    CHECK_ERROR(R"(no output named "P"; did you mean "p"?)", context.run({{"a", value(row)}}, {"P"}));
  }
}

TEST_CASE("chosen outputs are written to, and by position the others become nothing") {
  const Program program = load(R"(g (float[2] x) => (float[] x, float[] y, float[] z) { y = Neg(x) z = Abs(y) })");
  std::array<float, 2> memory{};
  Values outputs{{"z", Tensor::borrow(DType::float32, {2}, memory.data())}, {"x", {}}};
  program.run_into({{"x", tensor("float[2] {1, -2}")}}, outputs);
  CHECK(memory == std::array<float, 2>{1, 2});
  CHECK(difference(outputs.at("x"), tensor("float[2] {1, -2}")) == "");

  Context context = program.make_context();
  const std::vector<Value> inputs{tensor("float[2] {3, 4}")};
  std::vector<Value> results{{}, {}, outputs.at("z")};
  context.run(inputs, results, {false, true, false});
  CHECK((results[0].is_nothing() && results[2].is_nothing()));
  CHECK(difference(results[1], tensor("float[2] {-3, -4}")) == "");
  CHECK(memory == std::array<float, 2>{1, 2});
  CHECK_ERROR("there are 2 flags for 3 outputs", context.run(inputs, results, {true, false}));
}

TEST_CASE("what pruned nodes require of sizes does not bind a choice") {
  struct Row {
    const char* nodes;
    Texts feeds;
    const char* expected;
    bool shares_kernels;
  };
  const std::vector<Row> rows{
      {"y = Neg(a) z = MatMul(b, w)", {{"a", "float[3] {1}"}}, "float[3] {-1}", true},
      {"y = Neg(a) z = MatMul(a, w)", {{"a", "float[2] {1}"}}, "float[2] {-1}", true},
      {"y = Neg(a) z = MatMul(a, w)", {{"a", "float[3] {1}"}}, "float[3] {-1}", false},
      {"y = Neg(a) z = MatMul(a, b)", {{"a", "float[3] {1}"}}, "float[3] {-1}", false},
      {"y = Neg(b) z = MatMul(a, b)", {{"b", "float[3] {1}"}}, "float[3] {-1}", false},
      {"y = Neg(a) c = MatMul(b, w) d = MatMul(a, b) z = Add(c, d)", {{"a", "float[5] {1}"}}, "float[5] {-1}", false},
      {"s = Shape(b) y = Expand(a, s) z = Neg(b)",
       {{"a", "float[1] {7}"}, {"b", "float[2] {0}"}},
       "float[2] {7}",
       true},
  };
  for (const Row& row : rows) {
    CAPTURE(std::string(row.nodes));
    const std::string head = "g (float[n] a, float[m] b) => (float[] y, float[] z) <float[2] w = {1, 2}> { ";
    Context context = load(head + row.nodes + " }", config_for({"cpu-onednn", "reference"})).make_context();
    check_choice(context, row.feeds, {{"y", row.expected}});
    CHECK(last_run_shared_kernels(context) == row.shares_kernels);
  }
  Context context = load(R"(g (float[n] a) => (float[] y, float[] z) <float[2] w = {1, 2}> {
    [first] z = MatMul(a, w) [second] y = MatMul(w, a) })")
                        .make_context();
  CHECK_ERROR(R"(node "second")", context.run({{"a", tensor("float[3] {1}")}}, {"y"}));
  CHECK_ERROR(R"(node "first")", context.run({{"a", tensor("float[3] {1}")}}, {"z"}));
}

TEST_CASE("control flow, sizes that depend on data, and defaults are pruned too") {
  Context context = load(R"(g (float[n] x, bool c, int64[1] i, float k) => (float[] y, int64[] found, float[] picked)
      <float k = {2}> {
    [pick] picked = Gather(x, i)
    [find] places = NonZero(x) [shift] found = Neg(places)
    [branch] y = If<then_branch = t () => (float[] u) { [scale] u = Mul(x, k) },
                    else_branch = e () => (float[] v) { [flip] v = Neg(x) }>(c)
  })")
                        .make_context();
  const char* x = "float[3] {0, 5, 6}";
  CHECK(check_choice(context, {{"x", x}, {"i", "int64[1] {9}"}}, {{"found", "int64[1, 2] {-1, -2}"}}) == "find shift");
  check_choice(context, {{"x", x}, {"c", "bool {1}"}}, {{"y", "float[3] {0, 10, 12}"}});
  check_choice(context, {{"x", x}, {"c", "bool {0}"}}, {{"y", "float[3] {0, -5, -6}"}});
  check_choice(context, {{"x", x}, {"c", "bool {1}"}, {"k", "float {3}"}}, {{"y", "float[3] {0, 15, 18}"}});
  CHECK(last_run_shared_kernels(context));
  CHECK(check_choice(context, {{"x", x}, {"i", "int64[1] {2}"}}, {{"picked", "float[1] {6}"}}) == "pick");
}

TEST_CASE("a region that a backend has claimed runs in part, and its weights are uploaded once") {
  const std::string text = "g (float[1, 2, 4, 4] a, float[1, 2, 4, 4] b) => (float[] p, float[] q) <" +
                           weight("w", {2, 2, 1, 1}) +
                           "> { [conv] c = Conv(a, w) [left] p = Relu(c) [right] q = Add(c, b) }";
  const Tensor input = image({1, 2, 4, 4});
  const Value expected = load(text).run({{"a", input}, {"b", input}}).at("p");
  for (const char* regions : {"false", "true"}) {
    const Runtime runtime(foo_config({{"regions", regions}}));
    const Program program = runtime.load_bytes(model_bytes(text));
    Context context = program.make_context();
    const std::string nodes = check_choice(context, {{"a", "float[1, 2, 4, 4] {0}"}}, {{"p", "float[1, 2, 4, 4] {0}"}});
    CHECK(nodes == "conv left");
    CHECK(last_run_shared_kernels(context));
    CHECK(difference(context.run({{"a", input}}, {"p"}).at("p"), expected, Tolerance{1e-5, 1e-5}) == "");
    CHECK(RuntimeAccess::state(context).executors.front().compiled().device_constants ==
          RuntimeAccess::model(program)->compiled({})->device_constants);
  }
}

TEST_CASE("threads share a Program over more choices and sizes than its caches hold") {
  const Program program = load(R"(g (float[n] x) => (float[] o0, float[] o1, float[] o2, float[] o3, float[] o4) {
    o0 = Add(x, x) o1 = Add(o0, x) o2 = Add(o1, x) o3 = Add(o2, x) o4 = Add(o3, x) })",
                               config_for({"cpu-onednn", "reference"}));
  std::atomic<int> wrong = 0;
  const auto run_all_choices = [&](std::int64_t size) {
    const Tensor ones = Tensor::from({size}, std::vector<float>(size, 1));
    for (unsigned choice = 1; choice < 32; ++choice) {
      std::vector<std::string> names;
      for (unsigned output = 0; output < 5; ++output) {
        if (((choice >> output) & 1U) != 0) {
          names.push_back("o" + std::to_string(output));
        }
      }
      for (const auto& [name, result] : program.run({{"x", ones}}, names)) {
        const std::span<const float> elements = result.tensor().values<const float>();
        wrong += std::ranges::count(elements, static_cast<float>(name[1] - '0' + 2)) != size ? 1 : 0;
      }
    }
  };
  {
    const std::jthread first(run_all_choices, 3);
    const std::jthread second(run_all_choices, 40);
    run_all_choices(7);
  }
  CHECK(wrong == 0);
}

}  // namespace
}  // namespace tenon::testing
