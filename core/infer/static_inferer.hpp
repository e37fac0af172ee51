// Validates a whole graph and infers its types symbolically, with no backend.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/graph/graph.hpp"
#include "core/ops/registry.hpp"
#include "tenon/config.hpp"

namespace tenon {

/// A symbol that stands for a size of the main graph's inputs.
struct InputSymbol {
  Dim symbol;
  std::string label;  ///< As in the file, where the symbol's name may be an alias; empty if it has none.
};

/// The symbols of a graph and its subgraphs. Those of the main graph's inputs have the lowest ids.
struct SymbolTable {
  std::vector<InputSymbol> inputs;
  /// In the same order. The sites of checks share it.
  std::shared_ptr<const std::vector<InputDimension>> input_dimensions;
  std::uint32_t count = 0;

  Dim fresh(Interval range);
  bool is_input(const Symbol& symbol) const { return symbol.id < inputs.size(); }
  /// Whether the size is a number, or an expression of input dimensions that the file names.
  bool is_expressible(const Dim& size) const;
};

/// Which form of a model to compile. Most calls run on the default one.
struct Variant {
  /// The inputs, by position, whose defaults a caller overrides.
  std::set<std::size_t> overridden;
  /// Whether axes that share a name are taken as equal, and rules may assume. Both are checked per call.
  bool makes_assumptions = true;
  /// By output, whether the caller wants it; empty for all. Inference is given a graph that is pruned already.
  std::vector<bool> chosen;

  auto operator<=>(const Variant&) const = default;
};

struct TypedGraph {
  /// Its values keep their ids and its nodes are in catalogue form. The checks whose symbols are all the
  /// inputs' are the conditions that the model puts on its feeds.
  Graph graph;
  SymbolTable symbols;
  /// Per input, its type with one symbol per name, before anything was learned about them. Feeds are
  /// matched against these and bind their symbols.
  std::vector<ValueType> feed_types;
  std::vector<Condition> assumptions;
  /// For the caller to log: annotations that inference contradicts, say.
  std::vector<std::string> warnings;
};

/// Throws an Error that names the node at fault, its operands and the reason.
TypedGraph infer(const Graph& model, const OpRegistry& registry, const std::map<std::string, DimRange>& dims = {},
                 const Variant& variant = {}, const Limits& limits = {});

/// The conditions on input sizes, in their simplest terms (`seq <= 512`), each with the node that imposes it.
struct InputCondition {
  std::string text;
  std::string node;
};
std::vector<InputCondition> input_conditions(const TypedGraph& typed);

}  // namespace tenon
