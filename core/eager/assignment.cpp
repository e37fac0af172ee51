// Copies of arrays as the user asks for them, through the layers that a call passes.
#include "core/eager/call.hpp"
#include "core/eager/copies.hpp"
#include "core/eager/deferred/value.hpp"
#include "core/eager/outputs.hpp"
#include "core/eager/session.hpp"
#include "core/eager/sparse/storage.hpp"

namespace tenon {
namespace {

Array dense_copy(const ArrayState& source, Place place) {
  const Cell& cell = *source.cell;
  const auto copy = std::make_shared<Cell>(cell.type, place, cell.known_elements() != nullptr ? cell.known : nullptr);
  queue_copy(*source.session, source.cell, copy);
  return array_around(copy, source.session);
}

Array copy_to(const Array& source, const Device& device) {
  const ArrayState& state = materialised(source);
  if (state.storage != StorageKind::dense) {
    return sparse_to(source, device);
  }
  return state.session == ArrayAccess::session(device) ? dense_copy(state, ArrayAccess::place(device))
                                                       : Array(source.value(), device);
}

void assign_now(const Array& target, const Array& source) {
  const ArrayState& to = materialised(target);
  const ArrayState& from = materialised(source);
  if (to.storage != StorageKind::dense || from.storage != StorageKind::dense) {
    assign_sparse(target, source);
    return;
  }
  if (!to.cell->type->is_tensor() || !from.cell->type->is_tensor() || to.dtype != from.dtype ||
      target.shape() != source.shape()) {
    invalid("assign needs two tensors of one type and shape, but the target is {} and the source {}",
            target.type_name(), source.type_name());
  }
  const Array local = from.session == to.session ? source : copy_to(source, target.device());
  queue_copy(*to.session, ArrayAccess::state(local).cell, cell_for({target}, nullptr, nullptr));
}

}  // namespace

void admit_write(std::span<const Array> inputs, const Array& target) {
  require_writable(target);
  if (Recorder* recorder = thread_modes().recorder) {
    recorder->admit_write(inputs, target);
  }
}

Array snapshot(const Array& array) {
  if (std::optional<Provenance> provenance = provenance_of(array)) {
    return deferred_array(std::move(*provenance), array.storage(), array.device());
  }
  const ArrayState& state = materialised(array);
  return state.storage == StorageKind::dense ? dense_copy(state, state.place) : frozen_copy(array);
}

Array snapshot_over(const Array& previous, const Array& next) {
  const ArrayState& old = materialised(previous);
  const ArrayState& state = materialised(next);
  if (old.storage != StorageKind::dense || state.storage != StorageKind::dense || !old.cell->type->shape) {
    return snapshot(next);
  }
  const auto cell = std::make_shared<Cell>(old.cell->type, old.place,
                                           state.cell->known_elements() != nullptr ? state.cell->known : nullptr);
  queue_last_good_copy(*old.session, old.cell, cell);
  queue_copy(*old.session, state.cell, cell);
  return array_around(cell, old.session);
}

Array Array::to(const Device& device) const {
  if (device == this->device()) {
    return *this;
  }
  throw_if_cancelled();
  const Modes modes = thread_modes();
  Array copy = modes.is_deferring ? defer_copy(*this, device) : copy_to(*this, device);
  if (modes.recorder != nullptr) {
    modes.recorder->record_copy(*this, copy);
  }
  return copy;
}

void assign(const Array& target, const Array& source) {
  throw_if_cancelled();
  ArrayAccess::state(source);
  admit_write({&source, 1}, target);
  const Modes modes = thread_modes();
  if (modes.is_deferring) {
    defer_assign(target, source);
  } else {
    assign_now(target, source);
  }
  if (modes.recorder != nullptr) {
    modes.recorder->record_copy(source, target);
  }
}

}  // namespace tenon
