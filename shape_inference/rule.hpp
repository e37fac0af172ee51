// What a shape rule reads and writes. A rule is a pure function from one node's attributes and input
// types to its output types, and cannot tell whether the sizes that it is given are symbolic or concrete.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shape_inference/attributes.hpp"
#include "shape_inference/condition.hpp"
#include "shape_inference/fail.hpp"
#include "shape_inference/value_type.hpp"

namespace tenon {

/// Ends a rule that reads a rank or a value that is not known yet. What the rule has set so far
/// stands, and it runs again once the actual inputs are known.
struct CannotTell {};

/// Something that a rule needs and could not prove.
struct Requirement {
  Condition condition;
  /// Says what is wrong if the condition fails, with a {} for each of `sizes`.
  std::string text;
  std::vector<Dim> sizes;

  /// With the sizes as they stand, or with their concrete values.
  std::string message() const;
  std::string message(Bindings bindings) const;
};

/// Something that the rule worked out so that no kernel has to. Kernels read it as an attribute, in
/// the place of any attribute of the same name.
struct Fact {
  std::string name;
  std::vector<Dim> values;
  bool is_list = true;

  bool operator==(const Fact&) const = default;
};

/// The inferer's side of a rule.
class RuleContext {
 public:
  virtual ~RuleContext() = default;
  virtual Dim fresh_symbol(Interval range) = 0;
  /// Whether the rule may rely on a condition that is neither proved nor refuted.
  virtual bool may_assume(const Condition& condition) = 0;
};

struct RuleResult {
  std::vector<ValueType> outputs;
  std::vector<Fact> facts;
  std::vector<Requirement> requirements;
  /// Whether the rule left something to be settled when the actual inputs are known.
  bool is_open = false;
};

class Rule {
 public:
  /// Omitted inputs are null. `result` arrives with one output per position of the node, each with
  /// the element type that the signature gives it and an unknown rank.
  Rule(std::span<const ValueType* const> inputs, const Attributes& attributes, RuleContext& context, RuleResult& result)
      : inputs_(inputs), attributes_(attributes), context_(context), result_(result) {}

  /// With defaults filled in.
  const Attributes& attributes() const { return attributes_; }
  std::size_t input_count() const { return inputs_.size(); }
  std::size_t output_count() const { return result_.outputs.size(); }

  bool has_input(std::size_t input) const { return input < inputs_.size() && inputs_[input] != nullptr; }
  const ValueType& type(std::size_t input) const;
  DType dtype(std::size_t input) const { return type(input).dtype; }

  bool has_shape(std::size_t input) const { return type(input).shape.has_value(); }
  /// These two throw CannotTell if the rank is unknown.
  const Shape& shape(std::size_t input) const;
  std::int64_t rank(std::size_t input) const { return static_cast<std::int64_t>(shape(input).size()); }

  /// Whether `values` can answer. Any input may have values; only one marked `!` is sure to get them.
  bool has_values(std::size_t input) const;
  /// The elements of an integer or bool input. These three throw CannotTell if they are unknown.
  std::vector<Dim> values(std::size_t input) const;
  /// The same, where the rule needs numbers: symbolic elements count as unknown.
  Integers integers(std::size_t input) const;
  /// The elements of any numeric input, as numbers.
  std::vector<double> doubles(std::size_t input) const;
  /// The number that a size is, or CannotTell.
  static std::int64_t number(const Dim& size);

  /// Throws if the condition is refuted, and keeps it if it is not proved. `text` has a {} per size.
  void require(const Condition& condition, std::string_view text, std::initializer_list<Dim> sizes = {});
  /// "WHAT must match, got A and B". Returns the simpler of the two.
  Dim require_equal(std::string_view what, const Dim& left, const Dim& right);
  /// "WHAT must be at least LEAST, got SIZE", and likewise.
  void require_at_least(std::string_view what, const Dim& size, const Dim& least);
  void require_at_most(std::string_view what, const Dim& size, const Dim& most);
  /// "WHAT must have rank R, got N". Returns the shape, or throws CannotTell.
  const Shape& require_rank(std::string_view what, std::size_t input, std::int64_t rank) const;
  const Shape& require_rank_at_least(std::string_view what, std::size_t input, std::int64_t rank) const;

  /// True if the condition is proved, or may be relied on because a feed that breaks it runs on a variant
  /// compiled without it. For corners that would spoil every expression; else the rule must cover them.
  bool assume(const Condition& condition);

  /// The non-negative form of an axis in [-rank, rank). Throws if it is outside.
  static std::int64_t axis(std::int64_t axis, std::int64_t rank, std::string_view what = "axis");
  /// The same for a list, in which no axis may repeat.
  static Integers axes(const Integers& axes, std::int64_t rank, std::string_view what = "axes");

  /// NumPy's broadcasting, with its requirements.
  Dim broadcast(const Dim& left, const Dim& right);
  Shape broadcast(const Shape& left, const Shape& right);
  /// Requires that `shape` broadcasts to `target` and leaves it as it is.
  void require_broadcast_to(std::string_view what, const Shape& shape, const Shape& target);

  /// A size that the rule cannot give: it depends on data, or on a value that is not known yet.
  Dim unknown(const std::optional<Dim>& upper_bound = std::nullopt);

  /// Setting an output past the node's last does nothing, so optional outputs need no test.
  void set_shape(std::size_t output, Shape shape);
  void set_dtype(std::size_t output, DType dtype);
  void set_type(std::size_t output, ValueType type);
  /// The output's elements, after its shape and type. They are kept only if they are few enough and
  /// sure to fit the element type. A node whose outputs all have contents costs no kernel.
  void set_contents(std::size_t output, std::vector<Dim> contents);

  /// Hands a resolved fact to kernels.
  void resolve(std::string_view name, const Dim& value);
  void resolve(std::string_view name, std::vector<Dim> values);
  void resolve(std::string_view name, const Integers& values);

 private:
  std::span<const ValueType* const> inputs_;
  const Attributes& attributes_;
  RuleContext& context_;
  RuleResult& result_;
};

}  // namespace tenon
