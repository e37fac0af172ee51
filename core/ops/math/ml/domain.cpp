// Attributes as constants, and the transforms that turn scores into answers.
#include "core/ops/math/ml/domain.hpp"

#include <fmt/ranges.h>

#include <numbers>

namespace tenon::math {
namespace {

/// A softmax that leaves out the scores which are zero.
Term softmax_of_nonzero(const Term& scores) {
  const Term powers = (scores - scores.then("ReduceMax", {scores.integers({1})})).then("Exp");
  const Term kept = where(scores.then("Abs") > 1e-7, powers, scores.number(0));
  return kept / kept.then("ReduceSum", {scores.integers({1})});
}

/// By Winitzki's approximation of the inverse error function, as ONNX's reference has it.
Term probit(const Term& probability) {
  constexpr double fit = 0.147;
  const Term x = (2 * probability) - 1;
  const Term logarithm = (x.number(1) - (x * x)).then("Log");
  const Term middle = (0.5 * logarithm) + (2 / (std::numbers::pi * fit));
  const Term square = ((middle * middle) - (logarithm / fit)).then("Sqrt") - middle;
  return std::numbers::sqrt2 * (x.then("Sign") * square.then("Relu").then("Sqrt"));
}

}  // namespace

Define with_post_transform(Define definition) {
  return definition.choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
}

ConstantPtr constant_of(const Attribute& attribute) {
  if (const auto* integers = attribute.values<std::int64_t>()) {
    return Constant::copy_of(DType::int64, {std::ssize(*integers)}, integers->data());
  }
  if (const auto* floats = attribute.values<float>()) {
    return Constant::copy_of(DType::float32, {std::ssize(*floats)}, floats->data());
  }
  if (const auto* texts = attribute.values<std::string>()) {
    std::vector<tenon_string> elements;
    for (const std::string& text : *texts) {
      elements.push_back({text.data(), text.size()});
    }
    return Constant::copy_of(DType::string, {std::ssize(elements)}, elements.data());
  }
  if (attribute.kind() != TENON_ATTRIBUTE_TENSOR) {
    invalid("an attribute must be a list or a tensor, got {}", describe(attribute.kind()));
  }
  return attribute.values<ConstantPtr>()->front();
}

ConstantPtr one_of(const Attributes& attributes, const std::vector<std::string>& names) {
  std::vector<ConstantPtr> found;
  for (const std::string& name : names) {
    const ConstantPtr values = attributes.has(name) ? constant_of(*attributes.find(name)) : nullptr;
    if (values && values->count() > 0) {
      found.push_back(values);
    }
  }
  if (found.size() != 1) {
    invalid("exactly one of {} must be set, got {}", fmt::join(names, ", "), found.size());
  }
  return found.front();
}

Term numbers(const Term& like, const std::vector<double>& values) {
  return {like.builder(), like.builder().constant(Constant::from_doubles(like.dtype(), {std::ssize(values)}, values))};
}

Term numbers(const Term& like, const Attributes& attributes, std::string_view name) {
  const std::vector<float>& values = attributes.floats(name);
  return numbers(like, {values.begin(), values.end()});
}

Term transformed(const Term& scores, std::string_view transform) {
  if (transform == "SOFTMAX") {
    return scores.then("Softmax");
  }
  if (transform == "LOGISTIC") {
    return scores.then("Sigmoid");
  }
  if (transform == "SOFTMAX_ZERO") {
    return softmax_of_nonzero(scores);
  }
  return transform == "PROBIT" ? probit(scores) : scores;
}

ValueId best_label(const Term& scores, ConstantPtr labels) {
  const Term best = scores.then("ArgMax", {}, {{"axis", 1}, {"keepdims", 0}});
  return scores.builder().op("Gather", {scores.builder().constant(std::move(labels)), best.id()});
}

std::vector<ValueId> classified(const Term& scores, ConstantPtr labels, std::string_view transform) {
  // Scores that are equal in float32, the type of the output, tie.
  const Term rounded = scores.as(DType::float32);
  return {best_label(rounded, std::move(labels)), transformed(rounded, transform).id()};
}

}  // namespace tenon::math
