// Parallel loops over per-thread shares of the turns, from which any thread may claim.
#include "core/os/thread_pool.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <new>
#include <vector>

#include "core/os/clock.hpp"
#include "core/os/float_mode.hpp"
#include "core/os/fork_locks.hpp"
#include "core/os/lent_loop.hpp"
#include "core/os/threads.hpp"

namespace tenon {
namespace {

void relax() {
#ifdef __x86_64__
  _mm_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

/// Long enough to bridge the serial steps within one call of a model.
constexpr std::chrono::microseconds spin_time{500};
/// The thread that is waited for may be queued on the spinning thread's own processor.
constexpr std::chrono::microseconds yield_interval{50};

/// False if the condition did not come true within `spin_time`.
template <typename Condition>
bool spin_until(const Condition& holds) {
  const auto poll = [&holds] {
    for (int attempt = 0; attempt < 128; ++attempt) {
      if (holds()) {
        return true;
      }
      relax();
    }
    return false;
  };
  if (poll()) {
    return true;
  }
  const Clock::time_point start = Clock::now();
  Clock::time_point next_yield = start + yield_interval;
  while (!poll()) {
    const Clock::time_point now = Clock::now();
    if (now - start >= spin_time) {
      return false;
    }
    if (now >= next_yield) {
      sched_yield();
      next_yield = now + yield_interval;
    }
  }
  return true;
}

/// Lets threads sleep until a condition holds. Whoever makes it true rings afterwards.
class Bell {
 public:
  template <typename Condition>
  void sleep_until(const Condition& holds) {
    for (std::uint32_t seen = rings_.load(); !holds(); seen = rings_.load()) {
      syscall(SYS_futex, &rings_, FUTEX_WAIT_PRIVATE, seen, nullptr);
    }
  }

  void ring() {
    rings_.fetch_add(1);
    syscall(SYS_futex, &rings_, FUTEX_WAKE_PRIVATE, INT_MAX);
  }

 private:
  std::atomic<std::uint32_t> rings_ = 0;
};

/// Counts the application's threads that are inside a loop, of any pool. Once there are as many as processors, a
/// worker could only take time from one of them.
class Caller {
 public:
  /// Also true of workers, whose loops are all nested.
  static inline thread_local bool is_counted = false;

  Caller() : counts_(!is_counted), others_(counts_ ? inside_.fetch_add(1, std::memory_order_relaxed) : 0) {
    is_counted = true;
  }
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;
  ~Caller() {
    if (counts_) {
      inside_.fetch_sub(1, std::memory_order_relaxed);
      is_counted = false;
    }
  }

  bool finds_processors_taken(int processors) const { return others_ > 0 && others_ + 1 >= processors; }

 private:
  static inline std::atomic<int> inside_ = 0;
  static inline const int forgets_in_child_ = pthread_atfork(nullptr, nullptr, [] { inside_ = 0; });
  bool counts_;
  int others_;
};

/// One thread's run of a loop's turns. All that a worker needs to start arrives in this one cache line.
///
/// A thread reads the plain members only while it holds a claim, during which the loop cannot end. So a
/// late worker can never run the turn of one loop with the task of another, and needs no waiting for.
struct alignas(128) Share {
  std::atomic<std::uint64_t> unclaimed = 0;
  std::atomic<std::uint64_t> unfinished = 0;
  std::atomic<bool> is_owner_asleep = false;
  std::atomic<bool> is_caller_asleep = false;
  bool has_spare_turns = false;  ///< Whether the loop has more turns than threads.
  std::uint32_t caller_float_mode = 0;
  std::uint64_t end = 0;
  tenon_task task = nullptr;
  void* context = nullptr;

  /// How many turns were unclaimed before this claim; 0 if it got none.
  std::uint64_t claim() {
    std::uint64_t left = unclaimed.load(std::memory_order_relaxed);
    while (left != 0 && !unclaimed.compare_exchange_weak(left, left - 1, std::memory_order_acquire)) {
    }
    return left;
  }
};

}  // namespace

class ThreadPool::Workers {
 public:
  Workers(std::uint32_t thread_count, std::uint32_t process) : process_(process), shares_(thread_count) {
    threads_.reserve(thread_count);
    const SignalBlock no_signals;
    for (std::uint32_t worker = 1; worker < thread_count; ++worker) {
      Thread& thread = threads_.emplace_back(Thread{this, worker, {}});
      if (pthread_create(&thread.handle, nullptr, &Thread::main, &thread) != 0) {
        threads_.pop_back();  // The others take its turns.
        break;
      }
    }
  }
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  ~Workers() {
    if (process_ != fork_generation()) {
      return;  // The threads stayed in the parent.
    }
    is_stopping_ = true;
    work_bell_.ring();
    for (const Thread& thread : threads_) {
      pthread_join(thread.handle, nullptr);
    }
  }

  std::uint32_t process() const { return process_; }

  void run(std::uint64_t count, tenon_task task, void* context) {
    const std::size_t used = std::min<std::uint64_t>(count, shares_.size());
    deal(count, used, task, context);
    wake(used);
    for (std::size_t index = 0; index < used; ++index) {
      work_on(shares_[index], 0);
    }
    for (std::size_t index = 0; index < used; ++index) {
      wait_for(shares_[index]);
    }
  }

 private:
  struct Thread {
    Workers* workers;
    std::uint32_t worker;
    pthread_t handle;

    static void* main(void* self) {
      const auto& thread = *static_cast<const Thread*>(self);
      name_this_thread("tenon-worker");
      Caller::is_counted = true;
      thread.workers->serve(thread.worker);
      return nullptr;
    }
  };

  void deal(std::uint64_t count, std::size_t used, tenon_task task, void* context) {
    const std::uint32_t mode = float_mode();
    const std::uint64_t least = count / used;
    const std::uint64_t longer_shares = count % used;
    std::uint64_t end = 0;
    for (std::size_t index = 0; index < used; ++index) {
      const std::uint64_t turns = least + (index < longer_shares ? 1 : 0);
      end += turns;
      Share& share = shares_[index];
      share.has_spare_turns = count > used;
      share.caller_float_mode = mode;
      share.end = end;
      share.task = task;
      share.context = context;
      share.unfinished.store(turns, std::memory_order_relaxed);
      share.unclaimed.store(turns, std::memory_order_release);
    }
  }

  void wake(std::size_t used) {
    // Either a worker that is about to sleep sees its turns, or this sees that it sleeps.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    bool has_sleepers = false;
    for (std::size_t index = 1; index < used; ++index) {
      if (shares_[index].is_owner_asleep.load(std::memory_order_relaxed)) {
        shares_[index].is_owner_asleep = false;
        has_sleepers = true;
      }
    }
    if (has_sleepers) {
      work_bell_.ring();
    }
  }

  /// Runs the share's turns until none is unclaimed. Returns whether other shares may need help.
  bool work_on(Share& share, std::uint32_t worker) {
    std::uint64_t left = share.claim();
    if (left == 0) {
      return false;
    }
    if (worker != 0 && float_mode() != share.caller_float_mode) {
      set_float_mode(share.caller_float_mode);
    }
    const bool has_spare_turns = share.has_spare_turns;
    std::uint64_t done = 0;
    while (left != 0) {
      share.task(share.context, share.end - left, worker);
      ++done;
      left = left == 1 ? 0 : share.claim();
    }
    if (share.unfinished.fetch_sub(done) == done && share.is_caller_asleep) {
      done_bell_.ring();
    }
    return has_spare_turns;
  }

  void wait_for(Share& share) {
    const auto is_finished = [&share] { return share.unfinished == 0; };
    if (!spin_until(is_finished)) {
      share.is_caller_asleep = true;
      done_bell_.sleep_until(is_finished);
      share.is_caller_asleep = false;
    }
  }

  void serve(std::uint32_t worker) {
    Share& own = shares_[worker];
    const auto is_called = [&] { return own.unclaimed != 0 || is_stopping_; };
    while (!is_stopping_) {
      if (!spin_until(is_called)) {
        // A worker that wakes to find its turns taken spins again, ready for the model's next loop.
        own.is_owner_asleep = true;
        work_bell_.sleep_until([&] { return !own.is_owner_asleep || is_called(); });
        own.is_owner_asleep = false;
      }
      if (work_on(own, worker)) {
        for (std::size_t step = 1; step < shares_.size(); ++step) {
          work_on(shares_[(worker + step) % shares_.size()], worker);
        }
      }
    }
  }

  // Nothing here is written while loops follow each other, so spinning workers keep it in cache.
  alignas(128) std::uint32_t process_;
  std::vector<Share> shares_;
  std::vector<Thread> threads_;
  std::atomic<bool> is_stopping_ = false;
  Bell work_bell_;
  Bell done_bell_;
};

ThreadPool::ThreadPool(int thread_count) : thread_count_(std::max(thread_count, 1)) {}

ThreadPool::~ThreadPool() = default;

bool ThreadPool::start_workers(std::uint32_t process) noexcept {
  try {
    workers_ = std::make_unique<Workers>(thread_count_, process);
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

void ThreadPool::parallel_for(std::uint64_t count, tenon_task task, void* context) noexcept {
  const Caller caller;
  if (count > 1 && thread_count_ > 1 && !caller.finds_processors_taken(processor_count_)) {
    const std::uint32_t process = fork_generation();
    if (busy_in_.exchange(process, std::memory_order_acquire) != process) {
      bool has_run = run_on_lent_threads(thread_count_, count, task, context);
      if (!has_run && ((workers_ && workers_->process() == process) || start_workers(process))) {
        workers_->run(count, task, context);
        has_run = true;
      }
      busy_in_.store(0, std::memory_order_release);
      if (has_run) {
        return;
      }
    }
  }
  for (std::uint64_t index = 0; index < count; ++index) {
    task(context, index, 0);
  }
}

}  // namespace tenon
