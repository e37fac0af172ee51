// Plugins' shape rules and decompositions, with no backend: what they infer, and what happens to nonsense.
#include <array>
#include <utility>

#include "core/infer/static_inferer.hpp"
#include "core/loader/plugins.hpp"
#include "core/onnx/import.hpp"
#include "tenon/kit/definition.hpp"
#include "tests/loader/relay.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

using PluginRule = std::function<void(const kit::Rule&)>;

kit::Definition subject(const char* signature = "x: float32, n?!: int64 -> y: float32") {
  return {"test", "Subject", signature};
}

const kit::Definition* next_definition = nullptr;

template <std::size_t Number>
void add_next_definition(kit::Registry& registry) {
  registry.add(*next_definition);
}

/// The kit fills each plugin once per process, so each definition takes one that is still unused.
template <std::size_t... Numbers>
std::string plugin_with(const kit::Definition& definition, std::index_sequence<Numbers...> /*all*/) {
  static constexpr std::array tables{kit::plugin<add_next_definition<Numbers>>("private", nullptr, nullptr)...};
  static std::size_t used = 0;
  next_definition = &definition;
  return relay(tables.at(used++));
}

/// The type of y in a model of these nodes, over x and an int64 list `fed`.
std::string type_under(const kit::Definition& definition, const std::string& nodes = "y = test.Subject(x)") {
  const std::string file = plugin_with(definition, std::make_index_sequence<48>());
  const Config config;
  const Host host(1, LogLevel::off);
  Plugins plugins(host, config);
  plugins.load(file);
  const std::string model = model_bytes("g (float[N, 6] x, int64[2] fed) => (float[] y) {" + nodes + "}");
  const TypedGraph typed = infer(import_onnx_bytes(model, plugins.operators()), plugins.operators());
  return typed.graph.type(typed.graph.outputs.at(0)).to_string();
}

TEST_CASE("a rule computes with symbolic sizes") {
  CHECK(type_under(subject().rule([](const kit::Rule& rule) {
          const kit::Dim rows = rule.size(0, 0);
          const kit::Dim six = rule.size(0, -1);
          rule.set_shape(0, {(2 * rows) + 1, (rows * six) / 3, six % 4, min(six, 2), max(7, six), six - 6, 5});
        })) == "float32[2*N + 1, 2*N, 2, 2, 7, 0, 5]");
  CHECK(type_under(subject().rule([](const kit::Rule& rule) {
          rule.set_shape(0, broadcast({rule.number(4), rule.number(1), rule.number(1)}, rule.shape(0)));
        })) == "float32[4, N, 6]");
}

TEST_CASE("a rule reads symbolic values, and waits for those that are fed") {
  const auto reads = subject().rule([](const kit::Rule& rule) { rule.set_shape(0, {rule.element(1, 0) * 3}); });
  CHECK(type_under(reads, "n = Shape(x) y = test.Subject(x, n)") == "float32[3*N]");
  CHECK(type_under(reads, "y = test.Subject(x, fed)") == "float32[...]");
}

TEST_CASE("a rule may settle an element type from an attribute") {
  const auto typed =
      subject("x: float32 -> y: int").required("to", TENON_ATTRIBUTE_INT).rule([](const kit::Rule& rule) {
        rule.set_shape(0, {});
        rule.set_dtype(0, static_cast<DType>(rule.integer("to")));
      });
  CHECK(type_under(typed, "y = test.Subject<to = 3>(x)") == "int8[]");
  CHECK_ERROR("the element type float32, which the signature rules out",
              type_under(typed, "y = test.Subject<to = 1>(x)"));
  CHECK_ERROR("the unknown element type 77", type_under(typed, "y = test.Subject<to = 77>(x)"));
  CHECK_ERROR("gave output 0 no element type",
              type_under(subject("x: float32 -> y: int").rule([](const kit::Rule& rule) { rule.set_shape(0, {}); })));
}

TEST_CASE("a rule sees attributes of every kind, with their defaults") {
  const auto definition = subject()
                              .attribute("sizes", std::vector<std::int64_t>{1, 2})
                              .attribute("words", std::vector<std::string>{"a", "bcd"})
                              .attribute("weights", std::vector<float>{4})
                              .optional("table", TENON_ATTRIBUTE_TENSOR)
                              .rule([](const kit::Rule& rule) {
                                rule.set_shape(0, {rule.integers("sizes")[1], std::ssize(rule.texts("words")[1]),
                                                   static_cast<std::int64_t>(rule.reals("weights")[0]),
                                                   rule.has("table") ? rule.tensor("table").data<int>()[0] : 0});
                              });
  CHECK(type_under(definition) == "float32[2, 3, 4, 0]");
  CHECK(type_under(definition, "y = test.Subject<sizes = [0, 7], table = int32[1] {9}>(x)") == "float32[7, 3, 4, 9]");
}

TEST_CASE("each kind of nonsense from a rule has its own message, which names the plugin") {
  static constexpr std::int64_t not_a_size = 0;
  static const auto* const foreign = reinterpret_cast<const tenon_dim*>(&not_a_size);
  static constexpr const tenon_dim* null = nullptr;
  const auto shaped = [](std::int64_t rank, const tenon_dim* const* dims) {
    return [=](const kit::Rule& rule) { rule.raw_rule()->api->set_shape(rule.raw_rule(), 0, rank, dims); };
  };
  const std::initializer_list<std::pair<PluginRule, std::string>> rows = {
      {[](const kit::Rule&) {}, "gave output 0 no shape"},
      {[](const kit::Rule& rule) { rule.set_shape(0, {rule.size(0, 1) - 9}); }, "gave output 0 the negative size -3"},
      {[](const kit::Rule& rule) { rule.set_shape(1, {}); }, "set output 1, which the signature does not have"},
      {[](const kit::Rule& rule) { rule.size(1, 0); }, "read input 1, which the node does not have"},
      {[](const kit::Rule& rule) { rule.element(0, 0); }, "read the elements of x, which is no integer input"},
      {[](const kit::Rule& rule) { rule.unknown(); }, "left a size unknown, but the operator is not"},
      {[](const kit::Rule& rule) { kit::detail::apply(rule.number(1), 50, 1); }, "used the unknown operation 50"},
      {shaped(1, &foreign), "used a size that the host did not give it"},
      {shaped(1, &null), "used a null size"},
      {shaped(-1, nullptr), "gave output 0 the rank -1"},
      {shaped(2, nullptr), "gave output 0 the rank 2 and no sizes"},
  };
  for (const auto& [rule, words] : rows) {
    CHECK_ERROR("the shape rule of plugin \"private\" " + words, type_under(subject().rule(rule)));
  }
}

TEST_CASE("what a rule finds wrong with a model reads like any other fault") {
  const std::initializer_list<std::pair<PluginRule, const char*>> rows = {
      {[](const kit::Rule& rule) { rule.require_at_most("width", rule.size(0, 1), 4); },
       "width must be at most 4, got 6\n  x float32[N, 6]"},
      {[](const kit::Rule& rule) { rule.size(0, 1) / 0; }, "cannot divide 6 by 0"},
      {[](const kit::Rule& rule) { rule.size(0, 1) * INT64_MAX; }, "overflow"},
      {[](const kit::Rule& rule) { broadcast(rule.size(0, 1), 4); }, "broadcast"},
      {[](const kit::Rule&) { kit::invalid("no good"); }, "no good"},
  };
  for (const auto& [rule, words] : rows) {
    CHECK_ERROR(words, type_under(subject().rule(rule)));
  }
}

TEST_CASE("a decomposition gives the shapes of an operator that has no rule") {
  const auto doubled = subject().decomposition([](const kit::Builder& builder, kit::Node node) {
    builder.replace(node.output(), builder.op("Concat", {node.input(0), node.input(0)}, {{"axis", 0}}));
  });
  CHECK(type_under(doubled) == "float32[2*N, 6]");
  CHECK_ERROR("checked first",
              type_under(kit::Definition(doubled).validator([](kit::Node) { kit::invalid("checked first"); })));
}

TEST_CASE("an unsound decomposition is refused") {
  using Decomposition = std::function<void(const kit::Builder&, kit::Node)>;
  const std::initializer_list<std::pair<Decomposition, const char*>> rows = {
      {[](const kit::Builder&, kit::Node) {}, "the decomposition of plugin \"private\" did not replace output 0"},
      {[](const kit::Builder& builder, kit::Node node) { builder.op("Identity", {node.output()}); },
       "the new nodes read a value that the old nodes make"},
      {[](const kit::Builder& builder, kit::Node node) { builder.replace(node.input(0), node.input(0)); },
       "only an output of the old nodes can be replaced"},
      {[](const kit::Builder& builder, kit::Node node) { builder.op("Absent", {node.input(0)}); }, "Absent"},
      {[](const kit::Builder& builder, kit::Node node) { builder.node("test", "Subject", {node.input(0)}); },
       "decomposition"},
      {[](const kit::Builder& builder, kit::Node node) { builder.replace(node.output(), builder.integers({1})); },
       "gave output 0 the element type int64, which the signature rules out"},
  };
  for (const auto& [decomposition, words] : rows) {
    INFO(std::string(words));
    CHECK_ERROR(words, type_under(subject().decomposition(decomposition)));
  }
}

}  // namespace
}  // namespace tenon::testing
