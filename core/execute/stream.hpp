// A queue of work on a backend's device. A backend without streams does everything at once.
#pragma once

#include <cstddef>
#include <memory>

#include "core/loader/plugins.hpp"

namespace tenon {

/// Every fault is an Error that names the backend.
class Stream {
 public:
  explicit Stream(const Backend& backend);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  const Backend& backend() const { return backend_; }
  /// What kernels queue their work on.
  void* native() const { return native_; }

  /// Queues a copy between two tensors, of which at least one is on the device.
  void copy(const tenon_tensor& source, const tenon_tensor& target, std::size_t bytes);
  void wait();
  /// Waits, and forgets any fault: for when one is being reported already.
  void drain() noexcept;

  using Recording = std::shared_ptr<tenon_recording>;
  void begin_capture();
  Recording end_capture();
  void replay(const Recording& recording);

 private:
  template <typename Slot>
  void call(const char* action, const Slot& slot) const;

  const Backend& backend_;
  tenon_stream* stream_ = nullptr;
  void* native_ = nullptr;
};

}  // namespace tenon
