// A thread for the app's callbacks. It is no worker, so a callback may wait for tasks, or drop the last of an engine.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

namespace tenon {

/// One for the process, which never ends. Exit waits for the callbacks that have been posted.
class CallbackThread {
 public:
  /// A list, so that whoever posts can have allocated beforehand.
  using Callbacks = std::list<std::function<void()>>;

  /// Starts it if this process has none yet, as the child of a fork has not.
  static CallbackThread& get();

  /// Takes them out of the list. They must not throw.
  void post(Callbacks& callbacks) noexcept;

 private:
  CallbackThread();

  [[noreturn]] void serve();
  static void finish_at_exit();

  const std::uint32_t generation_;
  std::mutex mutex_;
  std::condition_variable has_changed_;
  Callbacks waiting_;
  bool is_busy_ = false;
  std::thread thread_;
};

}  // namespace tenon
