// Old explicit broadcasting, as NumPy's.
#include "core/ops/math/old_forms.hpp"

namespace tenon::math {

void drop_consumed_inputs(Builder& /*builder*/, Node& node) { node.attributes.erase("consumed_inputs"); }

void drop_broadcast_attributes(Builder& builder, Node& node) {
  if (node.attributes.has("broadcast") && node.attributes.flag("broadcast") && node.attributes.has("axis")) {
    align_second_input(builder, node, node.attributes.integer("axis"));
  }
  node.attributes.erase("broadcast");
  node.attributes.erase("axis");
}

void align_second_input(Builder& builder, Node& node, std::int64_t axis) {
  if (node.input(0) == no_value || node.input(1) == no_value) {
    return;
  }
  if (!builder.type(node.input(0)).shape || !builder.type(node.input(1)).shape) {
    unsupported("before opset 7, broadcasting along axis {} needs inputs whose ranks are known at load", axis);
  }
  const std::int64_t rank = builder.rank(node.input(0));
  const std::int64_t second_rank = builder.rank(node.input(1));
  if (second_rank == 0) {
    return;
  }
  const std::int64_t spanned = rank - Rule::axis(axis, rank);
  if (second_rank > spanned) {
    invalid("an input of rank {} does not fit at axis {} of one of rank {}", second_rank, axis, rank);
  }
  Integers trailing;
  for (std::int64_t added = second_rank; added < spanned; ++added) {
    trailing.push_back(added);
  }
  if (!trailing.empty()) {
    node.inputs[1] = builder.op("Unsqueeze", {node.input(1), builder.integers(trailing)});
  }
}

}  // namespace tenon::math
