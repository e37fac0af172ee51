// Lets a decomposition be written as the formula that it is.
#pragma once

#include <string>
#include <vector>

#include "core/ops/definition.hpp"

namespace tenon::math {

/// A value under construction. Each operation on it adds a node, and a number takes the other side's element type.
class Term {
 public:
  Term(Builder& builder, ValueId value) : builder_(&builder), value_(value) {}

  ValueId id() const { return value_; }
  DType dtype() const { return builder_->dtype(value_); }
  Builder& builder() const { return *builder_; }

  /// A standard operator, with this as its first input.
  Term then(std::string op, const std::vector<Term>& others = {}, Attributes attributes = {}) const;
  Term as(DType target) const { return {*builder_, builder_->cast(value_, target)}; }
  /// As float32 if it is a 16-bit float, and as float64 if it is an integer: fit for a formula of several steps.
  Term widened() const;
  Term number(double value) const { return {*builder_, builder_->scalar(value, dtype())}; }
  Term integers(const Integers& values) const { return {*builder_, builder_->integers(values)}; }

 private:
  Builder* builder_;
  ValueId value_;
};

Term operator+(const Term& left, const Term& right);
Term operator-(const Term& left, const Term& right);
Term operator*(const Term& left, const Term& right);
Term operator/(const Term& left, const Term& right);
/// Adding 0 and multiplying by 1 make no node.
Term operator+(const Term& left, double right);
Term operator-(const Term& left, double right);
Term operator*(double left, const Term& right);
Term operator/(const Term& left, double right);
Term operator<(const Term& left, double right);
Term operator>(const Term& left, double right);
Term where(const Term& condition, const Term& if_true, const Term& if_false);

/// The decomposition of a node with one output, from a formula of its first input. The result is cast to the
/// type of that input.
Decomposition formula(Term (*compute)(const Term& x, const Node& node));

}  // namespace tenon::math
