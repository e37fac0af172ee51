// The values that a Context carries from the outputs of one call to the inputs of the next.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "core/execute/workspace.hpp"
#include "tenon/program.hpp"

namespace tenon {

class Model;

/// A call is a transaction on it: begin_call, hand_over, stage and end_call. Its tensors share memory
/// with nothing that the caller has, nor with each other.
class CarriedState {
 public:
  struct Pair {
    std::size_t output = 0;
    std::size_t input = 0;
  };

  /// Throws an Error that names a pair which can never work. The model must outlive this.
  CarriedState(const Model& model, const Carry& carry);

  std::span<const Pair> pairs() const { return pairs_; }
  bool takes(std::size_t output) const { return is_taken_[output]; }
  /// Throws if the output is carried.
  void refuse_to_return(std::size_t output) const;
  /// The chosen ones and the carried ones, by output. In both lists, none at all stands for every one.
  const std::vector<bool>& outputs_to_compute(const std::vector<bool>& chosen);

  /// The inputs of a call: the caller's, and the state for each carried one that is not fed.
  std::span<const Value> begin_call(std::span<const Value> inputs, std::span<const Value> outputs);
  /// Once a run has those in its slots, by value: leaves each lease to it alone, and gives it a copy of what an
  /// operator will write to.
  void hand_over(const Schedule& schedule, std::span<Value> slots, Workspace& workspace);
  /// Takes the next state from the slots, after the caller has been given the other outputs.
  void stage(const Graph& graph, std::span<const Value> slots, std::span<const Value> outputs, Workspace& workspace);
  /// Commits what was staged. If nothing was, it undoes what kernels have overwritten.
  void end_call(Workspace& workspace) noexcept;

  void clear() noexcept;
  /// Between calls.
  void move_to_host(Workspace& workspace);
  /// A copy in host memory. Throws if the input is not carried.
  Value copy_of(std::size_t input, Workspace& workspace) const;

 private:
  struct Entry {
    Value value;
    Value next;
    /// Another lease on the value's memory, to lend without allocating.
    std::shared_ptr<Storage> idle_lease;
    /// Whether the input's first size is fixed, or is that of an input which the caller feeds.
    bool has_batch_axis = false;
    bool is_fed = false;
    /// A device has failed with it.
    bool is_lost = false;
  };

  static void lend(Entry& entry, Value& input);
  bool is_placeholder(std::size_t index, const Value& result) const;
  /// Returns false if the caller or another pair has it already.
  bool take_memory(const Tensor& tensor);
  void commit(Workspace& workspace) noexcept;
  void roll_back(Workspace& workspace) noexcept;

  const Model& model_;
  std::vector<Pair> pairs_;
  /// By pair.
  std::vector<Entry> entries_;
  /// By output.
  std::vector<bool> is_taken_;

  // These last for one call.
  std::span<const Value> fed_;
  std::vector<Value> inputs_;
  std::vector<bool> is_computed_;
  /// Sorted.
  std::vector<const Storage*> taken_memory_;
  bool is_staged_ = false;
};

}  // namespace tenon
