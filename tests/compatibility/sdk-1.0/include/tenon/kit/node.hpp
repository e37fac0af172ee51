// A view of a node: its operands, attributes and constants.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "tenon/abi/node.h"
#include "tenon/kit/guard.hpp"
#include "tenon/kit/host.hpp"
#include "tenon/kit/tensor.hpp"

namespace tenon::kit {

class Node {
 public:
  Node() = default;
  explicit Node(const tenon_node* node) : node_(node) {}

  explicit operator bool() const { return node_ != nullptr; }
  bool operator==(const Node&) const = default;

  std::string_view name() const { return node_->name; }
  std::string_view domain() const { return node_->domain; }
  std::string_view op() const { return node_->op; }
  /// Whether there is a node, and it is this standard operator.
  bool is(std::string_view standard_op) const { return node_ != nullptr && op() == standard_op && domain().empty(); }
  Host host() const { return Host(node_->host); }

  std::size_t input_count() const { return node_->input_count; }
  std::size_t output_count() const { return node_->output_count; }
  /// An operand that is omitted, or past the end, tests as false.
  Tensor input(std::size_t index) const { return Tensor(index < input_count() ? node_->inputs[index] : nullptr); }
  Tensor output(std::size_t index = 0) const {
    return Tensor(index < output_count() ? node_->outputs[index] : nullptr);
  }

  /// The members of a fused node, as its pass listed them.
  std::size_t member_count() const { return node_->member_count; }
  Node member(std::size_t index) const { return Node(node_->members[index]); }

  /// Whether an attribute is set or has a default, or a resolved fact is known yet.
  bool has(const char* key) const { return node_->api->attribute(node_, key) != nullptr; }
  std::span<const std::int64_t> integers(const char* key) const { return list(key, &tenon_attribute::ints); }
  std::int64_t integer(const char* key) const { return single(key, &tenon_attribute::ints); }
  bool flag(const char* key) const { return integer(key) != 0; }
  std::span<const float> reals(const char* key) const { return list(key, &tenon_attribute::floats); }
  float real(const char* key) const { return single(key, &tenon_attribute::floats); }
  std::string_view text(const char* key) const {
    const tenon_string& value = single(key, &tenon_attribute::strings);
    return {value.data, value.length};
  }
  std::vector<std::string_view> texts(const char* key) const {
    std::vector<std::string_view> values;
    for (const tenon_string& value : list(key, &tenon_attribute::strings)) {
      values.emplace_back(value.data, value.length);
    }
    return values;
  }
  /// A tensor attribute, whose data can be read.
  Tensor tensor(const char* key) const { return Tensor(single(key, &tenon_attribute::tensors)); }

  /// The elements of a constant operand, of this node or of a member. Any other operand is unsupported.
  template <typename T>
  std::span<const T> constant(Tensor operand) const {
    detail::Reason reason;
    const void* data = nullptr;
    check(node_->api->constant(node_, operand.raw(), &data, &reason), &reason);
    return {static_cast<const T*>(data), operand.byte_size() / sizeof(T)};
  }
  /// The same with no copy, at any address: pack large weights from here, then `evict` them.
  const std::byte* constant_unaligned(Tensor operand) const {
    return static_cast<const std::byte*>(node_->api->constant_unaligned(node_, operand.raw()));
  }
  void evict(Tensor operand, std::size_t offset, std::size_t bytes) const {
    node_->api->evict(node_, operand.raw(), offset, bytes);
  }
  void evict(Tensor operand) const { evict(operand, 0, operand.byte_size()); }

  /// Whether two sizes, known or symbolic, are equal on every call. Negative axes count from the end.
  bool same_size(Tensor left, std::int64_t left_axis, Tensor right, std::int64_t right_axis) const {
    return node_->api->same_dim(dim(left, left_axis), dim(right, right_axis)) != 0;
  }
  bool same_shape(Tensor left, Tensor right) const {
    bool same = left.rank() >= 0 && left.rank() == right.rank();
    for (std::int64_t axis = 0; same && axis < left.rank(); ++axis) {
      same = same_size(left, axis, right, axis);
    }
    return same;
  }

  const tenon_node* raw() const { return node_; }

 private:
  const tenon_dim* dim(Tensor operand, std::int64_t axis) const {
    return node_->api->dim(node_, operand.raw(), axis < 0 ? axis + operand.rank() : axis);
  }

  template <typename T>
  std::span<const T> list(const char* key, const T* tenon_attribute::* field) const {
    const tenon_attribute* attribute = node_->api->attribute(node_, key);
    if (attribute == nullptr || (attribute->count > 0 && attribute->*field == nullptr)) {
      failed(op(), " has no attribute ", key, " of the kind that the plugin reads");
    }
    return {attribute->*field, attribute->count};
  }

  template <typename T>
  const T& single(const char* key, const T* tenon_attribute::* field) const {
    const std::span<const T> values = list(key, field);
    if (values.size() != 1) {
      failed("attribute ", key, " has ", values.size(), " values, but the plugin reads one");
    }
    return values[0];
  }

  const tenon_node* node_ = nullptr;
};

}  // namespace tenon::kit
