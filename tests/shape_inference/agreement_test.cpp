// Inferring on symbols and then substituting equals inferring on real sizes, for every rule.
#include "tests/shape_inference/agreement.hpp"

#include <doctest/doctest.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "core/infer/static_inferer.hpp"
#include "core/onnx/import.hpp"
#include "tests/shape_inference/property.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/onnx_text.hpp"
#include "tests/support/tensors.hpp"

namespace tenon::testing {
namespace {

using RealSizes = std::map<std::string, DimRange>;

const OpRegistry& builtin_operators() {
  static const OpRegistry registry;
  return registry;
}

Graph model_of(const AgreementRow& row) {
  std::vector<FreeValue> values;
  values.reserve(row.inputs.size());
  for (const std::string_view input : row.inputs) {
    values.push_back({std::string(input), input.ends_with('}') ? tensor(input) : Tensor()});
  }
  return import_onnx_bytes(
      is_bare(row.model) ? model_around(row.model, values, row.opset) : model_bytes(row.model, row.opset),
      builtin_operators());
}

/// Small sizes and equal sizes are where the corners are.
RealSizes draw_sizes(const SymbolTable& symbols, std::int64_t largest) {
  RealSizes sizes;
  std::int64_t size = 1;
  for (const InputSymbol& input : symbols.inputs) {
    const std::int64_t manner = draw(0, 3);
    size = manner == 0 ? size : draw(0, manner == 1 ? 2 : largest);
    sizes.emplace(input.label.empty() ? input.symbol.to_string() : input.label, DimRange{size, size});
  }
  return sizes;
}

/// A symbolic inference, with real sizes put in the place of its input symbols.
class Substituted {
 public:
  Substituted(const TypedGraph& typed, const RealSizes& sizes, bool may_be_open)
      : typed_(typed), may_be_open_(may_be_open) {
    for (const InputSymbol& input : typed.symbols.inputs) {
      bindings_.push_back(sizes.at(input.label.empty() ? input.symbol.to_string() : input.label).low);
    }
  }

  bool meets_assumptions() const {
    return std::ranges::none_of(typed_.assumptions, [&](const Condition& condition) { return fails(condition); });
  }

  /// What the first check that fails says.
  std::optional<std::string> refusal() const {
    for (const Check& check : typed_.graph.checks) {
      if (fails(check.requirement.condition)) {
        return check.requirement.message();
      }
    }
    return std::nullopt;
  }

  /// Whether a rule runs again on the real sizes, and may refuse them then.
  bool checks_later() const { return may_be_open_ && std::ranges::any_of(typed_.graph.nodes, &Node::is_open); }

  /// Empty if every value of the file and every fact agree.
  std::string difference(const Graph& real, std::size_t file_values) const {
    for (ValueId value = 0; value < file_values; ++value) {
      if (!agrees(typed_.graph.type(value), real.type(value))) {
        const auto text = [](const ValueType& type) {
          return type.to_string() + to_string(type.contents.value_or(Shape()));
        };
        return fmt::format("{} is {}, but really {}", real.values[value].name, text(typed_.graph.type(value)),
                           text(real.type(value)));
      }
    }
    for (const Node& node : typed_.graph.nodes) {
      const auto twin = std::ranges::find(real.nodes, node.outputs, &Node::outputs);
      if (twin != real.nodes.end() && twin->op == node.op && !node.is_open && !agrees(node.facts, twin->facts)) {
        return fmt::format("the facts of {} are {}, but really {}", node.op, text_of(node.facts), text_of(twin->facts));
      }
    }
    return {};
  }

 private:
  static std::string text_of(const std::vector<Fact>& facts) {
    std::string text;
    for (const Fact& fact : facts) {
      text += fact.name + to_string(fact.values);
    }
    return text;
  }

  template <typename Sizes>
  bool is_bound(const Sizes& sizes) const {
    bool bound = true;
    sizes.for_each_symbol([&](const Symbol& symbol) { bound = bound && typed_.symbols.is_input(symbol); });
    return bound;
  }

  bool fails(const Condition& condition) const { return is_bound(condition) && !condition.holds(bindings_); }

  bool agrees(const Dim& symbolic, const Dim& real) const {
    if (is_bound(symbolic)) {
      return real == symbolic.evaluate(bindings_);
    }
    const Interval bounds = symbolic.bounds();
    return !real.is_constant() || (may_be_open_ && bounds.low <= real.constant() && real.constant() <= bounds.high);
  }

  bool agrees(const Fact& symbolic, const Fact& real) const {
    return symbolic.name == real.name && symbolic.is_list == real.is_list && agrees(symbolic.values, real.values);
  }

  template <typename T>
  bool agrees(const std::vector<T>& symbolic, const std::vector<T>& real) const {
    return std::ranges::equal(symbolic, real,
                              [this](const T& left, const T& right) { return this->agrees(left, right); });
  }

  /// Real sizes may make a tensor small enough to carry contents that the symbolic one cannot.
  bool agrees(const ValueType& symbolic, const ValueType& real) const {
    // In a sequence, a negative size claims nothing.
    const auto sizes_agree = [&](const Dim& size, const Dim& real_size) {
      return (symbolic.is_sequence && size == -1) || agrees(size, real_size);
    };
    const bool shapes_agree = symbolic.shape
                                  ? real.shape && std::ranges::equal(*symbolic.shape, *real.shape, sizes_agree)
                                  : !real.shape || may_be_open_;
    return symbolic.dtype == real.dtype && shapes_agree &&
           (!symbolic.contents || (real.contents && agrees(*symbolic.contents, *real.contents)));
  }

  const TypedGraph& typed_;
  bool may_be_open_;
  std::vector<std::int64_t> bindings_;
};

std::string disagreement(const Substituted& symbolic, const Graph& model, const Graph& real, const std::string& error) {
  const std::optional<std::string> refusal = symbolic.refusal();
  if (error != no_error) {
    return refusal || symbolic.checks_later() ? "" : "only real inference refuses: " + error;
  }
  return refusal ? "only symbolic inference refuses: " + *refusal : symbolic.difference(real, model.values.size());
}

void check_row(const AgreementRow& row) {
  const Graph model = model_of(row);
  const TypedGraph assuming = infer(model, builtin_operators());
  const TypedGraph cautious = infer(model, builtin_operators(), {}, {.makes_assumptions = false});
  bool is_ever_accepted = false;
  check_property(200, [&] {
    const RealSizes sizes = draw_sizes(assuming.symbols, row.largest);
    Graph real;
    const std::string error = error_of([&] { real = infer(model, builtin_operators(), sizes).graph; });
    is_ever_accepted = is_ever_accepted || error == no_error;

    const Substituted usual(assuming, sizes, row.may_be_open);
    std::string fault = usual.meets_assumptions() ? disagreement(usual, model, real, error) : "";
    if (fault.empty()) {
      fault = disagreement({cautious, sizes, true}, model, real, error);
    }
    for (const auto& [name, size] : fault.empty() ? RealSizes() : sizes) {
      fault += fmt::format("; {} = {}", name, size.low);
    }
    return fault;
  });
  CHECK_MESSAGE(is_ever_accepted, "every draw of sizes is refused");
}

void check_rows(const std::vector<AgreementRow>& rows) {
  for (const AgreementRow& row : rows) {
    INFO(fmt::format("{}\n  on {}", row.model, fmt::join(row.inputs, ", ")));
    CHECK_EQ(error_of([&] { check_row(row); }), no_error);
  }
}

}  // namespace

TEST_CASE("agreement: tensor") { check_rows(tensor_rows()); }
TEST_CASE("agreement: math") { check_rows(math_rows()); }
TEST_CASE("agreement: nn") { check_rows(nn_rows()); }
TEST_CASE("agreement: flow") { check_rows(flow_rows()); }
TEST_CASE("agreement: sparse") { check_rows(sparse_rows()); }

TEST_CASE("every rule has an agreement row") {
  std::set<const Definition*> covered;
  for (const std::vector<AgreementRow>& rows : {tensor_rows(), math_rows(), nn_rows(), flow_rows(), sparse_rows()}) {
    for (const AgreementRow& row : rows) {
      for (const Node& node : model_of(row).nodes) {
        covered.insert(builtin_operators().find(node.domain, node.op, node.opset));
      }
    }
  }
  std::vector<std::string> left_out;
  for (const Definition& definition : builtin_operators().definitions()) {
    if (definition.rule && !covered.contains(&definition)) {
      left_out.push_back(fmt::format("{}-{}", definition.name, definition.since_version));
    }
  }
  CHECK_MESSAGE(left_out.empty(), fmt::format("no row has {}", fmt::join(left_out, ", ")));
}

}  // namespace tenon::testing
