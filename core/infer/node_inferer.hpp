// Types nodes one at a time: upgrade, validate, apply the rule. Everything that adds a node goes through here.
#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/infer/faults.hpp"
#include "core/infer/static_inferer.hpp"
#include "core/ops/builder.hpp"

namespace tenon {

/// What the graphs of one model share while they are typed.
struct Inference {
  const OpRegistry& registry;
  SymbolTable& symbols;
  /// Where to record what rules assume; null if they may not.
  std::vector<Condition>* assumptions = nullptr;
  Limits limits = {};
};

class NodeInferer final : public Builder, private RuleContext {
 public:
  /// New values go to the graph's table; nodes are kept here until they are taken.
  NodeInferer(const Inference& inference, Graph& graph, CheckList& checks)
      : inference_(inference), graph_(graph), checks_(checks) {}

  /// Types a node whose outputs are already in the table.
  void place(Node node);

  /// Gives the nodes that are added from now on the name and the origins of these.
  void take_place_of(std::span<const Node* const> replaced);
  std::vector<ValueId> add(Node node, std::size_t output_count) override;
  ValueId constant(ConstantPtr elements) override;
  ValueType type(ValueId value) const override;

  /// Once all nodes are added, has them make `target` where they made `result`. The target takes the result's type,
  /// unless `keeps_type`, for a target that later nodes have been typed against.
  void redirect(ValueId result, ValueId target, bool keeps_type);

  std::vector<Node> take_nodes();

 private:
  void upgrade(Node& node);
  void type_outputs(Node& node);
  void apply_rule(Node& node, std::span<const ValueType* const> inputs, RuleResult result);
  void store_outputs(Node& node, std::vector<ValueType> outputs, std::uint32_t first_new_symbol);

  Dim fresh_symbol(Interval range) override { return inference_.symbols.fresh(range); }
  bool may_assume(const Condition& condition) override;

  const Inference& inference_;
  Graph& graph_;
  CheckList& checks_;
  std::vector<Node> nodes_;
  /// The outputs of `nodes_` that no target has taken yet, and those that one has.
  std::unordered_set<ValueId> free_results_;
  std::unordered_map<ValueId, ValueId> targets_;
  std::string name_;
  std::vector<std::string> origins_;
  int depth_ = 0;

  friend std::vector<Node> decompose(const Inference&, Graph&, CheckList&, const Node&, bool, int);
};

/// The nodes that a node's decomposition makes, which end in the node's own outputs. `is_typed` says that
/// those have types already, which they keep. Throws CannotTell if it needs a rank that is unknown.
std::vector<Node> decompose(const Inference& inference, Graph& graph, CheckList& checks, const Node& node,
                            bool is_typed, int depth = 0);

/// Types a copy of an imported graph or subgraph, given the types of its inputs. A size of an input that is
/// a bare symbol is bound whenever the graph is entered. `checks` come before those that the rules add.
Graph infer_graph(const Inference& inference, const Graph& source, std::span<const ValueType> input_types,
                  std::vector<Check> checks = {});

}  // namespace tenon
