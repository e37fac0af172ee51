// Mapping labels to labels: LabelEncoder, and the operators that become one.
#include <limits>
#include <numeric>

#include "core/ops/math/ml/domain.hpp"
#include "shape_inference/rules/math/classical.hpp"

namespace tenon::math {
namespace {

constexpr std::int64_t every_opset = std::numeric_limits<std::int64_t>::max();

Attributes table(ConstantPtr keys, ConstantPtr values, ConstantPtr fallback) {
  return {
      {"keys_tensor", std::move(keys)}, {"values_tensor", std::move(values)}, {"default_tensor", std::move(fallback)}};
}

ValueId look_up(Builder& builder, ValueId labels, Attributes attributes) {
  return builder.add(
      {.domain = ml_domain, .op = "LabelEncoder", .inputs = {labels}, .attributes = std::move(attributes)}, 1)[0];
}

ConstantPtr positions(std::int64_t count) {
  Integers values(count);
  std::iota(values.begin(), values.end(), 0);
  return constant_of(values);
}

/// What a key that is not in the table gives, where the values are of this type.
ConstantPtr fallback_for(DType dtype, const Attributes& attributes) {
  if (attributes.has("default_tensor")) {
    return attributes.tensor("default_tensor");
  }
  if (dtype == DType::string) {
    return constant_of(attributes.has("default_string") ? attributes.text("default_string") : "_Unused");
  }
  if (is_float(dtype)) {
    const std::vector<double> number{attributes.has("default_float") ? attributes.number("default_float") : -0.0};
    return Constant::from_doubles(dtype, {1}, number);
  }
  const Integers integer{attributes.has("default_int64") ? attributes.integer("default_int64") : -1};
  return Constant::from_integers(dtype, {1}, integer);
}

void gather_table(Builder& /*builder*/, Node& node) {
  const auto spellings = [](const std::string& role) -> std::vector<std::string> {
    return {role + "_tensor", role + "_strings", role + "_int64s", role + "_floats"};
  };
  const ConstantPtr values = one_of(node.attributes, spellings("values"));
  const Attributes tensors =
      table(one_of(node.attributes, spellings("keys")), values, fallback_for(values->dtype(), node.attributes));
  for (const auto& names :
       {spellings("keys"), spellings("values"), {"default_string", "default_float", "default_int64"}}) {
    for (const std::string& name : names) {
      node.attributes.erase(name);
    }
  }
  for (const auto& [name, tensor] : tensors) {
    node.attributes.set(name, tensor);
  }
}

/// From strings to their numbers or back, as the input's type says.
std::vector<ValueId> map_categories(Builder& builder, const Node& node, ConstantPtr keys, ConstantPtr values) {
  if (builder.dtype(node.input(0)) != DType::string) {
    std::swap(keys, values);
  }
  return {look_up(builder, node.input(0), table(keys, values, fallback_for(values->dtype(), node.attributes)))};
}

std::vector<ValueId> category_mapper(Builder& builder, const Node& node) {
  return map_categories(builder, node, one_of(node.attributes, {"cats_strings"}),
                        one_of(node.attributes, {"cats_int64s"}));
}

std::vector<ValueId> first_label_encoder(Builder& builder, const Node& node) {
  const ConstantPtr classes = one_of(node.attributes, {"classes_strings"});
  return map_categories(builder, node, classes, positions(classes->count()));
}

std::vector<ValueId> one_hot_encoder(Builder& builder, const Node& node) {
  const ConstantPtr categories = one_of(node.attributes, {"cats_int64s", "cats_strings"});
  const Term x(builder, node.input(0));
  const Term labels = x.dtype() == DType::string ? x : x.as(DType::int64);
  const Term all(builder, builder.constant(positions(categories->count())));
  const Attributes indices = table(categories, positions(categories->count()), constant_of(categories->count()));
  Term index(builder, look_up(builder, labels.id(), indices));
  if (!node.attributes.flag("zeros")) {
    // An unknown category has the index past the last, which Gather refuses.
    index = all.then("Gather", {index});
  }
  return {index.then("Unsqueeze", {x.integers({-1})}).then("Equal", {all}).as(DType::float32).id()};
}

Define define_category_map(OpRegistry& registry, const char* name) {
  return registry.define_in(ml_domain, name, "X: string|int64 -> Y: string|int64")
      .optional("default_int64", TENON_ATTRIBUTE_INT)
      .optional("default_string", TENON_ATTRIBUTE_STRING);
}

}  // namespace

void define_ml_labels(OpRegistry& registry) {
  define_category_map(registry, "CategoryMapper")
      .required("cats_int64s", TENON_ATTRIBUTE_INTS)
      .required("cats_strings", TENON_ATTRIBUTE_STRINGS)
      .lowered(category_mapper);
  define_category_map(registry, "LabelEncoder")
      .required("classes_strings", TENON_ATTRIBUTE_STRINGS)
      .lowered(first_label_encoder);
  registry.define_in(ml_domain, "LabelEncoder", "X: number|string -> Y: number|string", 2)
      .required("keys_tensor", TENON_ATTRIBUTE_TENSOR)
      .required("values_tensor", TENON_ATTRIBUTE_TENSOR)
      .required("default_tensor", TENON_ATTRIBUTE_TENSOR)
      .upgrade(every_opset, gather_table)
      .rule(rules::label_encoder)
      .form(
          "The table is always in `keys_tensor`, `values_tensor` and `default_tensor`. NaN is a key like any other, "
          "and the last of equal keys wins.");
  registry.define_in(ml_domain, "OneHotEncoder", "X: number|string -> Y: float32")
      .optional("cats_int64s", TENON_ATTRIBUTE_INTS)
      .optional("cats_strings", TENON_ATTRIBUTE_STRINGS)
      .attribute("zeros", 1)
      .lowered(one_hot_encoder);
}

}  // namespace tenon::math
