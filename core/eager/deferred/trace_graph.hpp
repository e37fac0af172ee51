// A graph that grows one call at a time, and is typed as it grows, like the graph that `torch.fx` traces. A trace keeps
// one for all its calls, and a deferred call makes one to infer its outputs.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "core/eager/call.hpp"
#include "core/infer/node_inferer.hpp"

namespace tenon {

class TraceGraph {
 public:
  /// The session must outlive this.
  explicit TraceGraph(const Session& session);
  TraceGraph(const TraceGraph&) = delete;
  TraceGraph& operator=(const TraceGraph&) = delete;

  /// A size about which rules may assume what they do of a model's inputs.
  Dim add_size(std::string name);
  ValueId add_value(ValueType type) { return graph_.add_value({}, std::move(type)); }
  /// A value of a type from elsewhere, whose symbols become unknowns of this graph.
  ValueId add_foreign_value(ValueType type);

  /// These throw if the call is wrong, and then add no node. Omitted inputs are no_value.
  std::vector<ValueId> add_call(const Call& call, std::vector<ValueId> inputs, std::string name = {});
  std::vector<ValueId> add_node(Node node, std::size_t output_count);
  /// Adds the nodes of a Program, each with `prefix` before its name.
  std::vector<ValueId> add_run(const Program& program, std::span<const ValueId> inputs, const std::string& prefix = {});

  /// Its nodes are as they were given, like those of an imported model, but its values have types.
  const Graph& graph() const { return graph_; }
  /// Whether some node draws random numbers.
  bool is_random() const { return is_random_; }

 private:
  void place(Node node);
  ValueId constant(const GraphValue& value);
  /// What feeds an optional input of a Program, which may be omitted.
  ValueId as_optional(ValueId value, const ValueInfo& input);

  SymbolTable symbols_;
  /// These two go unread: the Program of a trace is inferred anew, and a deferred call is checked again as it is made.
  std::vector<Condition> assumptions_;
  CheckList checks_;
  const Inference inference_;
  Graph graph_;
  bool is_random_ = false;
  /// So that a Program that is called twice brings its weights once.
  std::map<const Constant*, ValueId> constants_;
};

}  // namespace tenon
