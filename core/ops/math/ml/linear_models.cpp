// Linear regression and classification, spelled in standard operators.
#include "core/ops/math/ml/domain.hpp"

namespace tenon::math {
namespace {

bool has_intercepts(const Node& node) {
  return node.attributes.has("intercepts") && !node.attributes.floats("intercepts").empty();
}

Term linear_scores(Builder& builder, const Node& node, std::int64_t targets) {
  const std::int64_t coefficients = std::ssize(node.attributes.floats("coefficients"));
  if (targets < 1 || coefficients % targets != 0) {
    invalid("there must be as many coefficients for each of the {} targets, got {} in all", targets, coefficients);
  }
  const Term x = as_rows(Term(builder, node.input(0)).widened());
  std::vector<Term> operands{
      numbers(x, node.attributes, "coefficients").then("Reshape", {x.integers({targets, coefficients / targets})})};
  if (has_intercepts(node)) {
    operands.push_back(numbers(x, node.attributes, "intercepts"));
  }
  return x.then("Gemm", operands, {{"transB", 1}});
}

std::vector<ValueId> regress(Builder& builder, const Node& node) {
  const Term scores = linear_scores(builder, node, node.attributes.integer("targets"));
  return {transformed(scores, node.attributes.text("post_transform")).as(DType::float32).id()};
}

std::vector<ValueId> classify(Builder& builder, const Node& node) {
  const ConstantPtr labels = one_of(node.attributes, {"classlabels_ints", "classlabels_strings"});
  if (labels->count() < 2) {
    unsupported("a classifier needs at least 2 labels, got {}", labels->count());
  }
  // Two classes may share one score, which is that of the second.
  const bool has_one_score =
      labels->count() == 2 && has_intercepts(node) && node.attributes.floats("intercepts").size() == 1;
  const Term scores = linear_scores(builder, node, has_one_score ? 1 : labels->count());
  return classified(has_one_score ? scores * numbers(scores, {-1, 1}) : scores, labels,
                    node.attributes.text("post_transform"));
}

Define define_linear(OpRegistry& registry, const char* name, std::string_view signature) {
  return with_post_transform(registry.define_in(ml_domain, name, signature))
      .required("coefficients", TENON_ATTRIBUTE_FLOATS)
      .optional("intercepts", TENON_ATTRIBUTE_FLOATS);
}

}  // namespace

void define_ml_linear_models(OpRegistry& registry) {
  define_linear(registry, "LinearRegressor", "X: number -> Y: float32").attribute("targets", 1).lowered(regress);
  define_linear(registry, "LinearClassifier", "X: number -> Y: string|int64, Z: float32")
      .optional("classlabels_ints", TENON_ATTRIBUTE_INTS)
      .optional("classlabels_strings", TENON_ATTRIBUTE_STRINGS)
      .attribute("multi_class", 0)
      .lowered(classify);
}

}  // namespace tenon::math
