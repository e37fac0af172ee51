// The memory behind a Tensor, and the core's access to it.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/memory/memory_budget.hpp"
#include "core/plan/plan.hpp"
#include "tenon/tensor.hpp"

namespace tenon {

using detail::Storage;
using detail::TensorAccess;

/// "cpu", or a backend and the number of its device, as in "foo:0".
std::string name_of(Place place);

struct detail::Storage {
  Storage() = default;
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  /// Uninitialised, and never null.
  static std::shared_ptr<Storage> on_host(std::size_t bytes);
  /// `platform` keeps the backend running for as long as the memory lives.
  static std::shared_ptr<Storage> on_device(const Backend& backend, std::size_t bytes,
                                            std::shared_ptr<const void> platform);

  /// An app's memory on a device, which `lender` keeps. The backend must have the interop extension.
  static std::shared_ptr<Storage> borrowed(const Backend& backend, void* address, std::size_t bytes,
                                           std::shared_ptr<const void> platform, std::shared_ptr<void> lender);
  /// The same device memory as an app sees it, which `lender` keeps.
  static std::shared_ptr<Storage> alias(const Storage& memory, std::shared_ptr<void> lender);
  /// Whether it is one of those two, so that an app's streams may be at work on it.
  bool is_borrowed() const { return lender != nullptr; }
  void* device_address() const { return place->interop.address_of(place->instance, place->device, buffer); }

  /// A lease on memory for carried state, which a kernel may append to in place. Only a run and its Context ever hold
  /// one, so the tensor that holds the only reference to it may be overwritten.
  static std::shared_ptr<Storage> lease(std::shared_ptr<Storage> memory, Capacity capacity);
  bool is_lease() const { return leased != nullptr; }

  void* data = nullptr;
  tenon_buffer* buffer = nullptr;
  Place place = nullptr;
  /// Tells a device's buffer from an earlier one that had the same handle.
  std::uint64_t serial = 0;
  std::size_t capacity = 0;
  /// Null for dense elements. A run gives any other layout only to a caller that allows private ones.
  const tenon_layout* layout = nullptr;
  const Backend* layout_owner = nullptr;
  MemoryBudget::Charge charge;
  /// What keeps the memory alive: its allocation, a caller's object, a constant, or the platform.
  std::shared_ptr<const void> owner;
  /// Set if the buffer is not this one's to free. It goes before the platform.
  std::shared_ptr<void> lender;
  /// A model's own data, which is never written and never handed to a caller.
  bool is_constant = false;
  /// What the elements of a string tensor point to, unless a Context holds it.
  std::vector<std::string> text;
  /// For a lease: whose memory it is, and how the tensor lies in it.
  std::shared_ptr<Storage> leased;
  Capacity spare;
};

struct detail::TensorAccess {
  static const std::shared_ptr<Storage>& storage(const Tensor& tensor) { return tensor.storage_; }

  /// These two keep the capacity of the value's shape, so that a repeated call allocates nothing.
  static void assign(Value& value, DType dtype, std::span<const std::int64_t> shape, std::shared_ptr<Storage> storage);
  static void clear(Value& value);
  /// The tensors of a sequence, to edit. They are copied first if another value shares them.
  static std::vector<Tensor>& own_sequence(Value& value);
  /// The tensors of a sequence, or the keys and values of maps. Null for any other value.
  static const std::vector<Tensor>* parts(const Value& value) { return value.parts_.get(); }
  /// A container of the same kind, with a stand-in for each of its parts.
  static Value with_parts(const Value& container, std::vector<Tensor> parts);
  /// As MapSequence::from_rows, for operands that are known to be right.
  static Value zipped(Tensor keys, Tensor rows);

  /// The same memory under another shape of the same count.
  static Tensor reshaped(const Tensor& tensor, std::vector<std::int64_t> shape);
  static Tensor of(const ConstantPtr& constant);
  static Tensor over(DType dtype, std::vector<std::int64_t> shape, std::shared_ptr<Storage> storage);
};

/// As in "a sequence of maps".
std::string_view kind_of(const Value& value);

/// The one tensor of a value, the parts of a sequence or of maps, or none.
inline std::span<const Tensor> tensors_in(const Value& value) {
  if (const std::vector<Tensor>* parts = TensorAccess::parts(value)) {
    return *parts;
  }
  return value.is_tensor() ? std::span(&value.tensor(), 1) : std::span<const Tensor>();
}

inline bool is_leased(const Value& value) {
  return value.is_tensor() && TensorAccess::storage(value.tensor())->is_lease();
}

/// Kernels take a bool for 0 or 1, while in a caller's memory any other byte is true too.
bool has_canonical_bools(const Tensor& tensor);
/// The tensor itself, or a copy of 0s and 1s if it holds bools of other bytes.
Tensor canonical_bools(const Tensor& tensor);

/// Whether nothing else holds it. If so, what other threads did before they let go comes before what follows.
template <typename T>
bool is_sole(const std::shared_ptr<T>& held) {
  // use_count orders nothing, but dropping a reference does.
  return std::shared_ptr<T>(held).use_count() == 2;
}

}  // namespace tenon
