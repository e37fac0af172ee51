// How types enter and leave the subgraphs of one node.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/infer/node_inferer.hpp"

namespace tenon {

/// The outcome of typing a subgraph.
struct TypedBody {
  std::shared_ptr<Graph> graph;    ///< Null if there is a fault.
  std::vector<ValueType> outputs;  ///< They may still mention inner symbols.
  std::optional<Error> fault;

  /// Has the node keep the typed graph, or else the fault.
  void store_in(Subgraph& subgraph) const;
};

/// A symbol is outer if it is older than the boundary, and inner otherwise.
class Boundary final : public RuleContext {
 public:
  /// `inputs` are the node's, which end with its captured values.
  Boundary(const Inference& inference, const Node& node, std::span<const ValueType* const> inputs);

  /// The node's own inputs. Omitted ones are null.
  std::span<const ValueType* const> operands() const { return operands_; }
  /// Throws unless the subgraph has this many inputs of its own, and at least this many outputs.
  void require_arity(const Subgraph& subgraph, std::size_t input_count, std::size_t least_outputs) const;

  /// Types a subgraph, given its own inputs. Outer symbols keep their numbers while it runs.
  TypedBody infer(const Subgraph& subgraph, std::vector<ValueType> inputs);

  bool is_outer(const Dim& size) const;
  /// The type with no inner symbol: each such size of a tensor becomes a symbol of its own.
  ValueType exported(ValueType type);
  /// A type that covers both. An axis on which they differ gets a fresh symbol, and contents are dropped.
  /// Throws if one is a sequence and the other is not, or their element types differ.
  ValueType joined(std::string_view what, const ValueType& left, const ValueType& right);

  Dim fresh_symbol(Interval range) override;
  bool may_assume(const Condition& /*condition*/) override { return false; }

 private:
  const Inference& inference_;
  std::span<const ValueType* const> operands_;
  std::span<const ValueType* const> captured_;
  std::uint32_t first_inner_symbol_;
};

}  // namespace tenon
