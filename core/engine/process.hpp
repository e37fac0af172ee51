// Keeps engines sound when the process forks or exits: both wait for the tasks that are queued.
#pragma once

#include <cstddef>
#include <mutex>

namespace tenon {

class Engine;

class Process {
 public:
  static void add(Engine& engine);
  static void remove(Engine& engine);

  /// Has every engine start on the tasks that were pushed without waking it.
  static void wake_engines();

  /// Mutexes for what threads share outside of tasks, which no other thread holds at a fork. They are taken in the
  /// order of their ranks, and none while an engine is made or ends.
  static constexpr std::size_t mutex_count = 3;
  static std::mutex& mutex_of_rank(std::size_t rank);

 private:
  static void before_fork();
  static void after_fork(bool is_child);
  static void finish();

  friend struct ExitGuard;
};

}  // namespace tenon
