#include "core/engine/process.hpp"

#include <array>
#include <cstdlib>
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

std::mutex& Process::mutex_of_rank(std::size_t rank) { return shared_mutexes[rank]; }

void Process::before_fork() {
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
