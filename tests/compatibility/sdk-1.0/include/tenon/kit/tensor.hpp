// A view of a tensor that the host owns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tenon/abi/node.h"
#include "tenon/dtype.hpp"

namespace tenon::kit {

using Sizes = std::span<const std::int64_t>;

/// The number of elements in a shape whose sizes are all known.
inline std::int64_t product(Sizes sizes) {
  std::uint64_t count = 1;  // Unsigned, since the sizes before a zero may overflow.
  for (const std::int64_t size : sizes) {
    count *= static_cast<std::uint64_t>(size);
  }
  return static_cast<std::int64_t>(count);
}

class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(const tenon_tensor* tensor) : tensor_(tensor) {}

  /// False for an omitted operand, which answers nothing else.
  explicit operator bool() const { return tensor_ != nullptr; }
  /// Whether these are the same value of a graph.
  bool operator==(const Tensor&) const = default;

  DType dtype() const { return static_cast<DType>(tensor_->dtype); }
  /// TENON_UNKNOWN until the rank is known.
  std::int64_t rank() const { return tensor_->rank; }
  Sizes shape() const { return {tensor_->shape, static_cast<std::size_t>(rank() < 0 ? 0 : rank())}; }
  /// A negative axis counts from the end. TENON_UNKNOWN until the size is known.
  std::int64_t size(std::int64_t axis) const { return tensor_->shape[axis < 0 ? axis + rank() : axis]; }
  /// Whether the rank and every size are known, as they are from `prepare` on.
  bool is_sized() const {
    for (const std::int64_t known : shape()) {
      if (known < 0) {
        return false;
      }
    }
    return rank() >= 0;
  }
  std::int64_t count() const { return product(shape()); }
  /// In the dense layout.
  std::size_t byte_size() const { return tenon::byte_size(dtype(), count()); }

  bool is_constant() const { return (tensor_->flags & TENON_TENSOR_CONSTANT) != 0; }
  /// Whether the value is read from outside the graph.
  bool is_result() const { return (tensor_->flags & TENON_TENSOR_RESULT) != 0; }

  /// The host memory of an operand of a Call. Inputs must not be written.
  template <typename T = std::byte>
  T* data() const {
    return static_cast<T*>(tensor_->data);
  }
  template <typename T>
  std::span<T> elements() const {
    return {data<T>(), static_cast<std::size_t>(count())};
  }
  const tenon_layout* layout() const { return tensor_->layout; }

  const tenon_tensor* raw() const { return tensor_; }

 private:
  const tenon_tensor* tensor_ = nullptr;
};

}  // namespace tenon::kit
