// A size: an integer, or an expression of symbols in a canonical form.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tenon {

/// A closed range. The limits of int64 stand for "no bound".
struct Interval {
  std::int64_t low = std::numeric_limits<std::int64_t>::min();
  std::int64_t high = std::numeric_limits<std::int64_t>::max();

  bool operator==(const Interval&) const = default;
};

/// No axis is longer, which lets a Slice that ends at INT64_MAX be proved to reach the end.
inline constexpr std::int64_t largest_size = std::int64_t{1} << 56;

/// A size that is not known when the model is loaded. Its id identifies it and indexes Bindings.
struct Symbol {
  std::uint32_t id = 0;
  std::string name;  ///< A Python identifier.
  Interval range{0, largest_size};
  /// A size of the rows that a loop stacks. After no iterations nothing gives it, and 0 stands in its place.
  bool may_be_placeholder = false;
};

/// The value of each symbol, by id.
using Bindings = std::span<const std::int64_t>;

/// Arithmetic throws an Error on overflow and on division by zero, and allocates nothing for constants.
class Dim {
 public:
  struct Expression;

  Dim(std::int64_t value = 0) : constant_(value) {}
  explicit Dim(Symbol symbol);
  explicit Dim(std::shared_ptr<const Expression> expression) : expression_(std::move(expression)) {}

  bool is_constant() const { return expression_ == nullptr; }
  /// The value of a constant.
  std::int64_t constant() const { return constant_; }
  /// The symbol, if the size is exactly one symbol.
  const Symbol* symbol() const;
  const Expression* expression() const { return expression_.get(); }

  /// A range that holds every value that the size can take.
  Interval bounds() const;
  /// Calls `visit` for each symbol in the expression, possibly more than once.
  void for_each_symbol(const std::function<void(const Symbol&)>& visit) const;
  /// Replaces each symbol for which `replacement` gives a size, and simplifies.
  Dim substitute(const std::function<std::optional<Dim>(const Symbol&)>& replacement) const;
  /// Allocates nothing.
  std::int64_t evaluate(Bindings bindings) const { return is_constant() ? constant_ : evaluate_expression(bindings); }

  /// The number of operations and symbols in the expression, written out as a tree.
  std::size_t complexity() const;
  std::size_t hash() const;
  /// Valid Python, given the functions min, max and broadcast.
  std::string to_string() const;

  /// Whether the forms are the same. False does not mean that the values differ: see condition.hpp.
  friend bool operator==(const Dim& left, const Dim& right);

 private:
  std::int64_t evaluate_expression(Bindings bindings) const;

  std::int64_t constant_ = 0;
  std::shared_ptr<const Expression> expression_;
};

Dim operator+(const Dim& left, const Dim& right);
Dim operator-(const Dim& left, const Dim& right);
Dim operator-(const Dim& operand);
Dim operator*(const Dim& left, const Dim& right);
/// Rounds down, like Python's `//`. Common factors cancel, so the caller requires that a symbolic divisor is not 0.
Dim floor_divide(const Dim& dividend, const Dim& divisor);
Dim ceil_divide(const Dim& dividend, const Dim& divisor);
/// Has the divisor's sign, like Python's `%`.
Dim modulo(const Dim& dividend, const Dim& divisor);
Dim min(const Dim& left, const Dim& right);
Dim max(const Dim& left, const Dim& right);
/// The one that is not 1. It assumes that the two broadcast; Rule::broadcast also requires that.
Dim broadcast(const Dim& left, const Dim& right);

/// Comparisons as sizes that are 0 or 1, and the choice that they drive.
Dim is_less(const Dim& left, const Dim& right);
Dim is_equal(const Dim& left, const Dim& right);
Dim select(const Dim& flag, const Dim& if_one, const Dim& if_zero);

using Shape = std::vector<Dim>;

Dim sum(std::span<const Dim> sizes);
Dim product(std::span<const Dim> sizes);
/// The numbers, if every size is a constant.
std::optional<std::vector<std::int64_t>> constants_of(std::span<const Dim> sizes);
/// As in "[batch, 2*seq + 1]".
std::string to_string(std::span<const Dim> sizes);

inline std::string format_as(const Dim& size) { return size.to_string(); }

}  // namespace tenon
