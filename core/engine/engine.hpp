// The dependency engine, after MXNet's. It runs tasks as soon as what they read and write allows, with the result of
// running them in order.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "core/engine/variable.hpp"

namespace tenon {

/// Ready tasks, of which only so many run at once.
class Queue {
 public:
  explicit Queue(std::size_t width) : width_(width) {}

 private:
  friend class Engine;

  std::size_t width_;
  std::size_t running_ = 0;
  std::size_t ready_ = 0;
  Task* first_ = nullptr;
  Task* last_ = nullptr;
  /// The last task of the open bulk, until it has run.
  Task* bulk_end_ = nullptr;
};

/// If it throws, or reads a variable that has failed, what it writes has failed too. A task that throws must leave the
/// contents that it was to replace as they were, since later calls go on with them (see CallStamp).
class Task {
 public:
  virtual ~Task() = default;
  virtual void run() = 0;
  /// Whether its caller has asked for it to stop.
  virtual bool is_cancelled() const { return false; }

  Uses uses;
  CallStamp stamp = CallStamp::current();
  /// The memory that it keeps alive while it is queued.
  std::size_t bytes = 0;

 private:
  friend class Engine;

  /// Null if the thread that made the task runs it.
  Queue* queue_ = nullptr;
  Task* next_ = nullptr;
  std::size_t unmet_ = 0;
  /// In a bulk, only the first task enters the queue. The worker that ends one goes on with its follower.
  Task* follower_ = nullptr;
  bool has_leader_ = false;
};

/// A task's place in a bulk, which takes one turn in the queue and runs on one worker. A task that comes while the
/// bulk is open joins it, and the last one wakes a worker. Each keeps its own uses, and so its own failure.
enum class Bulked : std::uint8_t { no, inside, last };

/// Ends a wait early, by throwing.
class Interruption {
 public:
  virtual ~Interruption() = default;
  virtual void check() const = 0;
  /// The same on the caller's thread, where the exception reaches the user.
  void check_for_caller() const;
};

/// Thread-safe. Its threads start when there is work for them, and again in the child after a fork.
class Engine {
 public:
  struct Bounds {
    std::size_t tasks = 4096;
    std::size_t bytes = std::size_t{256} << 20U;
  };

  /// Called while the engine lives, once its tasks have ended.
  struct Hooks {
    std::function<void()> before_fork;
    std::function<void()> at_exit;
  };

  explicit Engine(Bounds bounds, Hooks hooks = {});
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  /// Waits for its tasks.
  ~Engine();

  Queue& add_queue(std::size_t width);

  /// Waits first if too much is in flight. An open bulk may lie until another push wakes a worker, or
  /// until someone waits.
  void push(std::unique_ptr<Task> task, Queue& queue, Bulked bulked = Bulked::no,
            const Interruption* interruption = nullptr);
  /// Waits for the task's turn, runs it on this thread, and throws its failure.
  void run_here(Task& task, const Interruption* interruption = nullptr);
  template <typename Body>
  void run_here(std::initializer_list<std::pair<Variable*, Access>> uses, const Body& body,
                const Interruption* interruption = nullptr);
  /// Runs the body on this thread if nothing is in its way, and leaves a failure in what it writes, as `push` does.
  template <typename Body>
  bool try_here(Uses& uses, const Body& body);

  /// Whether a reader would have to wait for nothing.
  bool is_readable(const Variable& variable);
  void wake();
  /// Returns once no task is left.
  void drain(const Interruption* interruption = nullptr);
  /// The same for an owner that is about to end, after which fork and exit leave the engine alone.
  void retire();

  /// Keeps a failure that no task has thrown, until it is reported.
  void note(const FailurePtr& failure);
  /// Gives up the oldest failure that has not been reported; null if there is none.
  FailurePtr take_unreported();

  static bool is_inside_task();

  /// While it lives, the task on this thread only waits, so another may take its place in the queue.
  class Pause {
   public:
    Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();
  };

 private:
  friend class Process;
  using Lock = std::unique_lock<std::mutex>;

  /// Takes all of the uses at once for this thread, or none.
  bool claim(Uses& uses);
  void release_claim(Uses& uses, const FailurePtr& failure);
  /// Call it while an exception is being handled.
  FailurePtr caught(const Task* task = nullptr) noexcept;

  /// Waits for a fork to end and, if the caller `is_bounded`, for room among the tasks in flight.
  void admit(Lock& lock, const Interruption* interruption, bool is_bounded);
  /// Whether the work in flight has reached the bounds, divided by `divisor`.
  bool exceeds_bounds(std::size_t divisor) const;
  void enter(Task& task);
  void make_ready(Task& task);
  void grant_waiting(Variable& variable);
  void release(Uses& uses, const FailurePtr& failure, CallStamp stamp);
  void withdraw(Task& task);
  void leave(std::size_t bytes);
  /// Unlocks while the task runs.
  FailurePtr execute(Task& task, Lock& lock);
  void wait_until(Lock& lock, const Interruption* interruption, const std::function<bool()>& is_done);

  /// Wakes or starts as many workers as there are tasks that could run now.
  void wake_workers();
  void start_worker();
  Task* take_ready();
  void work();
  /// Runs a task on a worker, and frees it. Returns its follower if that can run at once.
  Task* finish(std::unique_ptr<Task> task, Lock& lock);

  /// For Process: lets nothing new in, and waits for the rest.
  void hold();
  void resume();
  void restart_in_child();

  const Bounds bounds_;
  const Hooks hooks_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_progress_;
  std::deque<Queue> queues_;
  std::deque<FailurePtr> unreported_;
  /// One cancellation stops many tasks and is one event to the user, so only the newest such failure is kept.
  FailurePtr cancellation_;
  CallStamp cancelled_call_;

  std::size_t tasks_ = 0;
  std::size_t bytes_ = 0;
  std::size_t waiters_ = 0;
  std::size_t waiters_for_room_ = 0;

  std::vector<std::thread> workers_;
  /// A worker that has no task either seeks one, or sleeps until it is given a ticket.
  std::size_t seeking_ = 0;
  std::size_t sleeping_ = 0;
  std::size_t tickets_ = 0;

  bool is_held_ = false;
  bool is_stopping_ = false;
  bool is_exiting_ = false;
  bool has_lost_tasks_ = false;
};

template <typename Body>
void Engine::run_here(std::initializer_list<std::pair<Variable*, Access>> uses, const Body& body,
                      const Interruption* interruption) {
  struct Local final : Task {
    explicit Local(const Body& work) : body(work) {}
    void run() override { body(); }
    const Body& body;
  } task(body);
  for (const auto& [variable, access] : uses) {
    task.uses.add(*variable, access);
  }
  run_here(task, interruption);
}

template <typename Body>
bool Engine::try_here(Uses& uses, const Body& body) {
  if (!claim(uses)) {
    return false;
  }
  FailurePtr failure;
  try {
    body();
  } catch (...) {
    failure = caught();
  }
  release_claim(uses, failure);
  return true;
}

}  // namespace tenon
