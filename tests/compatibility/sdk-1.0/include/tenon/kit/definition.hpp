// An operator's definition, one clause at a time. This header holds all that a custom operator needs.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "tenon/abi/plugin.h"
#include "tenon/kit/attribute.hpp"
#include "tenon/kit/builder.hpp"
#include "tenon/kit/registry.hpp"
#include "tenon/kit/rule.hpp"

namespace tenon::kit {

/// For Registry::add. See abi/definition.h for the signature, and for when each function is called.
class Definition {
 public:
  Definition(std::string domain, std::string name, std::string signature, std::int64_t since_version = 1)
      : domain_(std::move(domain)),
        name_(std::move(name)),
        signature_(std::move(signature)),
        since_version_(since_version) {}

  Definition& description(std::string text) {
    description_ = std::move(text);
    return *this;
  }

  /// An attribute with a default, which also gives its kind. For an empty default, use `optional`.
  template <typename Value>
  Definition& attribute(std::string name, const Value& fallback) {
    attributes_.emplace_back(std::move(name), fallback);
    return *this;
  }
  Definition& required(std::string name, tenon_attribute_kind kind) {
    attributes_.push_back(Attribute(std::move(name), kind, {}));
    return *this;
  }
  Definition& optional(const std::string& name, tenon_attribute_kind kind) { return required(name + "?", kind); }

  /// Checks attributes, by calling `invalid`. Conditions on sizes belong in the rule.
  Definition& validator(std::function<void(Node)> validate) {
    validate_ = std::move(validate);
    return *this;
  }
  Definition& rule(std::function<void(const Rule&)> infer) {
    infer_ = std::move(infer);
    return *this;
  }
  /// Must replace each of the node's outputs. With no rule, it also gives their shapes.
  Definition& decomposition(std::function<void(const Builder&, Node)> decompose) {
    decompose_ = std::move(decompose);
    return *this;
  }

  /// The kernel sizes the outputs for which the rule has `unknown` sizes.
  Definition& data_dependent() { return with_flag(TENON_OP_DATA_DEPENDENT); }
  /// The kernel uses Call::context_state.
  Definition& stateful() { return with_flag(TENON_OP_STATEFUL); }
  /// The kernel uses Call::random_key.
  Definition& random() { return with_flag(TENON_OP_RANDOM); }

 private:
  friend class Registry;

  tenon_status offer(const tenon_host* /*host*/, tenon_registry* registry, tenon_error* error) {
    const auto attributes = detail::handles(attributes_);
    const tenon_definition table{
        .size = sizeof(tenon_definition),
        .domain = domain_.c_str(),
        .name = name_.c_str(),
        .since_version = since_version_,
        .description = description_.c_str(),
        .signature = signature_.c_str(),
        .attribute_count = attributes.size(),
        .attributes = attributes.data(),
        .flags = flags_,
        .user = this,
        .validate = validate_ ? call_validator : nullptr,
        .infer = infer_ ? call_rule : nullptr,
        .decompose = decompose_ ? call_decomposition : nullptr,
    };
    return registry->add_definition(registry, &table, error);
  }

  Definition& with_flag(std::uint64_t flag) {
    flags_ |= flag;
    return *this;
  }

  static tenon_status call_validator(void* user, const tenon_node* node, tenon_error* error) {
    return guard(error, [&] { static_cast<const Definition*>(user)->validate_(Node(node)); });
  }
  static tenon_status call_rule(void* user, tenon_rule* shapes, tenon_error* error) {
    return guard(error, [&] { static_cast<const Definition*>(user)->infer_(Rule(shapes)); });
  }
  static tenon_status call_decomposition(void* user, const tenon_node* node, tenon_builder* builder,
                                         tenon_error* error) {
    return guard(error, [&] { static_cast<const Definition*>(user)->decompose_({builder, error}, Node(node)); });
  }

  std::string domain_;
  std::string name_;
  std::string signature_;
  std::int64_t since_version_;
  std::string description_;
  std::vector<Attribute> attributes_;
  std::uint64_t flags_ = 0;
  std::function<void(Node)> validate_;
  std::function<void(const Rule&)> infer_;
  std::function<void(const Builder&, Node)> decompose_;
};

}  // namespace tenon::kit
