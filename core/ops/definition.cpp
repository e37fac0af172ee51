// The clauses that define an operator.
#include "core/ops/definition.hpp"

#include <algorithm>
#include <utility>

namespace tenon {
namespace {

ValueId constant_for(Builder& builder, const Node& node, const std::string& name, tenon_attribute_kind kind) {
  switch (kind) {
    case TENON_ATTRIBUTE_INT:
      return builder.constant(Constant::from_integers(DType::int64, {}, Integers{node.attributes.integer(name)}));
    case TENON_ATTRIBUTE_INTS: return builder.integers(node.attributes.integers(name));
    case TENON_ATTRIBUTE_FLOAT:
      if (node.input(0) == no_value) {
        invalid("input 0 is missing");
      }
      return builder.scalar(node.attributes.number(name), builder.dtype(node.input(0)));
    case TENON_ATTRIBUTE_FLOATS: {
      const std::vector<float>& floats = node.attributes.floats(name);
      return builder.constant(
          Constant::copy_of(DType::float32, {static_cast<std::int64_t>(floats.size())}, floats.data()));
    }
    default: invalid("attribute \"{}\" must hold numbers, got {}", name, describe(kind));
  }
}

}  // namespace

std::int64_t Definition::revision_for(const Builder& types, const Node& node) const {
  std::int64_t count = std::ssize(later_revisions);
  while (count > 0 && !later_revisions[count - 1].is_needed(types, node)) {
    --count;
  }
  return revision + count;
}

bool Definition::has_effects() const {
  return is_stateful || std::any_of(signature.inputs.begin(), signature.inputs.end(),
                                    [](const Operand& input) { return input.is_mutated; });
}

Define& Define::attribute(std::string name, Attribute fallback) {
  const tenon_attribute_kind kind = fallback.kind();
  definition_.attributes.push_back({.name = std::move(name), .kind = kind, .fallback = std::move(fallback)});
  return *this;
}

Define& Define::choice(std::string name, std::vector<std::string> words) {
  attribute(std::move(name), words.at(0));
  definition_.attributes.back().choices = std::move(words);
  return *this;
}

Define& Define::optional(std::string name, tenon_attribute_kind kind) {
  definition_.attributes.push_back({.name = std::move(name), .kind = kind});
  return *this;
}

Define& Define::required(std::string name, tenon_attribute_kind kind) {
  definition_.attributes.push_back({.name = std::move(name), .kind = kind, .is_required = true});
  return *this;
}

Define& Define::upgrade(std::int64_t before, std::function<void(Builder&, Node&)> apply) {
  std::vector<Upgrade>& upgrades = definition_.upgrades;
  const auto later =
      std::find_if(upgrades.begin(), upgrades.end(), [before](const Upgrade& other) { return other.before > before; });
  upgrades.insert(later, {before, std::move(apply)});
  return *this;
}

Define& Define::was_attribute(std::int64_t before, std::string name, std::size_t input) {
  return upgrade(before, [name = std::move(name), input](Builder& builder, Node& node) {
    const Attribute* attribute = node.attributes.find(name);
    if (attribute == nullptr) {
      return;
    }
    if (node.input(input) != no_value) {
      invalid("\"{}\" is given both as an attribute and as input {}", name, input);
    }
    const ValueId value = constant_for(builder, node, name, attribute->kind());
    node.inputs.resize(std::max(node.inputs.size(), input + 1), no_value);
    node.inputs[input] = value;
    node.attributes.erase(name);
  });
}

Define& Define::rule(ShapeRule shape_rule) {
  definition_.rule = std::move(shape_rule);
  return *this;
}

Define& Define::decomposition(Decomposition decompose) {
  definition_.decomposition = std::move(decompose);
  return *this;
}

Define& Define::lowered(Decomposition decompose) {
  return decomposition(std::move(decompose)).execution(Execution::lowered);
}

Define& Define::form(std::string text) {
  definition_.form = std::move(text);
  return *this;
}

Define& Define::revision(std::string change, RevisionTest is_needed) {
  definition_.later_revisions.push_back({std::move(change), std::move(is_needed)});
  return *this;
}

Define& Define::execution(Execution who) {
  definition_.execution = who;
  return *this;
}

Define& Define::data_dependent() {
  definition_.is_data_dependent = true;
  return *this;
}

Define& Define::random() {
  definition_.is_random = true;
  return *this;
}

Define& Define::heavy() {
  definition_.is_heavy = true;
  return *this;
}

Define with_float6_revision(Define definition) {
  return definition.revision("`float6` operands.", [](const Builder& types, const Node& node) {
    return bits_of(types.dtype(node.input(0))) == 6 || bits_of(types.dtype(node.output())) == 6;
  });
}

}  // namespace tenon
