// Keeps engines sound when the process forks or exits: both wait for the tasks that are queued.
#pragma once

#include <cstddef>
#include <functional>
#include <mutex>

namespace tenon {

class Engine;

class Process {
 public:
  static void add(Engine& engine);
  static void remove(Engine& engine);

  /// Has every engine start on the tasks that were pushed without waking it.
  static void wake_engines();

  /// For an app whose kernels need a lock of its own, such as Python's GIL, that it holds when it forks or exits. With
  /// that lock given up, `pause` waits until no engine has a task. Later calls then wait for `resume`, or for a fork.
  static void pause();
  static void resume();
  /// The same app's wrapper gives up that lock, if the thread has it, around a wait that a destructor makes.
  using WaitWrapper = void (*)(const std::function<void()>& wait);
  static void wrap_waits(WaitWrapper wrapper);
  static void run_wait(const std::function<void()>& wait);

  /// Mutexes for what threads share outside of tasks, which no other thread holds at a fork. They are taken in the
  /// order of their ranks, and none while an engine is made or ends.
  static constexpr std::size_t mutex_count = 3;
  static std::mutex& mutex_of_rank(std::size_t rank);

 private:
  static bool is_paused();
  static void before_fork();
  static void after_fork(bool is_child);
  static void finish();

  friend struct ExitGuard;
};

}  // namespace tenon
