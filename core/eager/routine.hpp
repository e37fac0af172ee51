// A compiled graph that eager calls run as one task: one operator, or a Program.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/eager/cell.hpp"
#include "core/execute/executor.hpp"
#include "tenon/array.hpp"

namespace tenon {

using detail::KeptState;
using detail::Session;

/// What an OperatorState holds.
struct detail::KeptState {
  KeptState() { variable.set_has_contents(); }

  /// Throws if it has served anything else.
  void bind_to(const void* user, std::string_view label);

  std::atomic<const void*> owner = nullptr;
  Variable variable;
  NodeStates nodes;
};

/// A compiled graph with a pool of executors for it. It corresponds to MXNet's `CachedOp`.
class Routine {
 public:
  /// `label` is as in "Add". Monitors see one operator as a single step on `backend`, and a Program, for which that is
  /// empty, step by step.
  Routine(std::shared_ptr<const Platform> platform, std::shared_ptr<const Compiled> compiled, Place place,
          std::string label, std::string backend = {});

  const std::shared_ptr<const Platform>& platform() const { return platform_; }
  const Compiled& compiled() const { return *compiled_; }
  const Graph& graph() const { return compiled_->main->graph(); }
  Place place() const { return place_; }
  const std::string& label() const { return label_; }
  const std::string& backend() const { return backend_; }

  /// False only if it is sure to take any elements: standard operators on floats.
  bool may_reject_data() const { return may_reject_data_; }
  /// Nothing for an input that has become a constant.
  std::optional<Access> access_to(std::size_t input) const;

  /// As Executor::run_raw. Thread-safe.
  void run(Workspace& workspace, Bindings bindings, std::span<const Value> inputs, std::span<Value> outputs,
           std::span<const std::size_t> donors) const;

 private:
  std::shared_ptr<const Platform> platform_;
  std::shared_ptr<const Compiled> compiled_;
  Place place_;
  std::string label_;
  std::string backend_;
  bool may_reject_data_;
  mutable std::mutex idle_mutex_;
  mutable std::list<Executor> idle_;
};

/// One call of a routine.
struct Run {
  std::shared_ptr<const Routine> routine;
  /// One for each input of the graph; null if it is omitted.
  std::vector<CellPtr> inputs;
  /// Those that are not null are the outputs of the graph, in order.
  std::vector<CellPtr> outputs;
  /// Empty if the inputs have no symbols.
  std::vector<std::int64_t> bindings;
  std::uint64_t draw = 0;
  std::shared_ptr<KeptState> state;
  /// Whether an output that is also an input may be computed in place.
  bool may_overwrite = false;
  /// If it is set, it has a routine that does the same with packed weights.
  std::shared_ptr<PackedCall> packed = nullptr;
};

void submit(Session& session, Run run, bool is_light);
/// Does the work at once, inside a task that has the right uses.
void perform_here(Session& session, Run run);

}  // namespace tenon
