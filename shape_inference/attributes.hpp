// A node's named settings.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "shape_inference/constant.hpp"
#include "tenon/abi/node.h"

namespace tenon {

using Integers = std::vector<std::int64_t>;

/// One value of any ONNX attribute kind. A single value is held as a list of one, a sparse tensor as a
/// dense one, and a graph or a type as its ONNX encoding. Control flow keeps its graphs on the node.
class Attribute {
 public:
  Attribute(std::int64_t value) : kind_(TENON_ATTRIBUTE_INT), values_(Integers{value}) {}
  Attribute(int value) : Attribute(std::int64_t{value}) {}
  Attribute(float value) : kind_(TENON_ATTRIBUTE_FLOAT), values_(std::vector<float>{value}) {}
  Attribute(std::string value) : kind_(TENON_ATTRIBUTE_STRING), values_(std::vector<std::string>{std::move(value)}) {}
  Attribute(const char* value) : Attribute(std::string(value)) {}
  Attribute(ConstantPtr value) : kind_(TENON_ATTRIBUTE_TENSOR), values_(std::vector<ConstantPtr>{std::move(value)}) {}
  Attribute(Integers values, tenon_attribute_kind kind = TENON_ATTRIBUTE_INTS)
      : kind_(kind), values_(std::move(values)) {}
  Attribute(std::vector<float> values, tenon_attribute_kind kind = TENON_ATTRIBUTE_FLOATS)
      : kind_(kind), values_(std::move(values)) {}
  Attribute(std::vector<std::string> values, tenon_attribute_kind kind = TENON_ATTRIBUTE_STRINGS)
      : kind_(kind), values_(std::move(values)) {}
  Attribute(std::vector<ConstantPtr> values, tenon_attribute_kind kind = TENON_ATTRIBUTE_TENSORS)
      : kind_(kind), values_(std::move(values)) {}

  /// The variant's own copy is undefined in libstdc++ if it runs out of memory, since no alternative can be valueless.
  Attribute(const Attribute& other);
  Attribute(Attribute&&) = default;
  Attribute& operator=(const Attribute& other) { return *this = Attribute(other); }
  Attribute& operator=(Attribute&&) = default;
  ~Attribute() = default;

  tenon_attribute_kind kind() const { return kind_; }
  /// The values if they are of this type (int64_t, float, std::string or ConstantPtr), else null.
  template <typename T>
  const std::vector<T>* values() const {
    return std::get_if<std::vector<T>>(&values_);
  }

  /// Floats and tensors are compared bit by bit.
  bool operator==(const Attribute& other) const;
  std::string to_string() const;

 private:
  tenon_attribute_kind kind_;
  std::variant<Integers, std::vector<float>, std::vector<std::string>, std::vector<ConstantPtr>> values_;
};

/// As in "a list of integers".
std::string_view describe(tenon_attribute_kind kind);

/// The typed readers throw an Error that names an attribute that is missing or of another kind.
class Attributes {
 public:
  using Entry = std::pair<std::string, Attribute>;

  Attributes() = default;
  Attributes(std::initializer_list<Entry> entries);

  const Attribute* find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }
  void set(std::string_view name, Attribute value);
  void erase(std::string_view name);

  std::int64_t integer(std::string_view name) const;
  bool flag(std::string_view name) const { return integer(name) != 0; }
  const Integers& integers(std::string_view name) const;
  float number(std::string_view name) const;
  const std::vector<float>& floats(std::string_view name) const;
  const std::string& text(std::string_view name) const;
  const std::vector<std::string>& texts(std::string_view name) const;
  const ConstantPtr& tensor(std::string_view name) const;

  /// In the order of their names.
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

  bool operator==(const Attributes&) const = default;

 private:
  std::vector<Entry> entries_;
};

}  // namespace tenon
