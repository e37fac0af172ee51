// The thread pool: every turn runs once, whoever calls and whatever state the workers are in.
#include "core/os/thread_pool.hpp"

#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cfenv>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <latch>
#include <string>
#include <thread>
#include <vector>

namespace tenon {
namespace {

template <typename Turn>
void loop(ThreadPool& pool, std::uint64_t count, Turn turn) {
  pool.parallel_for(
      count,
      [](void* context, std::uint64_t index, std::uint32_t worker) { (*static_cast<Turn*>(context))(index, worker); },
      &turn);
}

/// Holds each turn until all have begun, which forces one onto every thread of an idle pool.
template <typename Turn>
void on_every_thread(ThreadPool& pool, const Turn& turn) {
  std::latch begun(pool.thread_count());
  loop(pool, pool.thread_count(), [&](std::uint64_t index, std::uint32_t worker) {
    begun.arrive_and_wait();
    turn(index, worker);
  });
}

/// Whether each turn runs once, and no two at once with the same worker.
bool runs_each_turn_once(ThreadPool& pool, std::uint64_t count) {
  std::vector<int> runs(count);
  std::vector<std::atomic<int>> inside(pool.thread_count());
  std::atomic<bool> overlapped = false;
  loop(pool, count, [&](std::uint64_t index, std::uint32_t worker) {
    if (inside.at(worker)++ != 0) {
      overlapped = true;
    }
    ++runs.at(index);
    --inside.at(worker);
  });
  return !overlapped && std::ranges::all_of(runs, [](int times) { return times == 1; });
}

/// One letter for each worker of this process, as the kernel gives it: S is asleep.
std::string worker_states() {
  std::string states;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string id;
    std::string name;
    std::string state;
    std::ifstream(task.path() / "stat") >> id >> name >> state;
    states += name == "(tenon-worker)" ? state : "";
  }
  return states;
}

bool comes_to(const std::string& states) {
  for (int attempt = 0; attempt < 10000 && worker_states() != states; ++attempt) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return worker_states() == states;
}

TEST_CASE("every turn runs once") {
  for (const int threads : {1, 2, 3, 8}) {
    ThreadPool pool(threads);
    bool is_right = true;
    for (int repeat = 0; repeat < 300; ++repeat) {
      for (const std::uint64_t count : {0, 1, 2, 3, 7, 8, 9, 500}) {
        is_right = runs_each_turn_once(pool, count) && is_right;
      }
    }
    CHECK_MESSAGE(is_right, threads, " threads");
  }
}

TEST_CASE("threads start when needed, sleep when idle, wake for work and end with the pool") {
  {
    ThreadPool pool(3);
    CHECK(runs_each_turn_once(pool, 1));
    CHECK(comes_to(""));
    for (int round = 0; round < 3; ++round) {
      std::array<std::uint32_t, 3> workers{};
      on_every_thread(pool, [&](std::uint64_t index, std::uint32_t worker) { workers.at(index) = worker; });
      CHECK((workers == std::array<std::uint32_t, 3>{0, 1, 2}));
      CHECK(comes_to("SS"));
    }
  }
  CHECK(comes_to(""));
}

TEST_CASE("the caller waits for a slow turn") {
  ThreadPool pool(2);
  bool has_ended = false;
  on_every_thread(pool, [&](std::uint64_t index, std::uint32_t) {
    if (index == 1) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      has_ended = true;
    }
  });
  CHECK(has_ended);
}

TEST_CASE("the turns behind one that is stuck go to other threads") {
  ThreadPool pool(2);
  for (const std::uint64_t stuck : {0, 50}) {
    std::latch others(99);
    loop(pool, 100, [&](std::uint64_t index, std::uint32_t) { index == stuck ? others.wait() : others.count_down(); });
    CHECK(others.try_wait());
  }
}

TEST_CASE("a nested loop runs on its caller") {
  ThreadPool pool(3);
  std::atomic<int> on_caller = 0;
  on_every_thread(pool, [&](std::uint64_t, std::uint32_t) {
    const std::thread::id caller = std::this_thread::get_id();
    loop(pool, 10, [&](std::uint64_t, std::uint32_t) { on_caller += std::this_thread::get_id() == caller ? 1 : 0; });
  });
  CHECK(on_caller == 30);
}

TEST_CASE("many threads can call at once") {
  ThreadPool pool(3);
  std::atomic<int> right = 0;
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (std::uint64_t repeat = 0; repeat < 1000; ++repeat) {
        right += runs_each_turn_once(pool, repeat % 40) ? 1 : 0;
      }
    });
  }
  callers.clear();
  CHECK(right == 4000);
}

TEST_CASE("workers take the caller's floating-point mode") {
  ThreadPool pool(2);
  for (const int mode : {FE_TONEAREST, FE_UPWARD, FE_TONEAREST}) {
    std::fesetround(mode);
    std::array<float, 2> sums{};
    on_every_thread(pool, [&](std::uint64_t index, std::uint32_t) {
      const volatile float tiny = 1e-20F;
      sums.at(index) = 1 + tiny;
    });
    CHECK((sums[1] > 1) == (mode == FE_UPWARD));
    CHECK(sums[0] == sums[1]);
  }
}

TEST_CASE("the child of a fork gets workers of its own") {
  auto pool = std::make_unique<ThreadPool>(3);
  on_every_thread(*pool, [](auto...) {});
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    on_every_thread(*pool, [](auto...) {});
    const bool is_right = runs_each_turn_once(*pool, 100);
    pool.reset();
    _exit(is_right ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  CHECK(runs_each_turn_once(*pool, 100));
}

}  // namespace
}  // namespace tenon
