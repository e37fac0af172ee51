// Reverse-mode gradients of eager calls and of Programs.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tenon/eager.hpp"

namespace tenon {

/// What `backward` does with a variable's gradient.
enum class GradientMode : std::uint8_t { none, write, accumulate };

/// Makes a dense array of floats a variable, or with `none` an ordinary array. A variable keeps its gradient and its
/// tapes. Any other array forgets how it was computed, which is refused while recording. A table that Gather reads can
/// ask for a row-sparse gradient.
TENON_API void require_gradient(const Array& array, GradientMode mode = GradientMode::write,
                                StorageKind storage = StorageKind::dense);
/// `none` for an array that is no variable.
TENON_API GradientMode gradient_mode(const Array& array);
/// Whether the array is a variable, or was recorded as following from one.
TENON_API bool is_tracked(const Array& array);

/// A variable's gradient, on its device; Array() until `backward` has reached it.
TENON_API Array gradient(const Array& variable);
TENON_API void clear_gradient(const Array& variable);
/// A copy through which no gradient flows.
TENON_API Array detach(const Array& array);

/// While it lives, this thread's calls on tracked arrays go on a tape. `Recording(false)` pauses an outer one.
class TENON_API Recording {
 public:
  explicit Recording(bool is_on = true);
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

 private:
  detail::Recorder* previous_;
};

struct BackwardOptions {
  /// Keeps the tape for another pass. Otherwise what the pass has walked is freed.
  bool retains_tape = false;
  /// Records the pass, so that its gradients can be differentiated in turn. It retains the tape too.
  bool is_recorded = false;
};

/// Queues the gradients of the variables that `result` follows from. `seed` is the gradient of `result` itself, of
/// its type and shape, and by default all ones. If this throws, no variable has changed, and unless a
/// kernel has failed the tape is whole. It waits for gradients that accumulate, so that a failure cannot spoil a sum.
TENON_API void backward(const Array& result, const Array& seed = {}, const BackwardOptions& options = {});
/// The same for the sum of several results. There is a seed for each, or none at all.
TENON_API void backward(Inputs results, Inputs seeds = {}, const BackwardOptions& options = {});
/// Returns the gradients of any tracked arrays, and changes no variable. One that no result follows from gets zeros.
TENON_API std::vector<Array> gradients(Inputs results, Inputs sources, Inputs seeds = {},
                                       const BackwardOptions& options = {});

struct DifferentiateOptions {
  /// Inputs and weights, by name. With none, every input of floats that has no default.
  std::vector<std::string> sources;
  /// Outputs, by name. With none, every output of floats.
  std::vector<std::string> results;
};

/// A Program that also computes gradients. After the inputs of `program` it takes each weight among the sources, with
/// the weight as its default, and "NAME.seed" for each result, which for one of rank 0 is 1 by default. After the
/// outputs it gives "NAME.grad" for each source. Where a name is taken, its ending is repeated.
TENON_API Program differentiate(const Program& program, const DifferentiateOptions& options = {});
/// The named constants of floats that a Program holds.
TENON_API std::vector<std::string> weight_names(const Program& program);
/// Copies of them.
TENON_API Values weights(const Program& program);
/// A Program that also takes these weights, after its own inputs. Recording a call of it gives their gradients.
TENON_API Program with_weight_inputs(const Program& program, const std::vector<std::string>& names);
/// A Program with some weights replaced by copies of tensors of the same types and shapes.
TENON_API Program with_weights(const Program& program, const Values& replacements);

}  // namespace tenon
