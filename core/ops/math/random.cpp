// Random draws, and Dropout, which is one only while training.
#include "shape_inference/rules/math/random.hpp"

#include <array>

#include "core/ops/math/families.hpp"
#include "core/ops/math/old_forms.hpp"

namespace tenon::math {
namespace {

constexpr std::string_view dropout_signature =
    "data: T, ratio?: float|float8, training_mode?: bool -> output: T, mask?: bool where T: float|float8";

ConstantPtr truth(Integers shape) {
  return Constant::from_integers(DType::boolean, std::move(shape), std::array<std::int64_t, 1>{1});
}

bool may_train(const Builder& builder, const Node& node) {
  return node.input(2) != no_value && builder.type(node.input(2)).contents != std::vector<Dim>{0};
}

std::vector<ValueId> dropout(Builder& builder, const Node& node) {
  if (may_train(builder, node)) {
    return builder.add(
        {.domain = "tenon", .op = "TrainingDropout", .inputs = node.inputs, .attributes = node.attributes},
        node.outputs.size());
  }
  std::vector<ValueId> results(node.outputs.size(), no_value);
  results[0] = builder.op("Identity", {node.input(0)});
  if (node.output(1) != no_value) {
    results[1] = builder.op("ConstantOfShape", {builder.op("Shape", {node.input(0)})}, {{"value", truth({1})}});
  }
  return results;
}

/// Before opset 10 the mask had the type of the data, and before opset 7 a node could ask for training.
std::vector<ValueId> old_dropout(Builder& builder, const Node& node) {
  std::vector<ValueId> inputs{node.input(0)};
  if (!node.attributes.flag("is_test")) {
    inputs.push_back(builder.scalar(node.attributes.number("ratio"), DType::float32));
    inputs.push_back(builder.constant(truth({})));
  }
  std::vector<ValueId> results = builder.ops("Dropout", std::move(inputs), node.outputs.size());
  if (results.size() > 1) {
    results[1] = builder.cast(results[1], builder.dtype(node.input(0)));
  }
  return results;
}

Define define_draw(OpRegistry& registry, const char* name, std::string_view signature, std::int64_t since_version = 1) {
  return registry.define(name, signature, since_version)
      .optional("seed", TENON_ATTRIBUTE_FLOAT)
      .random()
      .form("The output has the element type to draw.");
}

void define_distribution(OpRegistry& registry, const std::string& name, const Attributes& parameters) {
  Define sized = define_draw(registry, name.c_str(), "-> output: float");
  sized.required("shape", TENON_ATTRIBUTE_INTS).attribute("dtype", TENON_FLOAT32).rule(rules::random_reals);
  Define like = define_draw(registry, (name + "Like").c_str(), "input: any -> output: float");
  like.optional("dtype", TENON_ATTRIBUTE_INT).rule(rules::random_reals);
  for (const auto& [parameter, fallback] : parameters) {
    sized.attribute(parameter, fallback);
    like.attribute(parameter, fallback);
  }
}

}  // namespace

void define_random(OpRegistry& registry) {
  define_distribution(registry, "RandomNormal", {{"mean", 0.0F}, {"scale", 1.0F}});
  define_distribution(registry, "RandomUniform", {{"low", 0.0F}, {"high", 1.0F}});
  define_draw(registry, "Bernoulli", "input: float -> output: number|bool", 15)
      .optional("dtype", TENON_ATTRIBUTE_INT)
      .rule(rules::bernoulli);
  define_draw(registry, "Multinomial", "input: float -> output: int32|int64", 7)
      .attribute("dtype", TENON_INT32)
      .attribute("sample_size", 1)
      .rule(rules::multinomial);

  registry.define("Dropout", "data: T -> output: T, mask?: T where T: float")
      .attribute("is_test", 1)
      .attribute("ratio", 0.5F)
      .upgrade(6, drop_consumed_inputs)
      .lowered(old_dropout);
  registry.define("Dropout", dropout_signature, 10)
      .optional("seed", TENON_ATTRIBUTE_INT)
      .was_attribute(12, "ratio", 1)
      .lowered(dropout);
  registry.define_in("tenon", "TrainingDropout", dropout_signature)
      .optional("seed", TENON_ATTRIBUTE_INT)
      .rule(rules::dropout)
      .random()
      .form("A Dropout whose `training_mode` is given, and may be true. Any other Dropout becomes an Identity.");
}

}  // namespace tenon::math
