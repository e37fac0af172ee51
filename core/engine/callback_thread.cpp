#include "core/engine/callback_thread.hpp"

#include <atomic>
#include <cstdlib>
#include <system_error>

#include "core/os/fork_locks.hpp"
#include "core/os/threads.hpp"
#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

/// Never freed, since its thread never ends.
std::atomic<CallbackThread*> latest_callback_thread = nullptr;
WorkMutex starting_callback_thread;

}  // namespace

CallbackThread::CallbackThread() : generation_(fork_generation()) {
  const SignalBlock no_signals;
  try {
    thread_ = std::thread([this] { serve(); });
  } catch (const std::system_error& fault) {
    failed("a thread for callbacks could not be started: {}", fault.what());
  }
}

CallbackThread& CallbackThread::get() {
  const std::scoped_lock lock(starting_callback_thread);
  const CallbackThread* known = latest_callback_thread;
  if (known == nullptr || known->generation_ != fork_generation()) {
    latest_callback_thread = new CallbackThread();
    if (known == nullptr) {
      std::atexit(finish_at_exit);
    }
  }
  return *latest_callback_thread;
}

void CallbackThread::post(Callbacks& callbacks) noexcept {
  const std::scoped_lock lock(mutex_);
  waiting_.splice(waiting_.end(), callbacks);
  has_changed_.notify_all();
}

void CallbackThread::serve() {
  name_this_thread("tenon-callback");
  std::unique_lock lock(mutex_);
  while (true) {
    has_changed_.wait(lock, [&] { return !waiting_.empty(); });
    Callbacks taken;
    taken.swap(waiting_);
    is_busy_ = true;
    lock.unlock();
    for (; !taken.empty(); taken.pop_front()) {
      taken.front()();
    }
    lock.lock();
    is_busy_ = false;
    has_changed_.notify_all();
  }
}

void CallbackThread::finish_at_exit() {
  CallbackThread& latest = *latest_callback_thread;
  if (latest.generation_ == fork_generation() && latest.thread_.get_id() != std::this_thread::get_id()) {
    std::unique_lock lock(latest.mutex_);
    latest.has_changed_.wait(lock, [&] { return latest.waiting_.empty() && !latest.is_busy_; });
  }
}

}  // namespace tenon
