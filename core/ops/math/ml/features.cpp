// Selecting, filling in and scaling features, spelled in standard operators.
#include <cmath>

#include "core/ops/math/ml/domain.hpp"

namespace tenon::math {
namespace {

/// Values that are one for all features, or one for each.
Term per_feature(const Term& x, const ConstantPtr& values) {
  const ConstantPtr shaped = values->count() == 1 ? values->reshaped({}) : values;
  return Term(x.builder(), x.builder().constant(shaped)).as(x.dtype());
}

Term extract_features(const Term& x, const Node& node) {
  const Term indices = Term(x.builder(), node.input(1)).then("Reshape", {x.integers({-1})});
  return (x.builder().rank(x.id()) == 1 ? as_rows(x) : x).then("Gather", {indices}, {{"axis", -1}});
}

Term binarize(const Term& x, const Node& node) { return x.widened() > node.attributes.number("threshold"); }

Term impute(const Term& x, const Node& node) {
  const bool is_floating = is_float(x.dtype());
  const Term filling =
      per_feature(x, one_of(node.attributes, {is_floating ? "imputed_value_floats" : "imputed_value_int64s"}));
  if (is_floating && std::isnan(node.attributes.number("replaced_value_float"))) {
    return where(x.then("IsNaN"), filling, x);
  }
  const Term replaced =
      per_feature(x, one_of(node.attributes, {is_floating ? "replaced_value_float" : "replaced_value_int64"}));
  return where(x.then("Equal", {replaced}), filling, x);
}

std::vector<ValueId> scale(Builder& builder, const Node& node) {
  const Term x = Term(builder, node.input(0)).widened();
  const Term centred = x - per_feature(x, one_of(node.attributes, {"offset"}));
  return {(centred * per_feature(x, one_of(node.attributes, {"scale"}))).as(DType::float32).id()};
}

std::vector<ValueId> normalize(Builder& builder, const Node& node) {
  const Term x = Term(builder, node.input(0)).widened();
  const std::string& norm = node.attributes.text("norm");
  const Term divisor = x.then(norm == "MAX" ? "ReduceMax" : "Reduce" + norm, {x.integers({-1})});
  return {(x / where(divisor.then("Equal", {x.number(0)}), x.number(1), divisor)).as(DType::float32).id()};
}

/// Each input is cut or padded with zeros to the width that `inputdimensions` gives it.
std::vector<ValueId> join_features(Builder& builder, const Node& node) {
  const Integers& widths = node.attributes.integers("inputdimensions");
  if (widths.size() != node.inputs.size()) {
    invalid("inputdimensions must have a size for each of the {} inputs, got {}", node.inputs.size(), widths.size());
  }
  std::vector<ValueId> parts;
  for (std::size_t input = 0; input < widths.size(); ++input) {
    const Term x = as_rows(Term(builder, node.input(input)).as(DType::float32));
    const Term missing = x.integers({widths[input]}) - x.then("Shape", {}, {{"start", 1}});
    parts.push_back(x.then("Pad", {x.integers({0, 0, 0}).then("Concat", {missing}, {{"axis", 0}})}).id());
  }
  return {builder.op("Concat", std::move(parts), {{"axis", 1}})};
}

}  // namespace

void define_ml_features(OpRegistry& registry) {
  constexpr std::string_view keeps_type = "X: T -> Y: T where T: number";
  constexpr std::string_view makes_floats = "X: number -> Y: float32";
  registry.define_in(ml_domain, "ArrayFeatureExtractor", "X: T, Y: int64 -> Z: T where T: number|string")
      .lowered(formula(extract_features));
  registry.define_in(ml_domain, "Binarizer", keeps_type).attribute("threshold", 0.0F).lowered(formula(binarize));
  registry.define_in(ml_domain, "Imputer", keeps_type)
      .optional("imputed_value_floats", TENON_ATTRIBUTE_FLOATS)
      .optional("imputed_value_int64s", TENON_ATTRIBUTE_INTS)
      .attribute("replaced_value_float", 0.0F)
      .attribute("replaced_value_int64", 0)
      .lowered(formula(impute));
  registry.define_in(ml_domain, "Scaler", makes_floats)
      .attribute("offset", std::vector<float>{0})
      .attribute("scale", std::vector<float>{1})
      .lowered(scale);
  registry.define_in(ml_domain, "Normalizer", makes_floats).choice("norm", {"MAX", "L1", "L2"}).lowered(normalize);
  registry.define_in(ml_domain, "FeatureVectorizer", "X...: number -> Y: float32")
      .required("inputdimensions", TENON_ATTRIBUTE_INTS)
      .lowered(join_features);
}

}  // namespace tenon::math
