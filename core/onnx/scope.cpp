// Declares and looks up names, and captures outer values.
#include "core/onnx/scope.hpp"

#include "shape_inference/fail.hpp"

namespace tenon::onnx {

ValueId Frame::reach(const Frame& owner, ValueId value) {
  if (&owner == this || value == no_value) {
    return value;
  }
  const ValueId outside = outer_->reach(owner, value);
  const auto [capture, is_new] = captures_.try_emplace(outside);
  if (is_new) {
    capture->second = graph_.add_value(outer_->graph_.values[outside].name);
  }
  return capture->second;
}

std::string Frame::unused_name(const std::string& name) {
  for (; counted_ < graph_.values.size(); ++counted_) {
    names_.try_emplace(graph_.values[counted_].name);
  }
  std::string candidate = name;
  while (names_.contains(candidate)) {
    candidate = fmt::format("{}_{}", name, ++names_[name]);
  }
  return candidate;
}

ValueId Scope::declare(std::string_view name) {
  bind(name, graph().values.size());
  return graph().add_value(body_.prefix.empty() ? std::string(name)
                                                : frame_.unused_name(body_.prefix + std::string(name)));
}

void Scope::bind(std::string_view name, ValueId value) {
  if (name.empty()) {
    invalid("a value has no name");
  }
  if (!values_.emplace(name, value).second) {
    invalid("the value \"{}\" is made twice", name);
  }
}

std::optional<ValueId> Scope::find_here(std::string_view name) const {
  const auto found = values_.find(name);
  return found != values_.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<ValueId> Scope::find(std::string_view name) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
    if (const auto value = scope->find_here(name)) {
      return frame_.reach(scope->frame_, *value);
    }
  }
  return std::nullopt;
}

BoundAttributes Scope::attributes_of(const onnx_NodeProto* node) const {
  BoundAttributes attributes;
  for (const auto* proto : repeated(onnx_NodeProto_attribute, node)) {
    const std::string_view name = text(onnx_AttributeProto_name(proto));
    BoundAttribute attribute{proto, this};
    if (const std::string_view reference = text(onnx_AttributeProto_ref_attr_name(proto)); !reference.empty()) {
      if (body_.prefix.empty()) {
        invalid("attribute \"{}\" refers to \"{}\" outside any function", name, reference);
      }
      const auto argument = body_.arguments.find(reference);
      if (argument == body_.arguments.end()) {
        continue;
      }
      attribute = argument->second;
    }
    if (!attributes.emplace(name, attribute).second) {
      invalid("attribute \"{}\" is given twice", name);
    }
  }
  return attributes;
}

}  // namespace tenon::onnx
