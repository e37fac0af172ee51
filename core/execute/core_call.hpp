// How the core runs the operators that work on whole values: control flow, sequences and optionals.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/execute/workspace.hpp"
#include "core/graph/graph.hpp"

namespace tenon {

/// Tensors are in host memory, unless they are captured or `takes_device_input` says so. They share memory freely, so
/// nothing may write to a tensor that it did not allocate.
class CoreCall {
 public:
  virtual ~CoreCall() = default;

  /// Its subgraphs are typed.
  virtual const Node& node() const = 0;
  /// The table of the node's own values.
  virtual const Graph& graph() const = 0;

  /// One per input of the node, the captured ones last. An omitted input is nothing, and so is a captured
  /// constant, which the subgraph has already.
  virtual std::span<const Value> inputs() const = 0;
  /// An input to keep. A sequence may be gone from `inputs` afterwards, so that its last holder can edit it in place.
  virtual Value take_input(std::size_t position) = 0;
  /// One per output of the node, omitted ones too.
  virtual std::span<Value> outputs() = 0;
  /// Whether the output will be moved to the host if it is left on a device.
  virtual bool is_wanted_on_host(std::size_t output) const = 0;

  /// Runs a subgraph on one value per input, and overwrites one value per output. It takes the sequences out of the
  /// inputs, but for the last `kept_count`. An output stays where it is made, unless `to_host` is set for it.
  /// Throws the subgraph's fault, if inference found one.
  virtual void run_subgraph(std::size_t subgraph, std::span<Value> inputs, std::size_t kept_count,
                            std::span<Value> outputs, const std::vector<bool>& to_host) = 0;
  /// Uninitialised memory from the Context's pool.
  virtual Tensor allocate(DType dtype, std::span<const std::int64_t> shape) = 0;
  virtual Workspace& workspace() = 0;
  /// The number of each symbol that is bound by now; that of any other is stale or negative.
  virtual Bindings bindings() const = 0;
};

/// Whether the operator only passes this input of its own on to a subgraph, whole or in rows.
bool takes_device_input(const Node& node, std::size_t input);

/// For a node whose definition says Execution::core. The caller adds the node's name to a fault.
void run_core_operator(CoreCall& call);

}  // namespace tenon
