// Device memory that an app and Tenon share with no copy, on a backend that has the extension tenon.interop.
//
// Whatever uses such memory is ordered as if it were queued on the *app's stream*: the one that the thread has lent,
// or else the device's default. If there is neither, the app's work must have ended before a call, and the call's has
// ended when it returns.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "tenon/array.hpp"

namespace tenon {

/// While it lives, this is the app's stream on the device for this thread, in any runtime. They nest.
class TENON_API LentStream {
 public:
  /// The stream is a native one, such as a cudaStream_t. Null stands for the default.
  LentStream(const Device& device, void* stream);
  LentStream(const LentStream&) = delete;
  LentStream& operator=(const LentStream&) = delete;
  ~LentStream();
};

/// A tensor in the app's memory: to feed to a run, to give for an output, or for Array::borrow. The address must be a
/// multiple of 256. The `owner` is dropped once the device has finished with the memory, perhaps on another thread and
/// inside a call.
TENON_API Tensor borrow_device_memory(const Device& device, DType dtype, std::vector<std::int64_t> shape, void* address,
                                      std::shared_ptr<void> owner = nullptr);
/// Queues a copy on the device instead, from any address.
TENON_API Array copy_device_memory(const Device& device, DType dtype, std::vector<std::int64_t> shape,
                                   const void* address, std::shared_ptr<void> owner = nullptr);

/// As Array::view, for a dense array on a device. The app's stream waits for the elements, and the host does so only if
/// they come from an operator that may reject its data. The tensor may be dropped while queued work still uses it.
TENON_API Tensor share_device_memory(const Array& array);
/// Of a tensor on a device. It is valid for as long as the tensor.
TENON_API void* device_address(const Tensor& tensor);

}  // namespace tenon
