// Sparse forms, each of which writes a call on sparse arrays as ordinary operators on their dense components.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/ops/builder.hpp"
#include "tenon/array.hpp"

namespace tenon {

/// The domain of the operators on components.
inline constexpr const char* sparse_domain = "tenon.sparse";

/// Whether a sparse array can have elements of this type.
bool can_be_sparse(DType dtype);

/// An operand as the dense values that it consists of. An omitted one has none.
struct Components {
  StorageKind storage = StorageKind::dense;
  ValueId values = no_value;  ///< Of a dense operand, the operand itself.
  ValueId indices = no_value;
  ValueId offsets = no_value;

  static Components dense(ValueId value) { return {.values = value}; }

  bool is_sparse() const { return storage != StorageKind::dense; }
  /// The same pattern with other values.
  Components with(ValueId other_values) const { return {storage, other_values, indices, offsets}; }
};

/// What a form is offered. The node is typed as if all were dense, and each of its operands has a known shape.
struct SparseNode {
  Builder& builder;
  const Node& node;
  std::span<const Components> inputs;

  Integers input_shape(std::size_t input) const { return constants_of(builder.shape(node.input(input))).value(); }
  Integers output_shape() const { return constants_of(builder.shape(node.output())).value(); }
  /// A fact that the operator's rule resolves.
  Integers fact(std::string_view name) const;

  /// Adds an operator of the sparse domain.
  std::vector<ValueId> add(std::string op, std::vector<ValueId> operands, std::size_t output_count,
                           Attributes attributes = {}) const;
};

/// The components of each output, which also say its storage; nothing if the form declines.
using Lowered = std::optional<std::vector<Components>>;

struct SparseForm {
  std::string domain;
  std::string op;
  std::function<Lowered(const SparseNode&)> lower;
  std::string plugin = {};    ///< Empty for a built-in form.
  std::int64_t revision = 0;  ///< Of a plugin's form, as for a kernel.
};

}  // namespace tenon
