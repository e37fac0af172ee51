// An attribute that a plugin makes: a default in a schema, or a setting of a new node.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tenon/abi/node.h"

namespace tenon::kit {

/// Owns its name and values. Copies share them.
class Attribute {
 public:
  template <std::integral Integer>
  Attribute(std::string name, Integer value)
      : Attribute(std::move(name), TENON_ATTRIBUTE_INT, {.ints{static_cast<std::int64_t>(value)}}) {}
  Attribute(std::string name, float value) : Attribute(std::move(name), TENON_ATTRIBUTE_FLOAT, {.floats{value}}) {}
  Attribute(std::string name, std::string value)
      : Attribute(std::move(name), TENON_ATTRIBUTE_STRING, {.texts{std::move(value)}}) {}
  Attribute(std::string name, std::span<const std::int64_t> values)
      : Attribute(std::move(name), TENON_ATTRIBUTE_INTS, {.ints{values.begin(), values.end()}}) {}
  Attribute(std::string name, std::span<const float> values)
      : Attribute(std::move(name), TENON_ATTRIBUTE_FLOATS, {.floats{values.begin(), values.end()}}) {}
  Attribute(std::string name, std::vector<std::string> values)
      : Attribute(std::move(name), TENON_ATTRIBUTE_STRINGS, {.texts = std::move(values)}) {}

  const tenon_attribute* raw() const { return &kept_->table; }

 private:
  friend class Definition;

  struct Values {
    std::vector<std::int64_t> ints = {};
    std::vector<float> floats = {};
    std::vector<std::string> texts = {};
  };
  struct Kept {
    std::string name;
    Values values;
    std::vector<tenon_string> strings;
    tenon_attribute table{};
  };

  Attribute(std::string name, tenon_attribute_kind kind, Values values) : kept_(std::make_shared<Kept>()) {
    kept_->name = std::move(name);
    const Values& held = kept_->values = std::move(values);
    for (const std::string& text : held.texts) {
      kept_->strings.push_back({text.data(), text.size()});
    }
    kept_->table = {
        .size = sizeof(tenon_attribute),
        .name = kept_->name.c_str(),
        .kind = kind,
        .count = held.ints.size() + held.floats.size() + held.texts.size(),
        .ints = held.ints.data(),
        .floats = held.floats.data(),
        .strings = kept_->strings.data(),
        .tensors = nullptr,
    };
  }

  std::shared_ptr<Kept> kept_;
};

namespace detail {

/// The ABI's pointers for a list of attributes, tensors or nodes.
template <typename View>
auto handles(const std::vector<View>& views) {
  std::vector<decltype(views[0].raw())> pointers;
  pointers.reserve(views.size());
  for (const View& view : views) {
    pointers.push_back(view.raw());
  }
  return pointers;
}

}  // namespace detail
}  // namespace tenon::kit
