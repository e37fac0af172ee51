// What the operators of ai.onnx.ml share: lists in attributes, rows of features, and the ends of a model.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/ops/math/families.hpp"
#include "core/ops/math/shaping.hpp"

namespace tenon::math {

inline constexpr const char* ml_domain = "ai.onnx.ml";

Define with_post_transform(Define definition);

/// The values of an attribute of integers, floats or strings as a list, or its tensor.
ConstantPtr constant_of(const Attribute& attribute);
/// The same for the one of these attributes that is set and not empty. Throws if none is, or several are.
ConstantPtr one_of(const Attributes& attributes, const std::vector<std::string>& names);

/// A list of numbers, in the element type of `like`.
Term numbers(const Term& like, const std::vector<double>& values);
Term numbers(const Term& like, const Attributes& attributes, std::string_view name);

/// Applies a `post_transform` to each row of scores.
Term transformed(const Term& scores, std::string_view transform);

/// The label of each row's best score. Of equal scores, the first wins.
ValueId best_label(const Term& scores, ConstantPtr labels);
/// A classifier's outputs: the label of each row's best score, and the transformed scores.
std::vector<ValueId> classified(const Term& scores, ConstantPtr labels, std::string_view transform);

}  // namespace tenon::math
