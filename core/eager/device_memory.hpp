// What the core and DLPack need beside tenon/device_memory.hpp.
#pragma once

#include "tenon/device_memory.hpp"

namespace tenon {

/// Kernels are promised this of a device's tensors.
inline constexpr std::uintptr_t device_tensor_alignment = 256;

/// Array::borrow, for a tensor on a device.
Array borrow_on_device(const Tensor& tensor, const Runtime& runtime);
/// As share_device_memory, for any of the app's streams, which need not outlive the call. With none, the host waits.
Tensor share_with_stream(const Array& array, void* stream);

}  // namespace tenon
