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
  /// A model's own data, which is never written and never handed to a caller.
  bool is_constant = false;
  /// What the elements of a string tensor point to, unless a Context holds it.
  std::vector<std::string> text;
};

struct detail::TensorAccess {
  static const std::shared_ptr<Storage>& storage(const Tensor& tensor) { return tensor.storage_; }

  /// These two keep the capacity of the value's shape, so that a repeated call allocates nothing.
  static void assign(Value& value, DType dtype, std::span<const std::int64_t> shape, std::shared_ptr<Storage> storage);
  static void clear(Value& value);
  /// The tensors of a sequence, to edit. They are copied first if another value shares them.
  static std::vector<Tensor>& own_sequence(Value& value);

  /// The same memory under another shape of the same count.
  static Tensor reshaped(const Tensor& tensor, std::vector<std::int64_t> shape);
  static Tensor of(const ConstantPtr& constant);
  static Tensor over(DType dtype, std::vector<std::int64_t> shape, std::shared_ptr<Storage> storage);
};

/// The one tensor of a value, those of a sequence, or none.
inline std::span<const Tensor> tensors_in(const Value& value) {
  if (value.is_sequence()) {
    return value.sequence();
  }
  return value.is_tensor() ? std::span(&value.tensor(), 1) : std::span<const Tensor>();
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
