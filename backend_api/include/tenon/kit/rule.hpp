// Shape rules in C++: sizes with arithmetic, which serve symbolic and concrete shapes alike.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <vector>

#include "tenon/abi/definition.h"
#include "tenon/kit/node.hpp"

namespace tenon::kit {

class Dim;
class DimOrNumber;

namespace detail {
inline Dim apply(const DimOrNumber& left, tenon_dim_op op, const DimOrNumber& right);
}

/// A size that may be symbolic. It lives until the rule returns. Division rounds down, as in Python.
class Dim {
 public:
  Dim& operator+=(const DimOrNumber& other);
  Dim& operator*=(const DimOrNumber& other);

  const tenon_dim* raw() const { return handle_; }

 private:
  friend class DimOrNumber;
  friend class Rule;

  /// A null handle means that the host has found a fault, which it reports once the rule has ended.
  Dim(tenon_rule* rule, const tenon_dim* handle) : rule_(rule), handle_(handle) {
    if (handle == nullptr) {
      invalid("the host stopped the shape rule");
    }
  }

  tenon_rule* rule_;
  const tenon_dim* handle_;
};

/// An argument that may be either.
class DimOrNumber {
 public:
  DimOrNumber(const Dim& size) : rule_(size.rule_), handle_(size.handle_) {}
  DimOrNumber(std::int64_t number) : number_(number) {}

 private:
  friend class Rule;
  friend Dim detail::apply(const DimOrNumber& left, tenon_dim_op op, const DimOrNumber& right);

  const tenon_dim* in(tenon_rule* rule) const { return rule_ != nullptr ? handle_ : rule->api->number(rule, number_); }

  /// One of the two must be a Dim.
  Dim apply(tenon_dim_op op, const DimOrNumber& right) const {
    tenon_rule* rule = rule_ != nullptr ? rule_ : right.rule_;
    if (rule == nullptr) {
      failed("one of two sizes must be a Dim: Rule::number makes one");
    }
    return {rule, rule->api->apply(rule, op, in(rule), right.in(rule))};
  }

  tenon_rule* rule_ = nullptr;
  const tenon_dim* handle_ = nullptr;
  std::int64_t number_ = 0;
};

inline Dim detail::apply(const DimOrNumber& left, tenon_dim_op op, const DimOrNumber& right) {
  return left.apply(op, right);
}

inline Dim operator+(DimOrNumber left, DimOrNumber right) { return detail::apply(left, TENON_DIM_ADD, right); }
inline Dim operator-(DimOrNumber left, DimOrNumber right) { return detail::apply(left, TENON_DIM_SUBTRACT, right); }
inline Dim operator*(DimOrNumber left, DimOrNumber right) { return detail::apply(left, TENON_DIM_MULTIPLY, right); }
inline Dim operator/(DimOrNumber left, DimOrNumber right) { return detail::apply(left, TENON_DIM_FLOOR_DIVIDE, right); }
inline Dim operator%(DimOrNumber left, DimOrNumber right) { return detail::apply(left, TENON_DIM_MODULO, right); }
inline Dim min(DimOrNumber left, DimOrNumber right) { return detail::apply(left, TENON_DIM_MIN, right); }
inline Dim max(DimOrNumber left, DimOrNumber right) { return detail::apply(left, TENON_DIM_MAX, right); }
/// The one that is not 1. It also requires that the two broadcast.
inline Dim broadcast(DimOrNumber left, DimOrNumber right) { return detail::apply(left, TENON_DIM_BROADCAST, right); }

inline Dim& Dim::operator+=(const DimOrNumber& other) { return *this = *this + other; }
inline Dim& Dim::operator*=(const DimOrNumber& other) { return *this = *this * other; }

using Shape = std::vector<Dim>;

/// NumPy's broadcasting, with its requirements.
inline Shape broadcast(const Shape& left, const Shape& right) {
  Shape result = left.size() >= right.size() ? left : right;
  for (std::size_t back = 1; back <= left.size() && back <= right.size(); ++back) {
    result[result.size() - back] = broadcast(left[left.size() - back], right[right.size() - back]);
  }
  return result;
}

/// A node whose ranks and `!` values are known, and the means to give its outputs their types.
class Rule : public Node {
 public:
  explicit Rule(tenon_rule* rule) : Node(rule->node), rule_(rule) {}

  Dim number(std::int64_t value) const { return {rule_, rule_->api->number(rule_, value)}; }
  /// A negative axis counts from the end. One that the input lacks is the model's fault.
  Dim size(std::size_t operand, std::int64_t axis) const {
    return {rule_, rule_->api->input_dim(rule_, operand, axis)};
  }
  Shape shape(std::size_t operand) const {
    if (!input(operand)) {
      failed("the shape rule reads input ", operand, ", which the node does not have");
    }
    Shape sizes;
    for (std::int64_t axis = 0; axis < input(operand).rank(); ++axis) {
      sizes.push_back(size(operand, axis));
    }
    return sizes;
  }
  /// One element of an integer input that the signature marks with `!`.
  Dim element(std::size_t operand, std::size_t index) const {
    return {rule_, rule_->api->input_element(rule_, operand, index)};
  }
  /// A size that only the kernel can tell, in a data-dependent operator.
  Dim unknown() const { return {rule_, rule_->api->unknown(rule_, nullptr)}; }
  Dim unknown(DimOrNumber upper_bound) const { return {rule_, rule_->api->unknown(rule_, upper_bound.in(rule_))}; }

  /// "WHAT must have rank R, got N". Returns the shape.
  Shape require_rank(const char* what, std::size_t operand, std::size_t rank) const {
    Shape sizes = shape(operand);
    if (sizes.size() != rank) {
      invalid(what, " must have rank ", rank, ", got ", sizes.size());
    }
    return sizes;
  }
  /// "WHAT must match, got A and B". What cannot be proved now is checked once sizes are known.
  void require_equal(const char* what, DimOrNumber left, DimOrNumber right) const {
    rule_->api->require(rule_, what, left.in(rule_), TENON_EQUAL, right.in(rule_));
  }
  /// "WHAT must be at most MOST, got SIZE".
  void require_at_most(const char* what, DimOrNumber value, DimOrNumber most) const {
    rule_->api->require(rule_, what, value.in(rule_), TENON_AT_MOST, most.in(rule_));
  }
  /// "WHAT must be at least LEAST, got SIZE".
  void require_at_least(const char* what, DimOrNumber value, DimOrNumber least) const {
    rule_->api->require(rule_, what, value.in(rule_), TENON_AT_LEAST, least.in(rule_));
  }

  /// Setting an optional output that the node lacks does nothing.
  void set_shape(std::size_t result, const Shape& sizes) const { set_sizes(result, sizes); }
  void set_shape(std::size_t result, std::initializer_list<DimOrNumber> sizes) const { set_sizes(result, sizes); }
  /// Needed only where the signature does not settle it.
  void set_dtype(std::size_t result, DType dtype) const {
    rule_->api->set_dtype(rule_, result, static_cast<tenon_dtype>(dtype));
  }

  tenon_rule* raw_rule() const { return rule_; }

 private:
  template <typename List>
  void set_sizes(std::size_t result, const List& sizes) const {
    std::vector<const tenon_dim*> dims;
    dims.reserve(sizes.size());
    for (const DimOrNumber extent : sizes) {
      dims.push_back(extent.in(rule_));
    }
    rule_->api->set_shape(rule_, result, static_cast<std::int64_t>(dims.size()), dims.data());
  }

  tenon_rule* rule_;
};

}  // namespace tenon::kit
