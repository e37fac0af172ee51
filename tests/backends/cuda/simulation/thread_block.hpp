// A block of CUDA threads on the host's threads, so that ThreadSanitizer can watch the device's own BlockTeam.
#pragma once

#include <pthread.h>

#include <array>
#include <cstdlib>
#include <deque>
#include <functional>
#include <thread>
#include <vector>

namespace tenon::simulation {

/// ThreadSanitizer takes a thread that wakes late to follow all that have arrived at the same barrier since. So two
/// take turns.
class Barrier {
 public:
  explicit Barrier(int threads) {
    for (pthread_barrier_t& turn : turns_) {
      pthread_barrier_init(&turn, nullptr, threads);
    }
  }
  Barrier(const Barrier&) = delete;
  Barrier& operator=(const Barrier&) = delete;
  ~Barrier() {
    for (pthread_barrier_t& turn : turns_) {
      pthread_barrier_destroy(&turn);
    }
  }

  void wait(unsigned turn) { pthread_barrier_wait(&turns_[turn % 2]); }

 private:
  std::array<pthread_barrier_t, 2> turns_{};
};

struct Warp {
  static constexpr int lanes = 32;

  Barrier barrier{lanes};
  std::array<std::array<int, lanes>, 2> words{};
};

struct BlockThread {
  unsigned x = 0;
  Barrier* block = nullptr;
  Warp* warp = nullptr;
  unsigned barriers = 0;
  unsigned shuffles = 0;

  /// `site` numbers the barriers in BlockTeam's source. One can be left out, to show that the check would notice.
  void synchronize(int site) {
    static const char* const removed = std::getenv("TENON_REMOVED_BARRIER");
    if (removed == nullptr || *removed != '0' + site) {
      block->wait(barriers++);
    }
  }

  int shuffle_xor(int word, int distance) {
    std::array<int, Warp::lanes>& words = warp->words[shuffles % 2];
    words[x % Warp::lanes] = word;
    warp->barrier.wait(shuffles++);
    return words[(x ^ distance) % Warp::lanes];
  }
};

inline thread_local BlockThread block_thread;

inline void run_block(int lanes, const std::function<void()>& kernel) {
  Barrier block(lanes);
  std::deque<Warp> warps(lanes / Warp::lanes);
  std::vector<std::jthread> threads;
  threads.reserve(lanes);
  for (int lane = 0; lane < lanes; ++lane) {
    threads.emplace_back([&, lane] {
      block_thread = {static_cast<unsigned>(lane), &block, &warps[lane / Warp::lanes]};
      kernel();
    });
  }
}

inline constexpr int first_barrier_site = __COUNTER__ + 1;

}  // namespace tenon::simulation

// One block runs at a time, so a static variable is shared as the device's is.
#pragma push_macro("__device__")
#pragma push_macro("__shared__")
#undef __device__
#undef __shared__
#define __device__
#define __shared__ static
#define threadIdx simulation::block_thread
#define __syncthreads() threadIdx.synchronize(__COUNTER__ - simulation::first_barrier_site)
#define __shfl_xor_sync(mask, word, distance) threadIdx.shuffle_xor(word, distance)
#include "kernels/block_team.hpp"
#pragma pop_macro("__shared__")
#pragma pop_macro("__device__")
