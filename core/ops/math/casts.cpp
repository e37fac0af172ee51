// Changes of element type.
#include <algorithm>
#include <array>
#include <string_view>

#include "core/ops/math/families.hpp"
#include "shape_inference/rules/math/elementwise.hpp"

namespace tenon::math {
namespace {

/// Before opset 6, `to` was the name of the type.
void number_the_target(Builder& /*builder*/, Node& node) {
  constexpr std::array<std::string_view, 13> names_from_one{"FLOAT",  "UINT8",  "INT8",   "UINT16", "INT16",
                                                            "INT32",  "INT64",  "STRING", "BOOL",   "FLOAT16",
                                                            "DOUBLE", "UINT32", "UINT64"};
  const Attribute* target = node.attributes.find("to");
  if (target == nullptr || target->kind() != TENON_ATTRIBUTE_STRING) {
    return;
  }
  const auto* found = std::find(names_from_one.begin(), names_from_one.end(), node.attributes.text("to"));
  if (found == names_from_one.end()) {
    invalid("to must name an element type, such as FLOAT, got \"{}\"", node.attributes.text("to"));
  }
  node.attributes.set("to", std::int64_t{found - names_from_one.begin()} + 1);
}

std::vector<ValueId> cast_like(Builder& builder, const Node& node) {
  Attributes attributes = node.attributes;
  attributes.set("to", static_cast<std::int64_t>(builder.dtype(node.input(1))));
  return {builder.op("Cast", {node.input(0)}, std::move(attributes))};
}

Define with_rounding(Define definition) {
  return definition.attribute("saturate", 1).choice("round_mode", {"up", "down", "nearest"});
}

}  // namespace

void define_casts(OpRegistry& registry) {
  with_float6_revision(with_rounding(registry.define("Cast", "input: any|float6 -> output: any|float6")))
      .required("to", TENON_ATTRIBUTE_INT)
      .upgrade(6, number_the_target)
      .rule(rules::cast)
      .form(
          "The output's element type is `to`. A float is truncated toward zero, and an integer keeps its lowest bits.");
  with_rounding(registry.define("CastLike", "input: any|float6, target_type: T -> output: T where T: any|float6", 15))
      .lowered(cast_like);
}

}  // namespace tenon::math
