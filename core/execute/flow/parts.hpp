// Cuts tensors of any element type along an axis, and joins them.
#pragma once

#include <cstdint>
#include <span>

#include "core/execute/core_call.hpp"

namespace tenon::flow {

/// A tensor of one element.
template <typename T>
Tensor filled(CoreCall& call, std::span<const std::int64_t> shape, T element) {
  Tensor tensor = call.allocate(dtype_of<T>, shape);
  *static_cast<T*>(tensor.data()) = element;
  return tensor;
}

// An axis is not negative, and positions lie inside it.

Tensor slice(CoreCall& call, const Tensor& whole, std::size_t axis, std::int64_t first, std::int64_t count);
/// One position of an axis, without that axis.
Tensor pick(CoreCall& call, const Tensor& whole, std::size_t axis, std::int64_t position);

/// Of at least one tensor. These throw if the shapes do not fit.
Tensor concatenate(CoreCall& call, std::span<const Tensor> parts, std::size_t axis);
/// Along a new axis.
Tensor stack(CoreCall& call, std::span<const Tensor> parts, std::size_t axis);

}  // namespace tenon::flow
