// A typed graph that was cut out of a model, and runs by itself: in a worker, or in the app in the worker's place.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <span>

#include "core/execute/executor.hpp"

namespace tenon {

/// Visits those of the graph's types and facts, possibly more than once.
void for_each_symbol(const Graph& graph, const std::function<void(const Symbol&)>& visit);
/// A table from which a new symbol differs from all of the graph's.
SymbolTable symbols_around(const Graph& graph);

/// Thread-safe. Its symbols are the model's, so a caller gives their numbers along with the inputs.
class Region {
 public:
  /// Simplifies and places the graph, and creates its kernels. The platform and its policy must outlive this.
  Region(const Platform& platform, const PlacementPolicy& policy, Graph graph);
  ~Region();

  const Graph& graph() const { return compiled_->main->graph(); }

  /// Prepares the kernels for inputs of these shapes, unless a rule would have to read the elements.
  void prepare(Bindings bindings, std::span<const Integers> shapes) const;
  /// An output that is a tensor is written to. `epoch` selects the numbers of random operators.
  void run(Bindings bindings, std::span<const Value> inputs, std::span<Value> outputs, const Watch* watch,
           std::uint64_t epoch = 0) const;

 private:
  struct Runner;

  std::shared_ptr<const Platform> platform_;
  std::shared_ptr<const Compiled> compiled_;
  /// As many as there have been callers at once.
  mutable std::list<Runner> idle_;
};

}  // namespace tenon
