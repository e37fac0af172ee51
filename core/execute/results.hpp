// Hands a graph's results to the caller.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "core/execute/workspace.hpp"

namespace tenon {

class CarriedState;

/// Makes sure that no output of a call shares memory with an input, a constant or another output. It sorts the
/// tensors by address, so that the work is not quadratic, and keeps its lists, so that a repeated call allocates
/// nothing.
class ResultWriter {
 public:
  /// Before the run. Throws if a tensor that the caller gave for an output overlaps any other of the call.
  void check_destinations(const Graph& graph, std::span<const Value> inputs, std::span<const Value> outputs);
  /// Writes each result into the caller's tensor if there is one, and otherwise gives it memory that is its alone.
  /// `slots` holds the results, by value. Those that are carried are left alone.
  void deliver(const Graph& graph, std::span<const Value> slots, std::span<const Value> inputs,
               std::span<Value> outputs, const std::vector<bool>& stays_on_device, const CarriedState* carried,
               Workspace& workspace);

 private:
  struct Extent {
    /// 0 for the host's addresses.
    std::uintptr_t space;
    std::uintptr_t begin;
    std::uintptr_t end;
    /// How many tensors were added before this one.
    std::size_t index;
  };

  void start_with(std::span<const Value> inputs);
  void add(const Value& value);
  /// Marks the later one of any two tensors that overlap.
  void find_aliases();

  std::vector<Extent> extents_;
  std::vector<bool> is_alias_;
};

/// Throws unless a caller's tensor can take a result of this type and shape.
void require_fit(const Tensor& destination, std::string_view name, DType dtype, const Integers& shape);

}  // namespace tenon
