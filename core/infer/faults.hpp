// How a fault in a node reads, which is the same at load and at run time.
#pragma once

#include <span>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "core/graph/graph.hpp"

namespace tenon {

/// Omitted inputs are null.
std::vector<const ValueType*> input_types(const Graph& graph, const Node& node);

Site site_of(const Graph& graph, const Node& node, std::span<const ValueType* const> inputs);
/// With the types that the graph has for the inputs.
Site site_of(const Graph& graph, const Node& node);

/// The heading, the reason, and below them the operands.
Error fault_at(const Site& site, const Error& reason);

/// The fault of a check that these sizes break.
Error broken(const Check& check, Bindings bindings);

/// A condition in its simplest terms: `seq <= 512`.
std::string simplest_terms(const Condition& condition);

/// Gathers checks in order, and keeps the first of those that test the same thing.
class CheckList {
 public:
  bool has(const Condition& condition) const { return seen_.contains(condition); }
  void add(Check check);
  std::vector<Check> take() { return std::move(checks_); }

 private:
  struct Hash {
    std::size_t operator()(const Condition& condition) const { return condition.hash(); }
  };

  std::vector<Check> checks_;
  std::unordered_set<Condition, Hash> seen_;
};

}  // namespace tenon
