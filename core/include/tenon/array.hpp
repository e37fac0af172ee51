// Arrays, which eager calls take and give, and the devices that they live on.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenon/detail/library.hpp"
#include "tenon/program.hpp"
#include "tenon/tensor.hpp"

namespace tenon {

namespace detail {
struct ArrayAccess;
struct ArrayState;
struct Backend;
struct KeptState;
class Recorder;
class Session;
}  // namespace detail

/// The runtime of calls that name no other. The first use makes it from the default config and the environment.
TENON_API Runtime default_runtime();
/// Arrays stay with the runtime that made them.
TENON_API void set_default_runtime(Runtime runtime);

/// Host memory, or one device of a backend, in one runtime.
class TENON_API Device {
 public:
  /// The default device of the default runtime.
  Device();
  /// "cpu", a backend such as "foo", or one of its devices such as "foo:1".
  explicit Device(std::string_view name);
  /// With no name, the config's default device.
  explicit Device(const Runtime& runtime, std::string_view name = {});

  /// "cpu", or a backend and a number, as in "foo:0".
  std::string name() const;
  Runtime runtime() const;

  bool operator==(const Device&) const = default;

 private:
  friend detail::ArrayAccess;
  Device(std::shared_ptr<detail::Session> session, const detail::Backend* place)
      : session_(std::move(session)), place_(place) {}

  std::shared_ptr<detail::Session> session_;
  const detail::Backend* place_ = nullptr;
};

enum class StorageKind : std::uint8_t { dense, csr, row_sparse };

/// A tensor whose elements may still be on their way. Copies of an Array are the same array.
///
/// Any thread may use one. Whatever waits throws the fault of the operator that failed to make the elements. A write
/// that fails leaves an array its last good elements: they can be used again once a fault has been thrown to the
/// thread.
class TENON_API Array {
 public:
  /// No array: an omitted input, or an output that is yet to be made.
  Array() = default;
  /// Copies a tensor. A sequence of tensors will do too, in host memory, for the operators that take one.
  explicit Array(const Value& value, const Device& device = {});

  /// Shares a tensor's host memory. Calls that use the array end before they return, so between calls the
  /// memory is the caller's to read and write. A tensor from tenon/device_memory.hpp will do too.
  static Array borrow(const Tensor& tensor, const Runtime& runtime = default_runtime());
  template <typename T>
  static Array from(std::vector<std::int64_t> shape, const std::vector<T>& values, const Device& device = {}) {
    return Array(Tensor::from(std::move(shape), values), device);
  }
  static Array full(DType dtype, std::vector<std::int64_t> shape, double value, const Device& device = {});

  explicit operator bool() const { return state_ != nullptr; }
  /// Whether both are the same array.
  bool is(const Array& other) const { return state_ == other.state_; }

  DType dtype() const;
  /// Waits only if the shape depends on data.
  const std::vector<std::int64_t>& shape() const;
  Device device() const;
  StorageKind storage() const;
  bool is_sequence() const;
  /// As in "float32[1, 3]". It does not wait, and gives ? for what it cannot tell yet.
  std::string type_name() const;

  /// The array itself if it is on that device, else a copy, which is queued like any call.
  Array to(const Device& device) const;

  /// Whether `wait` would return at once.
  bool is_ready() const;
  void wait() const;
  /// Waits, and copies the elements to a dense tensor in host memory.
  Tensor read() const;
  /// The same for any array, also a sequence or an optional with no value.
  Value value() const;
  /// Waits, and shares the memory of a dense array on the host. From then on the array is as if borrowed.
  Tensor view() const;

 private:
  friend detail::ArrayAccess;
  explicit Array(std::shared_ptr<detail::ArrayState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::ArrayState> state_;
};

/// Waits for all work that the runtime has queued. It throws the first fault that nothing has reported yet.
TENON_API void wait_for_all(const Runtime& runtime = default_runtime());

/// Starts the random numbers of the runtime's eager calls again. They follow from the seed and the order of calls.
TENON_API void seed(std::uint64_t number, const Runtime& runtime = default_runtime());
/// The same for one device. Each has a sequence of its own, which the others' calls do not move.
TENON_API void seed(std::uint64_t number, const Device& device);

}  // namespace tenon
