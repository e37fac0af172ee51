// Packs a weight once across eager calls. A call whose weights have been read before, and not written to since, is
// compiled again with them as constants, as a model would have them.
#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "core/eager/cell.hpp"

namespace tenon {

struct Dispatch;
class Routine;

/// A dispatch for one version of its weights. The cell of the first weight owns it, until that is written to.
class PackedCall {
 public:
  struct Weight {
    std::size_t position;
    std::weak_ptr<Cell> cell;
    std::uint64_t version;
  };

  PackedCall(std::shared_ptr<const Dispatch> fed, std::vector<Weight> weights)
      : fed_(std::move(fed)), weights_(std::move(weights)) {}

  /// Whether all its weights still live, and have their versions.
  bool is_current() const;
  bool serves(const Dispatch& dispatch, std::span<const CellPtr> inputs) const;
  /// For a task that reads the inputs. The first one compiles it, so the caller never waits for a weight.
  std::shared_ptr<const Routine> routine(std::span<const CellPtr> inputs, Workspace& workspace);

 private:
  std::shared_ptr<const Dispatch> fed_;
  std::vector<Weight> weights_;
  std::mutex compiling_;
  std::shared_ptr<const Routine> routine_;
};

/// The cells of a runtime that own packed calls. Thread-safe.
class PackedCalls {
 public:
  /// Null while the weights have not been read often enough under their version. Calls count in the order in which they
  /// are made, so that which of them round alike does not depend on timing.
  std::shared_ptr<PackedCall> find(const std::shared_ptr<const Dispatch>& dispatch, std::span<const CellPtr> inputs);
  void clear();

 private:
  std::vector<std::weak_ptr<Cell>> owners_;
};

/// For a cell that is about to be written to.
void drop_packed_calls(Cell& cell);

}  // namespace tenon
