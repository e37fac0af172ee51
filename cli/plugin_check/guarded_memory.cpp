#include "cli/plugin_check/guarded_memory.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace tenon::cli {
namespace {

constexpr std::size_t guard_bytes = 1024;

std::span<const std::int64_t> shape_of(const tenon_tensor& tensor) {
  return {tensor.shape, static_cast<std::size_t>(tensor.rank)};
}

}  // namespace

GuardedMemory::GuardedMemory(const tenon_tensor& tensor, Place place, Workspace& workspace)
    : tensor_(tensor),
      place_(place),
      workspace_(&workspace),
      bytes_(tensor.layout != nullptr ? tensor.layout->byte_size(tensor.layout, &tensor)
                                      : byte_size(static_cast<DType>(tensor.dtype), checked_count(shape_of(tensor)))) {}

bool GuardedMemory::can_have_capacity(std::size_t axis) const {
  const auto dtype = static_cast<DType>(tensor_.dtype);
  return std::cmp_less(axis, tensor_.rank) && bytes_ > 0 && dtype != DType::string && bits_of(dtype) % 8 == 0;
}

GuardedMemory GuardedMemory::fenced(unsigned char poison, Capacity capacity) const {
  GuardedMemory copy = *this;
  copy.poison_ = poison;
  copy.capacity_ = capacity;
  copy.move_to(workspace_->allocate(place_, copy.bytes_with_guards()));
  copy.write({});
  return copy;
}

GuardedMemory GuardedMemory::unsized(const PlannedTensor& planned) const {
  GuardedMemory copy = *this;
  copy.tensor_.rank = planned.partial_type->shape ? std::ssize(planned.shape) : TENON_UNKNOWN;
  copy.tensor_.shape = planned.shape.data();
  copy.tensor_.data = nullptr;
  copy.tensor_.buffer = nullptr;
  return copy;
}

GuardedMemory GuardedMemory::sized(const Integers& shape) const {
  tenon_tensor tensor = tensor_;
  tensor.rank = std::ssize(shape);
  tensor.shape = shape.data();
  return {tensor, place_, *workspace_};
}

GuardedMemory GuardedMemory::within(const GuardedMemory& other) const {
  GuardedMemory copy = *this;
  copy.poison_ = other.poison_;
  copy.capacity_ = other.capacity_;
  copy.move_to(other.storage_);
  return copy;
}

Bytes GuardedMemory::read() const {
  Bytes own(bytes_);
  if (!capacity_) {
    transfer(tensor_, {.data = own.data()}, bytes_);
    return own;
  }
  const Bytes all = read_with_guards();
  const auto [count, length, pitch] = runs();
  for (std::size_t run = 0; run < count; ++run) {
    std::copy_n(&all[guard_bytes + run * pitch], length, &own[run * length]);
  }
  return own;
}

void GuardedMemory::write(const Bytes& own) const {
  Bytes all(bytes_with_guards(), poison_);
  const auto [count, length, pitch] = runs();
  for (std::size_t run = 0; run < count && !own.empty(); ++run) {
    std::copy_n(&own[run * length], length, &all[guard_bytes + run * pitch]);
  }
  transfer({.data = all.data()}, {.data = storage_->data, .buffer = storage_->buffer}, all.size());
}

void GuardedMemory::require_guards(std::string_view name) const {
  const Bytes all = read_with_guards();
  const auto is_touched = [&](std::size_t first, std::size_t count) {
    return count > 0 && (all[first] != poison_ || std::memcmp(&all[first], all.data() + first + 1, count - 1) != 0);
  };
  if (is_touched(0, guard_bytes)) {
    invalid("it writes before the start of {}", name);
  }
  if (is_touched(all.size() - guard_bytes, guard_bytes)) {
    invalid("it writes past the end of {}", name);
  }
  const auto [count, length, pitch] = runs();
  for (std::size_t run = 0; run < count; ++run) {
    if (is_touched(guard_bytes + run * pitch + length, pitch - length)) {
      invalid("it writes into the spare capacity of {}", name);
    }
  }
}

GuardedMemory::Runs GuardedMemory::runs() const {
  if (!capacity_) {
    return {1, bytes_, bytes_};
  }
  const auto count = static_cast<std::size_t>(checked_count(shape_of(tensor_).first(capacity_.axis)));
  const std::size_t length = bytes_ / count;
  return {count, length, length / tensor_.shape[capacity_.axis] * capacity_.size};
}

std::size_t GuardedMemory::bytes_with_guards() const { return runs().count * runs().pitch + 2 * guard_bytes; }

Bytes GuardedMemory::read_with_guards() const {
  Bytes all(bytes_with_guards());
  transfer({.data = storage_->data, .buffer = storage_->buffer}, {.data = all.data()}, all.size());
  return all;
}

void GuardedMemory::move_to(std::shared_ptr<Storage> storage) {
  storage_ = std::move(storage);
  tensor_.data = storage_->data != nullptr ? static_cast<std::byte*>(storage_->data) + guard_bytes : nullptr;
  tensor_.buffer = storage_->buffer;
  tensor_.offset = storage_->buffer != nullptr ? guard_bytes : 0;
}

void GuardedMemory::transfer(const tenon_tensor& source, const tenon_tensor& target, std::size_t count) const {
  if (place_ != nullptr) {
    workspace_->stream(*place_).copy(source, target, count);
    workspace_->stream(*place_).wait();
  } else if (count > 0) {
    std::memcpy(target.data, source.data, count);
  }
}

}  // namespace tenon::cli
