// Keeps engines sound when the process forks or exits: both wait for the tasks that are queued.
#pragma once

#include <cstdint>
#include <mutex>

namespace tenon {

class Engine;

class Process {
 public:
  static void add(Engine& engine);
  static void remove(Engine& engine);

  /// Has every engine start on the tasks that were pushed without waking it.
  static void wake_engines();

  /// What threads share outside of tasks. Locks are taken in this order, and none while an engine is made or ends.
  enum class Shared : std::uint8_t { sessions, dispatch, buffers };
  /// A mutex that no other thread holds at a fork.
  static std::mutex& mutex_of(Shared shared);

 private:
  static void before_fork();
  static void after_fork(bool is_child);
  static void finish();

  friend struct ExitGuard;
};

}  // namespace tenon
