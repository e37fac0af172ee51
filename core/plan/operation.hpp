// A placed node with its kernel, and the fallbacks in case that kernel declines.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/os/fork_locks.hpp"
#include "core/passes/placement.hpp"
#include "core/plan/prepared_kernel.hpp"

namespace tenon {

/// What the operations of one graph share.
struct GraphContext {
  const Graph& graph;
  const std::vector<bool>& is_result;
  const PlacementPolicy& policy;
};

/// Thread-safe, since several schedules may share it. Each change is made under a BriefLock, so that the child of a
/// fork never sees half of one.
class Operation {
 public:
  Operation(PlacedNode placed, const GraphContext& graph_context);
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;

  const Node& node() const { return placed_.node; }
  /// The kernel that placement chose; both are null if the core computes the node.
  const Candidate& choice() const { return placed_.choice; }
  const Pin& pin() const { return placed_.pin; }
  /// Why the backends before that one did not take it.
  const std::string& reason() const { return placed_.reason; }
  /// Every symbol in its operands, its facts and its body, sorted.
  const std::vector<std::uint32_t>& symbols() const { return symbols_; }

  /// Creates the first kernel, so that weights are packed at load.
  void create();

  /// Gives the forms in which the operands would reach a kernel.
  using Arrivals = std::function<Offer(const CreatedKernel&)>;
  struct Readiness {
    /// Null if every kernel declines, in which case the parts are to run.
    std::shared_ptr<const PreparedKernel> kernel;
    std::string reason;
  };
  /// Prepares the first kernel that accepts these sizes, or finds that the last one prepared still fits.
  /// Throws if none does and there are no parts.
  Readiness prepare(const TypeSource& concrete_types, Bindings bindings, const Arrivals& arrivals);

  /// Whoever else prepares one of its kernels holds this meanwhile.
  [[nodiscard]] std::unique_lock<WorkMutex> hold_kernels() { return std::unique_lock(changing_); }

  /// The members of its body, each with kernels of its own.
  std::list<Operation>& parts();

 private:
  struct Attempt {
    Candidate candidate;
    std::unique_ptr<CreatedKernel> created;
    std::optional<std::string> refusal;
  };

  /// Null if the kernel does not take the node.
  const CreatedKernel* created(Attempt& attempt);
  void list_fallbacks();
  bool last_fits(Bindings bindings, const Arrivals& arrivals) const;

  WorkMutex changing_;
  PlacedNode placed_;
  const GraphContext& graph_context_;
  std::vector<std::uint32_t> symbols_;
  std::list<Attempt> attempts_;
  bool has_fallbacks_ = false;
  std::list<Operation> parts_;
  Readiness last_;
  std::vector<std::int64_t> last_symbol_values_;
};

/// An error from a node's kernel, with the node, the nodes that it covers and its actual operands.
Error kernel_fault(const Graph& graph, const Node& node, const TypeSource& concrete_types, const Error& reason);

}  // namespace tenon
