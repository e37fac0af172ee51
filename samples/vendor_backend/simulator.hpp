// The simulated chip and its driver. A real backend would call the vendor's own library here.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "foo_driver.h"

namespace foo {

tenon_buffer* allocate(std::size_t bytes);
void release(tenon_buffer* buffer);
/// Where the device sees a buffer's bytes.
void* device_memory(const tenon_buffer* buffer, std::uint64_t offset);
/// Whether the bytes lie within one allocation. A buffer may start at any of its bytes.
bool is_allocated(const void* address, std::size_t bytes);
/// Blocks until all that the device's streams hold now has ended.
void wait_for_streams(std::uint32_t device);

using Command = std::function<void()>;
using Recording = std::vector<Command>;

/// Does its commands in order, on a thread of its own.
class Stream : public foo_stream {
 public:
  /// Each command is held up for `latency`, which brings out code that does not wait when it should.
  Stream(std::uint32_t device, std::chrono::microseconds latency);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  void enqueue(Command command);
  /// Is ready once all that the stream holds now has ended.
  std::shared_future<void> mark();
  /// Blocks until the stream is idle, and throws the first fault since the last wait.
  void wait();

  std::uint32_t device() const { return core_.device; }

  void begin_capture();
  Recording end_capture();

 private:
  friend void wait_for_streams(std::uint32_t device);

  void refuse_if_captured() const;
  void work();

  foo_core core_;
  std::chrono::microseconds latency_;
  std::optional<Recording> recording_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_ended_;
  std::deque<Command> commands_;
  std::uint64_t queued_count_ = 0;
  std::uint64_t ended_count_ = 0;
  std::exception_ptr fault_;
  bool is_closing_ = false;
  std::thread thread_;
};

}  // namespace foo
