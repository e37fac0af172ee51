// What an operator's gradient function reads and writes.
#pragma once

#include <cstddef>
#include <string_view>
#include <utility>
#include <vector>

#include "core/ops/math/term.hpp"

namespace tenon {

/// The floats that operators do arithmetic on. A gradient stops at a value of any other type.
constexpr bool carries_gradient(DType dtype) { return is_float(dtype) && bits_of(dtype) >= 16; }

/// A loop over the first axis of some values, as ONNX's Scan is.
struct ScanRequest {
  using Terms = std::vector<math::Term>;

  Terms states;
  Terms sliced;
  Terms captured;
  bool is_reversed = false;
  /// Given the body's own terms for those three, returns the next states and then what is stacked.
  std::function<Terms(const Terms& states, const Terms& slices, const Terms& captured)> step;
};

/// Adds such a loop, and returns its last states and its stacks.
using Scanner = std::function<ScanRequest::Terms(const ScanRequest&)>;

/// One typed node in the backward pass. A *seed* is the gradient of one of its outputs (PyTorch's `grad_output`, JAX's
/// cotangent). Nodes that lead to no wanted gradient are removed, so it costs little to add one in vain.
class Backward {
 public:
  using Term = math::Term;

  /// There is a seed, or no_value, for each output, and a flag for each input.
  Backward(Builder& builder, const Node& node, std::vector<ValueId> seeds, std::vector<bool> wanted, Scanner scanner)
      : builder_(builder),
        node_(node),
        seeds_(std::move(seeds)),
        wanted_(std::move(wanted)),
        gradients_(wanted_.size(), no_value),
        scanner_(std::move(scanner)) {}

  Builder& builder() const { return builder_; }
  const Node& node() const { return node_; }
  const Attributes& attributes() const { return node_.attributes; }
  /// What the rule resolved, or null if it could not.
  const Fact* fact(std::string_view name) const;
  /// The same as numbers. Throws CannotTell if they are not known.
  Integers resolved(std::string_view name) const;

  bool has_input(std::size_t position) const { return node_.input(position) != no_value; }
  /// An omitted input can be passed on as one.
  Term input(std::size_t position = 0) const { return {builder_, node_.input(position)}; }
  Term output(std::size_t position = 0) const { return {builder_, node_.output(position)}; }
  bool has_seed(std::size_t position) const { return seeds_[position] != no_value; }
  /// Zeros for an output that has no gradient.
  Term seed(std::size_t position = 0) const;

  bool wants(std::size_t position) const { return position < wanted_.size() && wanted_[position]; }
  /// Sets the gradient of an input, which must have its type and shape. One that is never set is zero.
  void give(std::size_t position, const Term& gradient);
  /// Instead of giving gradients, has the node differentiated through these parts.
  void go_through(Decomposition parts) { parts_ = std::move(parts); }

  /// For parts whose number only a run can tell.
  const Scanner& scanner() const { return scanner_; }

  /// Per input, or no_value.
  const std::vector<ValueId>& gradients() const { return gradients_; }
  const Decomposition& parts() const { return parts_; }

 private:
  Builder& builder_;
  const Node& node_;
  std::vector<ValueId> seeds_;
  std::vector<bool> wanted_;
  std::vector<ValueId> gradients_;
  Scanner scanner_;
  Decomposition parts_;
};

}  // namespace tenon
