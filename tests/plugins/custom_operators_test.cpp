// What a custom operator can ask of the host, from loading to running.
#include <algorithm>
#include <set>

#include "tenon/kit/definition.hpp"
#include "tests/loader/relay.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

constexpr const char* unary = "x: float32 -> y: float32";

void same_shape(const kit::Rule& rule) { rule.set_shape(0, rule.shape(0)); }

kit::KernelSteps mapping(float (*function)(float)) {
  return {.run = [function](const kit::Call& call) {
    std::ranges::transform(call.input(0).elements<float>(), call.output().data<float>(), function);
  }};
}

template <typename List>
void write_list(const kit::Call& call, const List& values) {
  const std::int64_t count = std::ssize(values);
  std::ranges::copy(values, call.size_output(0, {&count, 1}).template data<float>());
}

void keep_positives(const kit::Call& call) {
  const std::span<const float> x = call.input(0).elements<float>();
  std::vector<float> kept(x.begin(), x.end());
  std::erase_if(kept, [](float element) { return element <= 0; });
  write_list(call, kept);
}

void add_sized_by_data(kit::Registry& registry) {
  registry.add(kit::Definition("test", "Distinct", unary));
  registry.kernel({"test", "Distinct"}, [](const kit::Call& call) {
    const std::span<const float> x = call.input(0).elements<float>();
    write_list(call, std::set<float>(x.begin(), x.end()));
  });
  // It keeps at most `most` elements, or is at fault.
  registry.add(
      kit::Definition("test", "Positives", unary).attribute("most", 4).data_dependent().rule([](const kit::Rule& rule) {
        rule.set_shape(0, {rule.unknown(rule.integer("most"))});
      }));
  registry.kernel({"test", "Positives"}, keep_positives);
}

void add_effects(kit::Registry& registry) {
  registry.add(kit::Definition("test", "RunningSum", unary).stateful().rule(same_shape));
  registry.kernel({"test", "RunningSum"}, [](const kit::Call& call) {
    const std::span<const float> x = call.input(0).elements<float>();
    auto* totals = call.context_state<float>(x.size());
    std::transform(x.begin(), x.end(), totals, totals, std::plus<>());
    std::copy_n(totals, x.size(), call.output().data<float>());
  });
  // Adds one to its input, and gives the old elements.
  registry.add(kit::Definition("test", "Increment", "x&: float32 -> y: float32").rule(same_shape));
  registry.kernel({"test", "Increment"}, [](const kit::Call& call) {
    std::ranges::transform(call.input(0).elements<float>(), call.output().data<float>(), [](float& x) { return x++; });
  });
  registry.add(kit::Definition("test", "Key", "-> y: uint64").random().rule([](const kit::Rule& rule) {
    rule.set_shape(0, {});
  }));
  registry.kernel({"test", "Key"},
                  [](const kit::Call& call) { *call.output().data<std::uint64_t>() = call.random_key(); });
}

std::unique_ptr<kit::Prepared> prepare_median(const kit::Preparation& preparation) {
  preparation.request_scratch(preparation.input(0).byte_size());
  return kit::prepared([](const kit::Call& call) {
    const std::span<float> sorted(call.scratch<float>(), call.input(0).count());
    CHECK(reinterpret_cast<std::uintptr_t>(sorted.data()) % 64 == 0);
    std::ranges::partial_sort_copy(call.input(0).elements<float>(), sorted);
    *call.output().data<float>() = sorted[sorted.size() / 2];
  });
}

void fill_operators(kit::Registry& registry) {
  add_sized_by_data(registry);
  add_effects(registry);
  registry.add(kit::Definition("test", "Median", unary).rule([](const kit::Rule& rule) {
    rule.require_at_least("the length of x", rule.require_rank("x", 0, 1)[0], 1);
    rule.set_shape(0, {});
  }));
  registry.kernel({"test", "Median"}, {.prepare = prepare_median});

  registry.add(kit::Definition("test", "Scale", unary, 1).rule(same_shape));
  registry.kernel({"test", "Scale", 1}, mapping([](float x) { return 2 * x; }));
  registry.add(kit::Definition("test", "Scale", unary, 3).rule(same_shape));
  registry.kernel({"test", "Scale", 3}, mapping([](float x) { return 10 * x; }));

  registry.add(kit::Definition("test", "Negate", unary).rule(same_shape));
  registry.add(kit::Definition("test", "Halve", "x: T -> y: T where T: float")
                   .decomposition([](const kit::Builder& builder, kit::Node node) {
                     const kit::Tensor half = builder.scalar(0.5F, node.input(0).dtype());
                     builder.replace(node.output(), builder.op("Mul", {node.input(0), half}));
                   }));
  registry.add(kit::Definition("test", "Throw", unary).rule(same_shape));
  registry.kernel({"test", "Throw"}, mapping([](float) -> float { throw std::range_error("out of luck"); }));
}

void fill_kernels(kit::Registry& registry) {
  registry.kernel({"test", "Negate"}, mapping([](float x) { return -x; }));
}

Config with_plugins() {
  static const std::string operators = relay(kit::plugin<fill_operators>("operators", nullptr, nullptr));
  static const std::string kernels = relay(kit::plugin<fill_kernels>("kernels", nullptr, nullptr));
  Config config = config_for();
  config.plugins = {kernels, operators};
  return config;
}

std::string text_of(Context& context, const char* x) { return to_text(context.run({{"x", value(x)}}).at("y")); }
std::string text_of(const char* expected) { return to_text(value(expected)); }

TEST_CASE("a definition and its kernel can come from different plugins, in either order") {
  Config config = with_plugins();
  for (int order = 0; order < 2; ++order) {
    std::ranges::reverse(config.plugins);
    check_runs({{"y = test.Negate(x)", {"float[2] {1, -2}"}, {"float[2] {-1, 2}"}}}, config);
  }
  config.plugins.erase(config.plugins.begin());
  check_refusals({{"y = test.Negate(x)", {"float[2] {1, -2}"}, "Negate"}}, config);
}

TEST_CASE("with no rule, the kernel sizes its output") {
  check_runs({{"y = test.Distinct(x)", {"float[2, 2] {3, 1, 3, 2}"}, {"float[3] {1, 2, 3}"}},
              {"y = test.Distinct(x)", {"float[0] {}"}, {"float[0] {}"}},
              {"h = test.Distinct(x) y = Concat<axis = 0>(h, h)", {"float[3] {5}"}, {"float[2] {5, 5}"}}},
             with_plugins());
}

TEST_CASE("a size that depends on data follows each call, within the rule's bound") {
  const Program program =
      load("g (float[N] x) => (float[] y) { h = test.Positives(x) y = test.Scale(h) }", with_plugins());
  CHECK(program.outputs().at(0).shape.value().size() == 1);
  Context context = program.make_context();
  CHECK(text_of(context, "float[5] {1, -1, 2, 0, 3}") == text_of("float[3] {2, 4, 6}"));
  CHECK(text_of(context, "float[5] {0}") == text_of("float[0] {}"));
  CHECK_ERROR("Positives", text_of(context, "float[5] {1}"));
  CHECK(text_of(context, "float[5] {0, 1, 1, 1, 1}") == text_of("float[4] {2}"));
}

TEST_CASE("a model gets the newest version of an operator that its opset allows") {
  const auto importing = [](int version) {
    return R"(<ir_version: 8, opset_import: ["" : 18, "test" : )" + std::to_string(version) +
           "]> g (float x) => (float y) { y = test.Scale(x) }";
  };
  check_runs({{importing(1), {"float {1}"}, {"float {2}"}},
              {importing(2), {"float {1}"}, {"float {2}"}},
              {importing(3), {"float {1}"}, {"float {10}"}},
              {importing(9), {"float {1}"}, {"float {10}"}}},
             with_plugins());
}

TEST_CASE("state is kept between the calls of one Context, until it is reset") {
  const Program program = load("g (float[N] x) => (float[N] y) { y = test.RunningSum(x) }", with_plugins());
  Context first = program.make_context();
  Context second = program.make_context();
  CHECK(text_of(first, "float[1] {1}") == text_of("float[1] {1}"));
  CHECK(text_of(first, "float[1] {2}") == text_of("float[1] {3}"));
  CHECK(text_of(second, "float[1] {7}") == text_of("float[1] {7}"));
  CHECK(text_of(first, "float[2] {1, 5}") == text_of("float[2] {4, 5}"));
  first.reset();
  CHECK(text_of(first, "float[2] {1, 1}") == text_of("float[2] {1, 1}"));
}

TEST_CASE("a stateful node is neither folded nor merged") {
  Context context = load(R"(g (float x) => (float y) <float one = {1}> {
                              a = test.RunningSum(one) b = test.RunningSum(one) y = Sum(a, b, x) })",
                         with_plugins())
                        .make_context();
  CHECK(text_of(context, "float {0}") == text_of("float {2}"));
  CHECK(text_of(context, "float {0}") == text_of("float {4}"));
}

TEST_CASE("a mutated input changes for the caller and for later nodes, but not for earlier ones") {
  const Program program = load(R"(g (float[2] x) => (float[2] before, float[2] after) {
                                    before = test.Scale(x) unread = test.Increment(x) after = test.Scale(x) })",
                               with_plugins());
  const Tensor x = tensor("float[2] {1, 2}");
  const std::vector<Value> outputs = run(program, {x});
  CHECK(to_text(outputs.at(0)) == text_of("float[2] {2, 4}"));
  CHECK(to_text(outputs.at(1)) == text_of("float[2] {4, 6}"));
  CHECK(to_text(x) == text_of("float[2] {2, 3}"));
}

TEST_CASE("a weight cannot be mutated") {
  CHECK_ERROR("constant", run(load("g () => (float y) <float w = {1}> { y = test.Increment(w) }", with_plugins()), {}));
}

TEST_CASE("scratch memory is the kernel's own") {
  check_runs({{"m = test.Median(x) y = Sub(x, m)", {"float[5] {9, 1, 4, 7, 2}"}, {"float[5] {5, -3, 0, 3, -2}"}}},
             with_plugins());
  check_refusals({{"y = test.Median(x)", {"float[0] {}"}, "the length of x must be at least 1, got 0"}},
                 with_plugins());
}

TEST_CASE("random keys differ by node, call and seed, and not by the number of threads") {
  const auto keys = [](std::uint64_t seed, int threads) {
    Config config = with_plugins();
    config.seed = seed;
    config.threads = threads;
    Context context = load("g () => (uint64 a, uint64 b) { a = test.Key() b = test.Key() }", config).make_context();
    std::vector<std::uint64_t> drawn;
    for (int call = 0; call < 2; ++call) {
      for (const auto& [name, key] : context.run({})) {
        drawn.push_back(key.tensor().values<std::uint64_t>()[0]);
      }
    }
    context.reset();
    CHECK(context.run({}).at("a").tensor().values<std::uint64_t>()[0] == drawn[0]);
    return drawn;
  };
  std::set<std::uint64_t> distinct;
  for (const std::uint64_t seed : {1, 2}) {
    const std::vector<std::uint64_t> drawn = keys(seed, 1);
    CHECK((drawn == keys(seed, 3)));
    distinct.insert(drawn.begin(), drawn.end());
  }
  CHECK(distinct.size() == 8);
}

TEST_CASE("an operator with a decomposition needs no kernel") {
  check_runs({{"y = test.Halve(x)", {"double[2] {1, 6}"}, {"double[2] {0.5, 3}"}}}, with_plugins());
}

TEST_CASE("a plugin's operator wins over the model's function of the same name") {
  const std::string model = R"(<ir_version: 8, opset_import: ["" : 18, "test" : 1]>
      g (float x) => (float y) { y = test.Scale(x) }
      <domain: "test", opset_import: ["" : 18]>
      Scale (a) => (b) { b = Neg(a) })";
  check_runs({{model, {"float {3}"}, {"float {-3}"}}});
  check_runs({{model, {"float {3}"}, {"float {6}"}}}, with_plugins());
}

TEST_CASE("a kernel's exception becomes an error that names the node") {
  for (const char* words : {"out of luck", "Throw"}) {
    check_refusals({{"y = test.Throw(x)", {"float {1}"}, words}}, with_plugins());
  }
}

void fill_misfits(kit::Registry& registry) {
  for (const char* name : {"Later", "Elsewhere", "Unprepared", "Uncreated"}) {
    registry.add(kit::Definition("test", name, unary, 1).rule(same_shape));
  }
  registry.kernel({"test", "Later", 2}, mapping([](float x) { return x; }));
  registry.kernel({"tset", "Elsewhere"}, mapping([](float x) { return x; }));
  registry.kernel({"test", "Unprepared"}, {.prepare = [](const kit::Preparation&) { return nullptr; }});
  registry.kernel({"test", "Uncreated"}, {.create = [](kit::Node, void*) { return nullptr; }});
}

TEST_CASE("a kernel that does not fit its operator, or makes nothing, is named as the cause") {
  Config config = config_for();
  config.plugins = {relay(kit::plugin<fill_misfits>("misfits", nullptr, nullptr))};
  check_refusals({{"y = test.Later(x)", {"float {1}"}, "is written for revision 2, and the node needs 1"},
                  {"y = test.Elsewhere(x)", {"float {1}"}, "is of the domain tset, and the node of test"},
                  {"y = test.Unprepared(x)", {"float {1}"}, "prepare returned null"},
                  {"y = test.Uncreated(x)", {"float {1}"}, "create returned null"}},
                 config);
}

void fill_two_entries(kit::Registry& registry) {
  registry.kernel({"test", "Median"}, {.prepare = prepare_median, .run = keep_positives});
}

TEST_CASE("a kernel with a step that would never be called is refused") {
  Config config = config_for();
  config.plugins = {relay(kit::plugin<fill_two_entries>("two-entries", nullptr, nullptr))};
  CHECK_ERROR("the kernel for Median sets more than one of create, prepare and run", Runtime{config});
}

}  // namespace
}  // namespace tenon::testing
