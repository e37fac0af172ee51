// Reading the small inputs and the attributes that steer an operator: lists, single numbers, axes and types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "shape_inference/rule.hpp"

namespace tenon::rules {

/// An input of integers whose length is known, though its values may not be. A scalar is a list of one.
class List {
 public:
  /// Throws CannotTell if the length is unknown.
  List(const Rule& rule, std::size_t input, std::string_view name);

  std::size_t size() const { return size_; }
  bool is_known() const { return values_.has_value(); }
  /// Needs `is_known`.
  const Dim& operator[](std::size_t index) const { return (*values_)[index]; }
  /// The values, if all are numbers.
  std::optional<Integers> numbers() const { return values_ ? constants_of(*values_) : std::nullopt; }

  /// "NAME must have COUNT values, PURPOSE, got N".
  void require_size(std::size_t count, std::string_view purpose) const;

 private:
  std::string_view name_;
  std::size_t size_ = 0;
  std::optional<std::vector<Dim>> values_;
};

/// Requires an input, if it is there, to hold one element.
void require_single(Rule& rule, std::size_t input, std::string_view name);

/// Reads the attribute `axis` for this rank, and resolves it to its non-negative form.
std::size_t resolve_axis(Rule& rule, std::int64_t rank);

/// The element type that an integer attribute names.
DType dtype_attribute(const Rule& rule, std::string_view name);

/// For a list that only names a set of axes: each once, not negative, and in order.
Integers axis_set(const Integers& axes, std::int64_t rank);

/// 0, 1 and so on, below `count`.
Integers first_axes(std::size_t count);

Shape unknown_shape(Rule& rule, std::size_t rank);

/// Gives the first output this shape, and has the rule run again once the values that it must check are known.
[[noreturn]] void leave_open(Rule& rule, Shape shape);

}  // namespace tenon::rules
