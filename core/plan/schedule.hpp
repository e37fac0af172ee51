// A graph that is ready to be planned: simplified, placed, and cut where sizes depend on data.
#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "core/passes/simplify.hpp"
#include "core/plan/operation.hpp"
#include "core/plan/plan.hpp"
#include "core/plan/recent_cache.hpp"

namespace tenon {

/// Everything that a plan depends on.
using PlanKey = std::vector<std::int64_t>;

class Schedule;

/// Consecutive operations whose sizes are all known once the values that enter them are. An asynchronous kernel ends
/// one, and an operator that the core runs on whole values is a segment by itself.
struct Segment {
  explicit Segment(std::size_t first, std::size_t cache_size) : begin(first), end(first), plans(cache_size) {}

  std::size_t begin;
  std::size_t end;
  bool is_core = false;
  /// The values that it reads and did not make, but for constants.
  std::vector<ValueId> incoming;
  /// Those among them whose elements a rule reads.
  std::vector<ValueId> read_by_rules;
  std::vector<ValueId> outgoing;
  /// The values that nothing reads after it, sorted like those above.
  std::vector<ValueId> released;
  /// The symbols that it uses and that are bound before it.
  std::vector<std::uint32_t> symbols;
  /// For a control-flow node, by subgraph. Null for one with a fault.
  std::vector<std::shared_ptr<const Schedule>> subgraphs;
  mutable RecentCache<PlanKey, std::shared_ptr<const Plan>> plans;
};

struct CompileSettings {
  const Config& config;
  const Inference& inference;
  const PlacementPolicy& policy;
  const PassSwitches& switches;
  /// For constant folding; empty for none.
  Evaluator evaluate;
  /// Is told the fraction of the main graph's kernels that are created; may be empty.
  std::function<void(double)> progress;
};

/// Runs the core's passes that come before placement.
void simplify(Graph& graph, const CompileSettings& settings);

/// The part of a schedule that some of its outputs need.
struct Pruning {
  std::vector<ValueId> outputs;
  /// In running order.
  std::vector<Operation*> operations;
  std::vector<Check> checks;
};

class Schedule {
 public:
  /// `count` numbers a model's schedules, subgraphs included. The policy must outlive this.
  Schedule(Graph graph, const CompileSettings& settings, std::size_t& count);
  /// Runs a part of the whole with the same kernels, and has plans of its own. The whole must outlive this.
  Schedule(const Schedule& whole, Pruning pruning, const SymbolTable& symbols, std::size_t plan_cache_size);
  Schedule(const Schedule&) = delete;
  Schedule& operator=(const Schedule&) = delete;
  ~Schedule();

  /// Its nodes have moved to the operations.
  const Graph& graph() const { return graph_; }
  std::size_t index() const { return index_; }
  /// Whether this is the model's own graph, and not a subgraph.
  bool is_main() const { return index_ == 0; }
  const GraphContext& graph_context() const { return graph_context_; }
  const std::deque<Segment>& segments() const { return segments_; }

  Operation& operation(std::size_t position) const { return *operations_[position]; }
  std::size_t operation_count() const { return operations_.size(); }
  /// The checks whose symbols are all bound just before this position, which may be the one past the last.
  std::span<const Check* const> checks_before(std::size_t position) const { return checks_before_[position]; }

  bool is_mutated(ValueId value) const { return value < is_mutated_.size() && is_mutated_[value]; }
  /// Whether a value that a device makes is downloaded at once, so that its reader need not wait for later work.
  bool is_sent_ahead(ValueId value) const { return value < is_sent_ahead_.size() && is_sent_ahead_[value]; }
  /// Whether any kernel writes to one of its inputs.
  bool has_mutation() const { return has_mutation_; }
  bool reuses_in_place() const { return reuses_in_place_; }
  bool captures() const { return captures_; }
  /// Those of subgraphs too. Thread-safe.
  void forget_plans() const;

 private:
  void cut_into_segments(std::size_t cache_size);
  void trace_values();
  void trace_symbols(const SymbolTable& symbols);
  void compile_subgraphs(const CompileSettings& settings, std::size_t& count);

  Graph graph_;
  std::size_t index_;
  std::vector<bool> is_result_;
  std::vector<bool> is_mutated_;
  bool has_mutation_ = false;
  std::vector<bool> is_sent_ahead_;
  GraphContext graph_context_;
  bool reuses_in_place_;
  bool captures_;
  std::deque<Operation> own_operations_;
  std::vector<Operation*> operations_;
  std::vector<std::vector<const Check*>> checks_before_;
  /// After the operations, so that plans go before the kernels that they were prepared from.
  std::deque<Segment> segments_;
};

/// Visits a schedule and those of its subgraphs, at any depth. One `is_repeated` if it lies in a loop.
void for_each_schedule(const Schedule& schedule, const std::function<void(const Schedule&, bool is_repeated)>& visit,
                       bool is_repeated = false);

}  // namespace tenon
