#include "core/engine/engine.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/engine/process.hpp"
#include "core/os/threads.hpp"
#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

/// A few tasks are let in however large they are, or large work would never overlap.
constexpr std::size_t fewest_tasks = 4;
/// Later failures still mark what they write.
constexpr std::size_t most_unreported = 64;
constexpr std::chrono::milliseconds interruption_interval{10};

/// The task that this thread is in, if any. Only a worker's has a queue.
struct Current {
  Engine* engine = nullptr;
  Queue* queue = nullptr;
};
thread_local Current current;

void refuse_wait_inside_task() {
  if (Engine::is_inside_task()) {
    invalid("a callback of queued work cannot wait for an array or for other calls");
  }
}

/// Made ahead, since it is wanted when there is no memory to make it.
const FailurePtr* const shortage = new FailurePtr(std::make_shared<Failure>(Error(Status::failed, "out of memory")));

}  // namespace

void Interruption::check_for_caller() const {
  try {
    check();
  } catch (...) {
    CallStamp::advance();
    throw;
  }
}

Engine::Engine(Bounds bounds, Hooks hooks) : bounds_(bounds), hooks_(std::move(hooks)) { Process::add(*this); }

Engine::~Engine() {
  retire();
  Lock lock(mutex_);
  is_stopping_ = true;
  lock.unlock();
  has_work_.notify_all();
  for (std::thread& worker : workers_) {
    worker.join();
  }
}

void Engine::retire() {
  Process::run_wait([this] {
    Lock lock(mutex_);
    wait_until(lock, nullptr, [&] { return tasks_ == 0; });
  });
  Process::remove(*this);
}

Queue& Engine::add_queue(std::size_t width) {
  const std::scoped_lock lock(mutex_);
  return queues_.emplace_back(width);
}

bool Engine::is_inside_task() { return current.engine != nullptr; }

void Engine::push(std::unique_ptr<Task> task, Queue& queue, Bulked bulked, const Interruption* interruption) {
  Lock lock(mutex_);
  admit(lock, interruption, true);
  if (workers_.empty()) {
    start_worker();
  }
  task->queue_ = &queue;
  if (bulked != Bulked::no) {
    if (Task* leader = std::exchange(queue.bulk_end_, bulked == Bulked::inside ? task.get() : nullptr)) {
      leader->follower_ = task.get();
      task->has_leader_ = true;
    }
  }
  enter(*task.release());
  if (is_exiting_ && !is_inside_task()) {
    wait_until(lock, nullptr, [&] { return tasks_ == 0; });
  } else if (bulked != Bulked::inside) {
    wake_workers();
  }
}

void Engine::run_here(Task& task, const Interruption* interruption) {
  refuse_wait_inside_task();
  Lock lock(mutex_);
  admit(lock, interruption, false);
  enter(task);
  try {
    if (task.unmet_ > 0) {
      wait_until(lock, interruption, [&] { return task.unmet_ == 0; });
    }
  } catch (...) {
    withdraw(task);
    throw;
  }
  const FailurePtr failure = execute(task, lock);
  release(task.uses, failure, task.stamp);
  leave(task.bytes);
  wake_workers();
  lock.unlock();
  if (failure) {
    failure->report();
  }
}

bool Engine::claim(Uses& uses) {
  const std::scoped_lock lock(mutex_);
  const auto is_free = [](const Use& use) {
    const Variable& variable = *use.variable;
    const bool has_failed = variable.failure_ && use.access != Access::write && variable.stops(CallStamp::current());
    return variable.is_free_for(use.access) && !has_failed;
  };
  Current& thread = current;
  if (is_held_ || has_lost_tasks_ || thread.engine != nullptr || !std::ranges::all_of(uses, is_free)) {
    return false;
  }
  for (Use& use : uses) {
    use.variable->note_queued(use);
    use.variable->grant(use);
  }
  ++tasks_;
  thread.engine = this;
  return true;
}

void Engine::release_claim(Uses& uses, const FailurePtr& failure) {
  current.engine = nullptr;
  const std::scoped_lock lock(mutex_);
  const bool is_in_the_way = std::ranges::any_of(uses, [](const Use& use) { return use.variable->first_waiting_; });
  release(uses, failure, failure ? CallStamp::current() : CallStamp());
  leave(0);
  if (is_in_the_way) {
    wake_workers();
  }
}

bool Engine::is_readable(const Variable& variable) {
  const std::scoped_lock lock(mutex_);
  wake_workers();
  return variable.is_free_for(Access::read);
}

void Engine::wake() {
  const std::scoped_lock lock(mutex_);
  wake_workers();
}

void Engine::drain(const Interruption* interruption) {
  refuse_wait_inside_task();
  Lock lock(mutex_);
  wait_until(lock, interruption, [&] { return tasks_ == 0; });
}

FailurePtr Engine::caught(const Task* task) noexcept {
  try {
    FailurePtr failure;
    try {
      throw;
    } catch (const Failure& earlier) {
      return std::make_shared<Failure>(earlier);
    } catch (const Error& fault) {
      failure = std::make_shared<Failure>(fault);
    } catch (const std::bad_alloc&) {
      failure = std::make_shared<Failure>(Error(Status::failed, "out of memory"));
    } catch (const std::exception& fault) {
      failure = std::make_shared<Failure>(Error(Status::failed, fault.what()));
    } catch (...) {
      failure = std::make_shared<Failure>(Error(Status::failed, "a callback threw something that is no exception"));
    }
    if (task != nullptr && task->is_cancelled()) {
      const std::scoped_lock lock(mutex_);
      failure->claim();  // One cancellation counts as one fault, however many writes it ends.
      cancellation_ = failure;
      cancelled_call_ = task->stamp;
    } else {
      note(failure);
    }
    return failure;
  } catch (const std::bad_alloc&) {
    return *shortage;
  }
}

void Engine::note(const FailurePtr& failure) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(unreported_, [](const FailurePtr& earlier) { return earlier->is_reported(); });
  if (unreported_.size() < most_unreported) {
    unreported_.push_back(failure);
  }
}

FailurePtr Engine::take_unreported() {
  const std::scoped_lock lock(mutex_);
  while (!unreported_.empty()) {
    FailurePtr oldest = std::move(unreported_.front());
    unreported_.pop_front();
    if (!oldest->is_reported()) {
      return oldest;
    }
  }
  const FailurePtr cancellation = std::exchange(cancellation_, nullptr);
  return cancellation && cancelled_call_.stops(CallStamp::current(), *cancellation) ? cancellation : nullptr;
}

bool Engine::exceeds_bounds(std::size_t divisor) const {
  return tasks_ * divisor >= bounds_.tasks || (bytes_ * divisor >= bounds_.bytes && tasks_ * divisor >= fewest_tasks);
}

void Engine::admit(Lock& lock, const Interruption* interruption, bool is_bounded) {
  if (has_lost_tasks_) {
    failed("this process was forked from inside queued work, so its runtime cannot go on; make a new one");
  }
  if (is_inside_task()) {
    return;
  }
  if (is_bounded && exceeds_bounds(1)) {
    // Waiting until half has gone costs one wake-up for many tasks.
    ++waiters_for_room_;
    try {
      wait_until(lock, interruption, [&] { return !exceeds_bounds(2); });
    } catch (...) {
      --waiters_for_room_;
      throw;
    }
    --waiters_for_room_;
  }
  if (is_held_) {
    wait_until(lock, interruption, [&] { return !is_held_; });
  }
}

void Engine::enter(Task& task) {
  ++tasks_;
  bytes_ += task.bytes;
  for (Use& use : task.uses) {
    use.task = &task;
    use.variable->note_queued(use);
    if (use.variable->is_free_for(use.access)) {
      use.variable->grant(use);
    } else {
      use.variable->line_up(use);
      ++task.unmet_;
    }
  }
  if (task.unmet_ == 0 && task.queue_ != nullptr) {
    make_ready(task);
  }
}

void Engine::make_ready(Task& task) {
  if (task.queue_ == nullptr) {
    has_progress_.notify_all();
    return;
  }
  if (task.has_leader_) {
    return;
  }
  Queue& queue = *task.queue_;
  Task*& link = queue.ready_ > 0 ? queue.last_->next_ : queue.first_;
  link = &task;
  ++queue.ready_;
  queue.last_ = &task;
}

void Engine::grant_waiting(Variable& variable) {
  while (const Use* use = variable.first_waiting_ != nullptr ? variable.grant_next() : nullptr) {
    if (--use->task->unmet_ == 0) {
      make_ready(*use->task);
    }
  }
}

void Engine::release(Uses& uses, const FailurePtr& failure, CallStamp stamp) {
  const bool made_failure = failure && failure->claim();
  for (const Use& use : uses) {
    if (use.access != Access::read) {
      use.variable->made_failure_ = made_failure;
      use.variable->failure_ = failure;
      use.variable->failed_call_ = stamp;
      use.variable->has_contents_ = use.variable->has_contents_ || !failure;
    }
    use.variable->give_back(use);
    grant_waiting(*use.variable);
  }
}

void Engine::withdraw(Task& task) {
  for (const Use& use : task.uses) {
    if (use.is_granted) {
      use.variable->give_back(use);
    } else {
      use.variable->leave_line(use);
    }
    grant_waiting(*use.variable);
  }
  leave(task.bytes);
  wake_workers();
}

void Engine::leave(std::size_t bytes) {
  --tasks_;
  bytes_ -= bytes;
  if (waiters_ > 0 && (tasks_ == 0 || (waiters_for_room_ > 0 && !exceeds_bounds(2)))) {
    has_progress_.notify_all();
  }
}

FailurePtr Engine::execute(Task& task, Lock& lock) {
  for (const Use& use : task.uses) {
    if (use.access != Access::write && use.variable->stops(task.stamp)) {
      return use.variable->failure_;
    }
  }
  lock.unlock();
  current = {this, task.queue_};
  FailurePtr failure;
  try {
    const CallStampScope as_its_caller(task.stamp);
    task.run();
  } catch (...) {
    failure = caught(&task);
  }
  current = {};
  lock.lock();
  return failure;
}

void Engine::wait_until(Lock& lock, const Interruption* interruption, const std::function<bool()>& is_done) {
  wake_workers();
  while (!is_done()) {
    ++waiters_;
    if (interruption == nullptr) {
      has_progress_.wait(lock);
    } else {
      has_progress_.wait_for(lock, interruption_interval);
    }
    --waiters_;
    if (interruption != nullptr && !is_done()) {
      lock.unlock();
      try {
        interruption->check_for_caller();
      } catch (...) {
        lock.lock();
        throw;
      }
      lock.lock();
    }
  }
}

void Engine::wake_workers() {
  std::size_t wanted = 0;
  for (const Queue& queue : queues_) {
    wanted += std::min(queue.ready_, queue.width_ - std::min(queue.running_, queue.width_));
  }
  for (; seeking_ < wanted && sleeping_ > 0; --sleeping_) {
    ++seeking_;
    ++tickets_;
    has_work_.notify_one();
  }
  try {
    while (seeking_ < wanted) {
      start_worker();
    }
  } catch (const std::exception&) {
    return;  // The workers that there are will get to it.
  }
}

void Engine::start_worker() {
  workers_.reserve(workers_.size() + 1);
  const SignalBlock no_signals;
  try {
    workers_.emplace_back([this] { work(); });
  } catch (const std::exception& fault) {
    failed("a worker thread could not be started: {}", fault.what());
  }
  ++seeking_;
}

Task* Engine::take_ready() {
  for (Queue& queue : queues_) {
    if (queue.ready_ > 0 && queue.running_ < queue.width_) {
      --queue.ready_;
      ++queue.running_;
      return std::exchange(queue.first_, queue.first_->next_);
    }
  }
  return nullptr;
}

void Engine::work() {
  Lock lock(mutex_);
  while (!is_stopping_) {
    std::unique_ptr<Task> task(take_ready());
    --seeking_;
    if (!task) {
      ++sleeping_;
      has_work_.wait(lock, [&] { return tickets_ > 0 || is_stopping_; });
      tickets_ -= tickets_ > 0 ? 1 : 0;
      continue;
    }
    while (task) {
      task.reset(finish(std::move(task), lock));
    }
  }
}

Task* Engine::finish(std::unique_ptr<Task> task, Lock& lock) {
  const FailurePtr failure = execute(*task, lock);
  release(task->uses, failure, task->stamp);
  Queue& queue = *task->queue_;
  queue.bulk_end_ = queue.bulk_end_ != task.get() ? queue.bulk_end_ : nullptr;
  Task* follower = task->follower_;
  if (follower != nullptr) {
    // If it still waits for other work, it leads the rest of the bulk once that is done.
    follower->has_leader_ = false;
    follower = follower->unmet_ == 0 ? follower : nullptr;
  }
  if (follower == nullptr) {
    --queue.running_;
    ++seeking_;
  }
  wake_workers();
  // It counts until what it holds is freed, so that whoever waits for all finds that done.
  const std::size_t bytes = task->bytes;
  lock.unlock();
  task.reset();
  lock.lock();
  leave(bytes);
  return follower;
}

Engine::Pause::Pause() {
  if (current.queue != nullptr) {
    const std::scoped_lock lock(current.engine->mutex_);
    --current.queue->running_;
    current.engine->wake_workers();
  }
}

Engine::Pause::~Pause() {
  if (current.queue != nullptr) {
    const std::scoped_lock lock(current.engine->mutex_);
    ++current.queue->running_;
  }
}

void Engine::hold() {
  Lock lock(mutex_);
  is_held_ = true;
  if (!is_inside_task()) {
    wait_until(lock, nullptr, [&] { return tasks_ == 0; });
  }
}

void Engine::resume() {
  is_held_ = false;
  has_progress_.notify_all();
}

void Engine::restart_in_child() {
  // The parent's threads are gone, so these can be neither joined nor destroyed.
  for (std::thread& worker : workers_) {
    std::construct_at(&worker);
  }
  workers_.clear();
  std::construct_at(&has_work_);
  std::construct_at(&has_progress_);
  has_lost_tasks_ = has_lost_tasks_ || tasks_ > 0;
  for (Queue& queue : queues_) {
    queue = Queue(queue.width_);
  }
  tasks_ = bytes_ = waiters_ = waiters_for_room_ = seeking_ = sleeping_ = tickets_ = 0;
  is_held_ = false;
}

}  // namespace tenon
