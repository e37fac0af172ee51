// Cuts a tensor into rows, and stacks rows, on a device. A row is one position of the first axis that is longer than 1.
#pragma once

#include <cstdint>
#include <memory>

#include "core/execute/workspace.hpp"

namespace tenon::flow {

/// Whether the tensor is on a device, and each position of the axis is one run of whole bytes.
bool has_device_rows(const Tensor& tensor, std::size_t axis);
/// As `pick`, for such a tensor.
Tensor pick_device_row(const Tensor& whole, std::size_t axis, std::int64_t position, Workspace& workspace);

/// Copies each row as it comes, so that a body can write the next to the same buffer, and so replay its recordings.
class DeviceStack {
 public:
  /// For rows of this one's type and shape, on its device.
  DeviceStack(const Tensor& like, Workspace& workspace);

  /// The row may be anywhere. Throws if it has another shape.
  void append(const Tensor& row);
  /// With a new first axis.
  Tensor whole() const;

 private:
  Workspace& workspace_;
  Place place_;
  DType dtype_;
  Integers row_shape_;
  std::size_t row_bytes_;
  std::size_t count_ = 0;
  std::shared_ptr<Storage> memory_;
};

}  // namespace tenon::flow
