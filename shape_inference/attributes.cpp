// Looks up, compares and prints a node's settings.
#include "shape_inference/attributes.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

bool same_item(std::int64_t left, std::int64_t right) { return left == right; }
bool same_item(float left, float right) {
  return std::bit_cast<std::uint32_t>(left) == std::bit_cast<std::uint32_t>(right);
}
bool same_item(const std::string& left, const std::string& right) { return left == right; }
bool same_item(const ConstantPtr& left, const ConstantPtr& right) { return left->same_as(*right); }

std::string item_text(std::int64_t item) { return std::to_string(item); }
std::string item_text(float item) { return fmt::format("{}", item); }
std::string item_text(const std::string& item) { return fmt::format("{:?}", item); }
std::string item_text(const ConstantPtr& item) { return fmt::format("{}{}", item->dtype(), item->shape()); }

bool is_single(tenon_attribute_kind kind) {
  return kind <= TENON_ATTRIBUTE_GRAPH || kind == TENON_ATTRIBUTE_SPARSE_TENSOR || kind == TENON_ATTRIBUTE_TYPE;
}

template <typename Entries>
auto position_of(Entries& entries, std::string_view name) {
  return std::lower_bound(entries.begin(), entries.end(), name,
                          [](const Attributes::Entry& entry, std::string_view key) { return entry.first < key; });
}

template <typename T>
const std::vector<T>& read(const Attributes& attributes, std::string_view name, tenon_attribute_kind kind) {
  const Attribute* attribute = attributes.find(name);
  if (attribute == nullptr) {
    invalid("attribute \"{}\" is missing", name);
  }
  const std::vector<T>* values = attribute->values<T>();
  if (attribute->kind() != kind || values == nullptr) {
    invalid("attribute \"{}\" must be {}, got {}", name, describe(kind), describe(attribute->kind()));
  }
  if (is_single(kind) && values->size() != 1) {
    invalid("attribute \"{}\" must be {}, got {} values", name, describe(kind), values->size());
  }
  return *values;
}

}  // namespace

Attribute::Attribute(const Attribute& other)
    : kind_(other.kind_),
      values_(std::visit([](const auto& list) { return decltype(values_)(list); }, other.values_)) {}

bool Attribute::operator==(const Attribute& other) const {
  const auto same_items = [&other]<typename T>(const std::vector<T>& mine) {
    const std::vector<T>* theirs = other.values<T>();
    return theirs != nullptr && std::equal(mine.begin(), mine.end(), theirs->begin(), theirs->end(),
                                           [](const T& left, const T& right) { return same_item(left, right); });
  };
  return kind_ == other.kind_ && std::visit(same_items, values_);
}

std::string Attribute::to_string() const {
  if (kind_ == TENON_ATTRIBUTE_GRAPH || kind_ == TENON_ATTRIBUTE_GRAPHS || kind_ >= TENON_ATTRIBUTE_TYPE) {
    return std::string(describe(kind_));
  }
  std::string text;
  std::visit(
      [&text](const auto& items) {
        for (const auto& item : items) {
          text += text.empty() ? "" : ", ";
          text += item_text(item);
        }
      },
      values_);
  return is_single(kind_) ? text : "[" + text + "]";
}

std::string_view describe(tenon_attribute_kind kind) {
  switch (kind) {
    case TENON_ATTRIBUTE_FLOAT: return "a float";
    case TENON_ATTRIBUTE_INT: return "an integer";
    case TENON_ATTRIBUTE_STRING: return "a string";
    case TENON_ATTRIBUTE_TENSOR: return "a tensor";
    case TENON_ATTRIBUTE_GRAPH: return "a graph";
    case TENON_ATTRIBUTE_FLOATS: return "a list of floats";
    case TENON_ATTRIBUTE_INTS: return "a list of integers";
    case TENON_ATTRIBUTE_STRINGS: return "a list of strings";
    case TENON_ATTRIBUTE_TENSORS: return "a list of tensors";
    case TENON_ATTRIBUTE_GRAPHS: return "a list of graphs";
    case TENON_ATTRIBUTE_SPARSE_TENSOR: return "a sparse tensor";
    case TENON_ATTRIBUTE_SPARSE_TENSORS: return "a list of sparse tensors";
    case TENON_ATTRIBUTE_TYPE: return "a type";
    case TENON_ATTRIBUTE_TYPES: return "a list of types";
    default: return "a value of no known kind";
  }
}

Attributes::Attributes(std::initializer_list<Entry> entries) {
  for (const auto& [name, value] : entries) {
    set(name, value);
  }
}

const Attribute* Attributes::find(std::string_view name) const {
  const auto entry = position_of(entries_, name);
  return entry != entries_.end() && entry->first == name ? &entry->second : nullptr;
}

void Attributes::set(std::string_view name, Attribute value) {
  const auto entry = position_of(entries_, name);
  if (entry != entries_.end() && entry->first == name) {
    entry->second = std::move(value);
  } else {
    entries_.emplace(entry, std::string(name), std::move(value));
  }
}

void Attributes::erase(std::string_view name) {
  const auto entry = position_of(entries_, name);
  if (entry != entries_.end() && entry->first == name) {
    entries_.erase(entry);
  }
}

std::int64_t Attributes::integer(std::string_view name) const {
  return read<std::int64_t>(*this, name, TENON_ATTRIBUTE_INT).front();
}

const Integers& Attributes::integers(std::string_view name) const {
  return read<std::int64_t>(*this, name, TENON_ATTRIBUTE_INTS);
}

float Attributes::number(std::string_view name) const {
  return read<float>(*this, name, TENON_ATTRIBUTE_FLOAT).front();
}

const std::vector<float>& Attributes::floats(std::string_view name) const {
  return read<float>(*this, name, TENON_ATTRIBUTE_FLOATS);
}

const std::string& Attributes::text(std::string_view name) const {
  return read<std::string>(*this, name, TENON_ATTRIBUTE_STRING).front();
}

const std::vector<std::string>& Attributes::texts(std::string_view name) const {
  return read<std::string>(*this, name, TENON_ATTRIBUTE_STRINGS);
}

const ConstantPtr& Attributes::tensor(std::string_view name) const {
  return read<ConstantPtr>(*this, name, TENON_ATTRIBUTE_TENSOR).front();
}

}  // namespace tenon
