// Making arrays variables, and reading their gradients.
#include <utility>

#include "core/autodiff/tape.hpp"
#include "core/eager/call.hpp"
#include "core/ops/gradients/backward.hpp"
#include "core/os/fork_locks.hpp"

namespace tenon {
namespace {

std::shared_ptr<VariableState> require_variable(const Array& array) {
  std::shared_ptr<VariableState> variable = is_tracked(array) ? variable_of(array) : nullptr;
  if (!variable) {
    invalid("the array ({}) is no variable, so it keeps no gradient; see require_gradient", array.type_name());
  }
  return variable;
}

}  // namespace

void require_gradient(const Array& array, GradientMode mode, StorageKind storage) {
  if (mode == GradientMode::none) {
    track(array, {});
    return;
  }
  if (array.is_sequence() || !carries_gradient(array.dtype())) {
    invalid("a variable must be a tensor of floats of 16 bits or more, got {}", array.type_name());
  }
  if (array.storage() != StorageKind::dense) {
    invalid("a variable must be dense, got a sparse {}", array.type_name());
  }
  if (storage == StorageKind::csr) {
    invalid("a gradient is dense or row-sparse, and cannot be CSR");
  }
  if (storage == StorageKind::row_sparse && array.shape().empty()) {
    invalid("a row-sparse gradient needs a variable of rank 1 or more, got {}", array.type_name());
  }
  // Tapes point to the variable that it is already, and would not reach a new one.
  if (const std::shared_ptr<VariableState> known = variable_of(array)) {
    known->mode = mode;
    known->storage = storage;
    return;
  }
  if (is_tracked(array) && thread_modes().recorder != nullptr && origin_of(array).vertex->is_on_tape()) {
    invalid("making this recorded {} a variable would cut it off from those that it follows from; detach it first",
            array.type_name());
  }
  const auto variable = std::make_shared<VariableState>(ArrayAccess::shared_state(array), mode, storage);
  track(array, {std::make_shared<Vertex>(variable)}, variable);
}

GradientMode gradient_mode(const Array& array) {
  const std::shared_ptr<VariableState> variable = is_tracked(array) ? variable_of(array) : nullptr;
  return variable ? variable->mode : GradientMode::none;
}

bool is_tracked(const Array& array) { return ArrayAccess::state(array).tracking != nullptr; }

Array gradient(const Array& variable) {
  const std::shared_ptr<VariableState> found = require_variable(variable);
  const BriefLock lock(found.get());
  return found->gradient;
}

void clear_gradient(const Array& variable) {
  const std::shared_ptr<VariableState> found = require_variable(variable);
  Array dying;
  const BriefLock lock(found.get());
  std::swap(found->gradient, dying);
}

Array detach(const Array& array) {
  const bool could_pass =
      carries_gradient(array.dtype()) && !array.is_sequence() && array.storage() == StorageKind::dense;
  if (!could_pass || !thread_modes().is_deferring) {
    return snapshot(array);
  }
  // A traced Program can be differentiated, so its graph has to show where gradients stop.
  const Recording paused(false);
  Output output;
  call_operator("tenon", "Detach", {&array, 1}, {&output, 1});
  return output.array;
}

}  // namespace tenon
