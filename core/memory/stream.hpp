// A queue of work on a backend's device. A backend without streams does everything at once.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>

#include "core/loader/plugins.hpp"

namespace tenon {

/// A point in a stream's work, like a CUDA event. On a backend without streams it has always been reached.
class Event {
 public:
  explicit Event(const Backend& backend);
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  /// Blocks until the stream has done what it held when it recorded this. Any thread may call it.
  void wait() const;

  /// These two need the interop extension.
  bool is_reached() const { return backend_.interop.is_reached(backend_.instance, event_) != 0; }
  void record_on(void* app_stream);

 private:
  friend class Stream;

  const Backend& backend_;
  tenon_event* event_ = nullptr;
};

/// Every fault is an Error that names the backend.
class Stream {
 public:
  /// Is told at the end of each wait, with the fault if there was one.
  using Listener = std::function<void(const Error* fault)>;

  explicit Stream(const Backend& backend, Listener on_idle = {});
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  const Backend& backend() const { return backend_; }
  /// What kernels queue their work on.
  void* native() {
    backend_.require_usable();
    is_busy_ = stream_ != nullptr;
    return native_;
  }
  /// Whether it may have been given work since the last wait.
  bool is_busy() const { return is_busy_; }

  /// Queues a copy between two tensors, of which at least one is on the device.
  void copy(const tenon_tensor& source, const tenon_tensor& target, std::size_t bytes);
  /// Has later work here wait for all that another stream of the same started backend holds now. It does not block.
  void follow(Stream& other);
  void follow(const Event& event);
  /// The same for the app's stream, if there is one.
  void follow_app();
  /// Has later work on one of the app's streams wait for all that this holds now.
  void lead(void* app_stream);
  void record(Event& event);
  /// The events that plans share, each made on first use.
  Event& event(std::size_t number);
  void wait();
  /// Waits, and throws no fault: for when one is being reported already.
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
  Listener on_idle_;
  bool is_busy_ = false;
  std::map<std::size_t, Event> events_;
};

/// For all streams, an app's too. It needs the interop extension.
void wait_for_device(const Backend& backend);

}  // namespace tenon
