// How upgrades, decompositions and rewrites make nodes.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "core/graph/graph.hpp"

namespace tenon {

/// Each node is validated and inferred as it is added, so its outputs' types can be read at once.
class Builder {
 public:
  virtual ~Builder() = default;

  /// Adds a node as the default opset has it, unless `node.opset` names another, and gives it
  /// `output_count` new values.
  virtual std::vector<ValueId> add(Node node, std::size_t output_count) = 0;
  virtual ValueId constant(ConstantPtr elements) = 0;
  /// A copy, since adding values moves the table.
  virtual ValueType type(ValueId value) const = 0;

  /// A standard operator with one output.
  ValueId op(std::string name, std::vector<ValueId> inputs, Attributes attributes = {});
  /// A standard operator with several.
  std::vector<ValueId> ops(std::string name, std::vector<ValueId> inputs, std::size_t output_count,
                           Attributes attributes = {});
  /// A constant int64 list.
  ValueId integers(const Integers& values);
  /// A constant of rank 0.
  ValueId scalar(double value, DType dtype);
  /// The value itself, if it already has the type.
  ValueId cast(ValueId value, DType dtype);

  DType dtype(ValueId value) const { return type(value).dtype; }
  /// These two throw CannotTell if the rank is unknown.
  Shape shape(ValueId value) const;
  std::int64_t rank(ValueId value) const { return static_cast<std::int64_t>(shape(value).size()); }
};

// In these shorthands, sizes are int64 lists in the graph, so that they may be symbolic.

/// One of the value's sizes, as a list of one. The axis is not negative.
ValueId size_of(Builder& builder, ValueId value, std::int64_t axis);
/// Reshapes to the concatenation of some lists of sizes, in which a 0 does not copy the input's size.
ValueId reshape_to(Builder& builder, ValueId value, std::vector<ValueId> sizes);
ValueId unsqueeze(Builder& builder, ValueId value, const Integers& axes);
/// `begin` and `end` are lists of one.
ValueId slice(Builder& builder, ValueId value, std::int64_t axis, ValueId begin, ValueId end);
/// The value as float32, unless it is float64.
ValueId widen(Builder& builder, ValueId value);

/// The axes from `first` up to, but without, `end`.
Integers axes_between(std::int64_t first, std::int64_t end);

}  // namespace tenon
