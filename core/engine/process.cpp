#include "core/engine/process.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>
#include <utility>
#include <vector>

#include "core/engine/engine.hpp"
#include "core/os/threads.hpp"

namespace tenon {

/// Exit destroys the main thread's own objects before any static one, which a plugin's kernel may be using.
struct ExitGuard {
  ~ExitGuard() {
    if (is_main_thread()) {
      Process::finish();
    }
  }
};

namespace {

struct Engines {
  std::mutex mutex;
  std::vector<Engine*> living;
};

/// Never freed: a runtime with static lifetime may end after it would have been.
Engines& engines = *new Engines();

constinit std::array<std::mutex, Process::mutex_count> shared_mutexes;
constinit std::atomic<Process::WaitWrapper> wait_wrapper = nullptr;

bool guard_this_thread() {
  thread_local const ExitGuard guard;
  return true;
}

/// The thread that loads the library is nearly always the main one.
[[maybe_unused]] const bool is_guarded = guard_this_thread();

}  // namespace

void Process::add(Engine& engine) {
  // Unlike the guard of a static, this does not stay locked in a child that is forked meanwhile.
  static std::once_flag registration;
  std::call_once(registration, [] {
    add_fork_handlers(before_fork, [] { after_fork(false); }, [] { after_fork(true); });
    std::atexit(finish);
  });
  guard_this_thread();
  const std::scoped_lock lock(engines.mutex);
  engines.living.push_back(&engine);
}

void Process::remove(Engine& engine) {
  const std::scoped_lock lock(engines.mutex);
  std::erase(engines.living, &engine);
}

void Process::wake_engines() {
  const std::scoped_lock lock(engines.mutex);
  for (Engine* engine : engines.living) {
    engine->wake();
  }
}

void Process::pause() {
  // It polls, since a thread that has the app's lock may need the list of engines meanwhile.
  for (bool is_busy = !Engine::is_inside_task(); is_busy;) {
    std::unique_lock lock(engines.mutex);
    is_busy = false;
    for (Engine* engine : engines.living) {
      engine->wake();
      const Engine::Lock engine_lock(engine->mutex_);
      engine->is_held_ = true;
      is_busy = is_busy || engine->tasks_ > 0;
    }
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::milliseconds(is_busy ? 1 : 0));
  }
}

void Process::resume() {
  const std::scoped_lock lock(engines.mutex);
  for (Engine* engine : engines.living) {
    const Engine::Lock engine_lock(engine->mutex_);
    engine->resume();
  }
}

void Process::wrap_waits(WaitWrapper wrapper) { wait_wrapper = wrapper; }

void Process::run_wait(const std::function<void()>& wait) {
  const WaitWrapper wrapper = wait_wrapper;
  wrapper != nullptr ? wrapper(wait) : wait();
}

std::mutex& Process::mutex_of_rank(std::size_t rank) { return shared_mutexes[rank]; }

bool Process::is_paused() {
  const std::scoped_lock lock(engines.mutex);
  return std::ranges::all_of(engines.living, [](Engine* engine) {
    const Engine::Lock engine_lock(engine->mutex_);
    return engine->is_held_;
  });
}

void Process::before_fork() {
  // A fork from C runs none of the app's own hooks.
  if (wait_wrapper != nullptr && !is_paused()) {
    run_wait(pause);
  }
  engines.mutex.lock();
  for (Engine* engine : engines.living) {
    engine->hold();
    if (engine->hooks_.before_fork && !Engine::is_inside_task()) {
      engine->hooks_.before_fork();
    }
  }
  for (std::mutex& mutex : shared_mutexes) {
    mutex.lock();
  }
  for (Engine* engine : engines.living) {
    engine->mutex_.lock();
  }
}

void Process::after_fork(bool is_child) {
  for (Engine* engine : engines.living) {
    if (is_child) {
      engine->restart_in_child();
    } else {
      engine->resume();
    }
    engine->mutex_.unlock();
  }
  for (std::mutex& mutex : shared_mutexes) {
    mutex.unlock();
  }
  engines.mutex.unlock();
}

void Process::finish() {
  const std::scoped_lock lock(engines.mutex);
  for (Engine* engine : engines.living) {
    engine->hold();
    Engine::Lock engine_lock(engine->mutex_);
    engine->resume();
    const bool is_first_time = !std::exchange(engine->is_exiting_, true);
    engine_lock.unlock();
    if (is_first_time && engine->hooks_.at_exit && !Engine::is_inside_task()) {
      engine->hooks_.at_exit();
    }
  }
}

}  // namespace tenon
