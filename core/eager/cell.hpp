// The engine's side of a dense array: what queued work reads and writes.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/engine/variable.hpp"
#include "core/execute/workspace.hpp"

namespace tenon {

class DeviceLane;
class PackedCall;

/// What is settled about an array when it is made.
struct ArrayType {
  DType dtype = DType::none;
  /// Empty if it depends on data, and for all but a plain tensor.
  std::optional<Integers> shape;
  bool is_sequence = false;
  bool is_optional = false;
  /// For one with no shape, as far as it can be told.
  std::string name;

  bool is_tensor() const { return !is_sequence && !is_optional; }
  /// For two that have shapes.
  bool is_same_tensor(const ArrayType& other) const {
    return this == &other || (dtype == other.dtype && std::ranges::equal(*shape, *other.shape, std::equal_to()));
  }
  /// 0 if it has no shape.
  std::size_t bytes() const { return shape ? byte_size(dtype, checked_count(*shape)) : 0; }

  /// A symbol that is not bound is negative.
  static std::shared_ptr<const ArrayType> of(const ValueType& inferred, Bindings bindings);
  static std::shared_ptr<const ArrayType> of(DType dtype, Integers shape);
};
using ArrayTypePtr = std::shared_ptr<const ArrayType>;

/// No array holds maps.
void refuse_maps(const ValueType& type);

std::string tensor_type_name(DType dtype, const Integers& shape);

/// A device's work between two synchronisations of its stream. As with `cudaStreamSynchronize`, a fault is reported
/// only at the end, and for all of that work at once.
struct SyncEpoch {
  explicit SyncEpoch(DeviceLane& owner) : lane(owner) {}

  DeviceLane& lane;
  std::atomic<bool> is_over = false;
  /// Whether a task has been queued to wait for it.
  std::atomic<bool> is_awaited = false;
  /// Whether it holds work that its operands' elements can make fail.
  std::atomic<bool> may_reject_data = false;
  /// Is set before it is over.
  FailurePtr failure;

  /// Whether it has failed, or may well do so.
  bool is_in_doubt() const { return is_over ? failure != nullptr : may_reject_data.load(); }
};

using SyncEpochs = std::vector<std::shared_ptr<SyncEpoch>>;

/// The memory of a dense array, and the engine variable that orders its uses. It corresponds to MXNet's
/// `NDArray::Chunk`, and roughly to PyTorch's `StorageImpl`.
struct Cell {
  /// Its use as a weight, under the dispatch mutex: see packed_weights.hpp.
  struct Packings {
    std::vector<std::shared_ptr<PackedCall>> calls;
    /// How often it has been read under that version of its variable.
    std::uint64_t version = 0;
    std::uint32_t reads = 0;
    bool is_listed = false;
    std::atomic<bool> has_calls = false;
  };

  Cell(ArrayTypePtr settled, Place where, ConstantPtr elements = nullptr)
      : type(std::move(settled)), place(where), known(std::move(elements)), is_sized(type->shape.has_value()) {}

  /// Null if they are not known without a read.
  const ConstantPtr* known_elements() const { return known && !is_written && !is_shared ? &known : nullptr; }
  /// Only once it is sized.
  const Integers& shape() const { return type->shape ? *type->shape : found_shape; }

  const ArrayTypePtr type;
  const Place place;
  /// The elements that a small array was made from, until it is written to or shared.
  const ConstantPtr known;
  std::atomic<bool> is_written = false;
  std::atomic<bool> is_sized;
  /// Whether the user can reach the memory, which then never changes and is shared with no other cell.
  std::atomic<bool> is_shared = false;
  Packings packings;

  /// It guards all that follows.
  Variable variable;
  /// Cells may share one, so it is written to only while it `is_writable`.
  std::shared_ptr<Storage> storage;
  /// Instead of a storage, for a sequence or an optional.
  Value whole;
  Integers found_shape;
  /// The device work that the elements follow from, as long as it is not known to have succeeded.
  SyncEpochs epochs;
  CallStamp writer;
  /// On a device, the last elements that are known to be good, for as long as the epochs may fail or have. Any reader
  /// may roll the storage back to them, so the lock of the cell's lane guards these two and the storage as well.
  std::optional<Tensor> checkpoint;
  bool is_rolled_back = false;

  /// Whether all the device work that it follows from has succeeded.
  bool is_confirmed() const;
  Value value() const;
  bool is_writable() const { return storage && !storage->is_constant && is_sole(storage); }
  /// Makes the storage dense, and fit to be written to.
  void own(Workspace& workspace);
  /// Takes a result of the right type, count and place.
  void store(const Value& result, Workspace& workspace);
};
using CellPtr = std::shared_ptr<Cell>;

}  // namespace tenon
