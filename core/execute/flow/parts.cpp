// Copies runs of elements between a whole tensor and its parts.
#include "core/execute/flow/parts.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/memory/storage.hpp"
#include "tenon/kit/packed.hpp"

namespace tenon::flow {
namespace {

std::int64_t count_before(const Tensor& tensor, std::size_t axis) {
  return checked_count(std::span(tensor.shape()).first(axis));
}

std::int64_t count_from(const Tensor& tensor, std::size_t axis) {
  return checked_count(std::span(tensor.shape()).subspan(axis));
}

/// Packed elements may leave spare bits in the last byte, which must not hold stale data.
Tensor allocate(CoreCall& call, DType dtype, const Integers& shape) {
  Tensor tensor = call.allocate(dtype, shape);
  if (bits_of(dtype) < 8) {
    std::memset(tensor.data(), 0, tensor.byte_size());
  }
  return tensor;
}

/// Where the rows of a copy lie in a tensor, in elements.
struct Rows {
  const Tensor& tensor;
  std::int64_t first;
  std::int64_t stride;
};

void copy_rows(const Rows& from, const Rows& to, std::int64_t row_count, std::int64_t row_length) {
  const int bits = bits_of(from.tensor.dtype());
  const auto* source = static_cast<const std::byte*>(from.tensor.data());
  auto* target = static_cast<std::byte*>(to.tensor.data());
  for (std::int64_t row = 0; row < row_count && row_length > 0; ++row) {
    const std::int64_t read = from.first + row * from.stride;
    const std::int64_t write = to.first + row * to.stride;
    if (const std::int64_t width = bits / 8; width > 0) {
      std::copy_n(source + read * width, row_length * width, target + write * width);
      continue;
    }
    for (std::int64_t index = 0; index < row_length; ++index) {
      kit::store_packed(target, write + index, bits, kit::load_packed(source, read + index, bits));
    }
  }
}

/// Whatever the parts hold from `axis` on follows one another in each row of the whole.
Tensor join(CoreCall& call, std::span<const Tensor> parts, std::size_t axis, const Integers& shape) {
  Tensor whole = allocate(call, parts.front().dtype(), shape);
  const std::int64_t row_count = count_before(whole, axis);
  Rows target{whole, 0, count_from(whole, axis)};
  for (const Tensor& part : parts) {
    const std::int64_t row_length = count_from(part, axis);
    copy_rows({part, 0, row_length}, target, row_count, row_length);
    target.first += row_length;
  }
  return whole;
}

}  // namespace

Tensor slice(CoreCall& call, const Tensor& whole, std::size_t axis, std::int64_t first, std::int64_t count) {
  Integers shape = whole.shape();
  shape[axis] = count;
  Tensor part = allocate(call, whole.dtype(), shape);
  const std::int64_t step = count_from(whole, axis + 1);
  copy_rows({whole, first * step, count_from(whole, axis)}, {part, 0, count * step}, count_before(whole, axis),
            count * step);
  return part;
}

Tensor pick(CoreCall& call, const Tensor& whole, std::size_t axis, std::int64_t position) {
  Integers shape = whole.shape();
  shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis));
  return TensorAccess::reshaped(slice(call, whole, axis, position, 1), std::move(shape));
}

Tensor concatenate(CoreCall& call, std::span<const Tensor> parts, std::size_t axis) {
  Integers shape = parts.front().shape();
  std::int64_t total = 0;
  for (const Tensor& part : parts) {
    shape[axis] = axis < part.shape().size() ? part.shape()[axis] : 0;
    if (part.shape() != shape) {
      invalid("the tensors may differ only on axis {}, got {} and {}", axis, parts.front().shape(), part.shape());
    }
    total = std::min(total + shape[axis], largest_size + 1);
  }
  shape[axis] = total;
  return join(call, parts, axis, shape);
}

Tensor stack(CoreCall& call, std::span<const Tensor> parts, std::size_t axis) {
  Integers shape = parts.front().shape();
  for (const Tensor& part : parts) {
    if (part.shape() != shape) {
      invalid("the tensors to stack must have one shape, got {} and {}", shape, part.shape());
    }
  }
  shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(axis), std::ssize(parts));
  return join(call, parts, axis, shape);
}

}  // namespace tenon::flow
