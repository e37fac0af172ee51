#include "core/eager/sparse/parts.hpp"

#include <fmt/ranges.h>

#include "core/ops/sparse/form.hpp"
#include "core/os/fork_locks.hpp"

namespace tenon {

std::string_view format_as(StorageKind storage) {
  switch (storage) {
    case StorageKind::dense: return "dense";
    case StorageKind::csr: return "CSR";
    case StorageKind::row_sparse: return "row-sparse";
  }
  invalid("there is no storage with the number {}", static_cast<int>(storage));
}

void require_storable(StorageKind storage, DType dtype, const Integers& shape) {
  const std::string_view name = format_as(storage);
  if (!can_be_sparse(dtype)) {
    invalid("a {} array holds bools, or numbers of 8 bits or more that have a zero; got {}", name, dtype);
  }
  if (storage == StorageKind::csr ? shape.size() != 2 : shape.empty()) {
    invalid("a {} array must have rank {}, got the shape [{}]", name, storage == StorageKind::csr ? "2" : "1 or more",
            fmt::join(shape, ", "));
  }
  checked_count(shape);
}

Array sparse_array(StorageKind storage, Integers shape, SparseComponents held) {
  const ArrayState& values = ArrayAccess::state(held.values);
  auto state = std::make_shared<ArrayState>();
  state->session = values.session;
  state->place = values.place;
  state->dtype = values.dtype;
  state->storage = storage;
  state->sparse = std::make_shared<SparseParts>();
  state->sparse->shape = std::move(shape);
  state->sparse->held = std::move(held);
  return ArrayAccess::wrap(std::move(state));
}

SparseComponents parts_of(const Array& array) {
  SparseParts& parts = *ArrayAccess::state(array).sparse;
  const BriefLock lock(&parts);
  return parts.held;
}

void share_parts(const Array& target, const Array& source) {
  SparseComponents held = parts_of(source);
  SparseParts& parts = *ArrayAccess::state(target).sparse;
  const BriefLock lock(&parts);
  std::swap(parts.held, held);
}

Array frozen_copy(const Array& array) {
  const ArrayState& state = ArrayAccess::state(array);
  return state.storage == StorageKind::dense ? snapshot(array)
                                             : sparse_array(state.storage, state.sparse->shape, parts_of(array));
}

const std::vector<std::int64_t>& sparse_shape(const ArrayState& state) { return state.sparse->shape; }

std::vector<Array> sparse_parts(const ArrayState& state) {
  const BriefLock lock(state.sparse.get());
  const auto& [values, indices, offsets] = state.sparse->held;
  return offsets ? std::vector{values, indices, offsets} : std::vector{values, indices};
}

}  // namespace tenon
