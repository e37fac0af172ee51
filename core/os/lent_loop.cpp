#include "core/os/lent_loop.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "core/os/float_mode.hpp"

namespace tenon {
namespace {

thread_local const LentThreads::ParallelFor* lent_parallel_for = nullptr;

/// Each of the app's calls stands for one worker, and claims turns until none is left.
struct LentLoop {
  /// Enough to even out the workers, and few enough that claiming costs little.
  static constexpr std::uint64_t claims_per_worker = 8;

  static void work(void* self, std::size_t worker) {
    auto& loop = *static_cast<LentLoop*>(self);
    const FloatModeScope keeps_own_mode(false);
    set_float_mode(loop.callers_float_mode);
    for (std::uint64_t first = loop.claim(); first < loop.count; first = loop.claim()) {
      for (std::uint64_t turn = first; turn < std::min(first + loop.turns_per_claim, loop.count); ++turn) {
        loop.task(loop.context, turn, static_cast<std::uint32_t>(worker));
      }
    }
  }

  std::uint64_t claim() { return next.fetch_add(turns_per_claim, std::memory_order_relaxed); }

  tenon_task task;
  void* context;
  std::uint64_t count;
  std::uint64_t turns_per_claim;
  std::uint32_t callers_float_mode = float_mode();
  std::atomic<std::uint64_t> next = 0;
};

}  // namespace

LentThreads::LentThreads(ParallelFor parallel_for)
    : parallel_for_(std::move(parallel_for)),
      outer_(std::exchange(lent_parallel_for, parallel_for_ ? &parallel_for_ : nullptr)) {}

LentThreads::~LentThreads() { lent_parallel_for = outer_; }

bool run_on_lent_threads(int thread_count, std::uint64_t count, tenon_task task, void* context) noexcept {
  if (lent_parallel_for == nullptr) {
    return false;
  }
  const std::uint64_t workers = std::min<std::uint64_t>(count, thread_count);
  LentLoop loop{task, context, count, std::max<std::uint64_t>(count / (workers * LentLoop::claims_per_worker), 1)};
  (*lent_parallel_for)(workers, &LentLoop::work, &loop);
  LentLoop::work(&loop, 0);  // The app's pool may have run none of them.
  return true;
}

}  // namespace tenon
