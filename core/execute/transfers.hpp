// Moves a tensor out of a private layout, and between the host and a device, on a workspace's streams.
#pragma once

#include "core/execute/workspace.hpp"

namespace tenon {

std::size_t dense_bytes(const tenon_tensor& tensor);

/// Copies bytes in host memory, or queues the copy on a device that holds one of the tensors.
void copy_bytes(tenon_tensor source, std::size_t source_offset, tenon_tensor target, std::size_t target_offset,
                std::size_t bytes, Place device, Workspace& workspace);
/// The same for all the elements of a source that may have spare capacity. The target is dense.
void copy_elements(const tenon_tensor& source, Capacity capacity, const tenon_tensor& target, Place device,
                   Workspace& workspace);
/// It points into the tensor.
tenon_tensor abi_view(const Tensor& tensor);

/// Runs or queues the converter of whichever of the two has a layout, which is `backend`'s.
void convert_layout(const tenon_tensor& source, const tenon_tensor& target, const Backend& backend,
                    Workspace& workspace);

/// The tensor itself if it is dense, else a dense copy in the same place, which is queued.
Tensor densified(const Tensor& tensor, Workspace& workspace);
/// A dense copy in the same place, which is queued.
Tensor duplicated(const Tensor& tensor, Workspace& workspace);

/// Waits for a dense copy in host memory of its own. `layout_owner` matters only if the tensor has a layout.
Tensor dense_host_copy(tenon_tensor tensor, Place place, const Backend* layout_owner, Workspace& workspace,
                       Capacity capacity = {});
/// The same for any value.
Value dense_host_copy(const Value& value, Workspace& workspace);
/// The value itself, unless it is a tensor on a device or a lease: then such a copy.
Value on_host(const Value& value, Workspace& workspace);
/// Waits for a dense copy of its own, on the same device if the workspace has that.
Tensor copy_beside(const Tensor& tensor, Workspace& workspace);

}  // namespace tenon
