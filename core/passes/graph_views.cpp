#include "core/passes/graph_views.hpp"

namespace tenon {

std::span<const ValueId> kernel_inputs(const Node& node) {
  return std::span(node.inputs).first(node.fused ? node.fused->input_count : node.inputs.size());
}

const tenon_tensor* GraphViews::tensor(ValueId value, const TypeSource& types) {
  if (value == no_value) {
    return nullptr;
  }
  const auto known = tensors_.find(value);
  return known != tensors_.end()
             ? &known->second
             : &tensors_.try_emplace(value, types.type(value), value, types.is_result(value)).first->second;
}

const tenon_node* GraphViews::node(const Node& node, const TypeSource& types) {
  const auto views_of = [&](std::span<const ValueId> values) {
    std::vector<const tenon_tensor*> views;
    views.reserve(values.size());
    for (const ValueId value : values) {
      views.push_back(tensor(value, types));
    }
    return views;
  };
  std::vector<const tenon_node*> members;
  for (const std::size_t position : node.fused ? std::span(node.fused->members) : std::span<const std::size_t>()) {
    members.push_back(this->node(node.body[position], types));
  }
  return &nodes_.emplace_back(node, types.facts(node), views_of(kernel_inputs(node)), views_of(node.outputs), host_,
                              std::move(members));
}

}  // namespace tenon
