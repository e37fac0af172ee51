#include "core/execute/flow/device_rows.hpp"

#include <fmt/ranges.h>

#include "core/execute/transfers.hpp"

namespace tenon::flow {
namespace {

/// It waits, since either buffer may be freed next.
void copy_and_wait(const Storage& source, std::size_t source_offset, const Storage& target, std::size_t target_offset,
                   std::size_t bytes, Workspace& workspace) {
  copy_bytes({.data = source.data, .buffer = source.buffer}, source_offset, {.buffer = target.buffer}, target_offset,
             bytes, target.place, workspace);
  workspace.stream(*target.place).wait();
}

}  // namespace

bool has_device_rows(const Tensor& tensor, std::size_t axis) {
  return !tensor.is_on_host() && tensor.count() > 0 && bits_of(tensor.dtype()) % 8 == 0 &&
         checked_count(std::span(tensor.shape()).first(axis)) == 1;
}

Tensor pick_device_row(const Tensor& whole, std::size_t axis, std::int64_t position, Workspace& workspace) {
  const Storage& source = *TensorAccess::storage(whole);
  const std::size_t bytes = whole.byte_size() / whole.shape()[axis];
  Integers shape = whole.shape();
  shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis));
  std::shared_ptr<Storage> row = workspace.take(source.place, bytes);
  copy_and_wait(source, position * bytes, *row, 0, bytes, workspace);
  return TensorAccess::over(whole.dtype(), std::move(shape), std::move(row));
}

DeviceStack::DeviceStack(const Tensor& like, Workspace& workspace)
    : workspace_(workspace),
      place_(TensorAccess::storage(like)->place),
      dtype_(like.dtype()),
      row_shape_(like.shape()),
      row_bytes_(like.byte_size()),
      memory_(workspace.take(place_, row_bytes_)) {}

void DeviceStack::append(const Tensor& row) {
  if (row.shape() != row_shape_) {
    invalid("the tensors to stack must have one shape, got {} and {}", row_shape_, row.shape());
  }
  const std::size_t used_bytes = count_ * row_bytes_;
  if (used_bytes + row_bytes_ > memory_->capacity) {
    std::shared_ptr<Storage> larger = workspace_.take(place_, 2 * used_bytes);
    copy_and_wait(*memory_, 0, *larger, 0, used_bytes, workspace_);
    memory_ = std::move(larger);
  }
  const Tensor source = TensorAccess::storage(row)->place == place_ ? row : on_host(row, workspace_).tensor();
  copy_and_wait(*TensorAccess::storage(source), 0, *memory_, used_bytes, row_bytes_, workspace_);
  ++count_;
}

Tensor DeviceStack::whole() const {
  Integers shape = row_shape_;
  shape.insert(shape.begin(), static_cast<std::int64_t>(count_));
  return TensorAccess::over(dtype_, std::move(shape), memory_);
}

}  // namespace tenon::flow
