// Runs the backend's jobs in loops. Positions and lanes go backward, so that nothing can lean on their order.
#include "kernels/launch.hpp"

#include <cmath>
#include <cstdlib>
#include <vector>

#include "all_jobs.hpp"
#include "machine.hpp"
#include "tenon/cuda_launch.hpp"

#ifdef TENON_FINDS_RACES
#include "race_check.hpp"
#endif

namespace tenon::cuda {
namespace {

struct LoopTeam {
  int lanes;
  float* shared;

  template <typename Step>
  void each(const Step& step) const {
    for (int lane = lanes - 1; lane >= 0; --lane) {
      step(lane);
    }
  }

  template <typename Part, typename Combine>
  auto reduce(const Part& part, const Combine& combine) const {
    std::vector<decltype(part(0))> parts(lanes);
    each([&](int lane) { parts[lane] = part(lane); });
    for (int count = lanes; count > 1; count = (count + 1) / 2) {
      for (int lane = 0; lane < count / 2; ++lane) {
        parts[lane] = combine(parts[lane], parts[count - 1 - lane]);
      }
    }
    return parts[0];
  }
};

}  // namespace

template <typename Job>
void launch_each(const kit::Call& call, const Job& job) {
  static_assert(sizeof(Job) <= 4096, "a kernel's parameters are limited");
  const auto loop = [job] {
    for (std::int64_t position = job.count - 1; position >= 0; --position) {
      job(position);
    }
  };
  kit::cuda::check(kit::cuda::stream_of(call)->launch(loop), Job::name);
}

template <typename Job>
void launch_teams(const kit::Call& call, const Job& job, TeamSize size) {
  static_assert(sizeof(Job) <= 4096, "a kernel's parameters are limited");
  if (size.lanes % 32 != 0 || size.lanes > Job::most_lanes || size.shared_floats > TeamSize::most_shared_floats) {
    kit::failed("no device launches ", size.lanes, " lanes with ", size.shared_floats, " shared floats");
  }
  const auto loop = [job, size] {
#ifdef TENON_FINDS_RACES
    const std::int64_t done = simulation::run_first_items_on_threads(job, size);
#else
    const std::int64_t done = 0;
#endif
    for (std::int64_t item = job.count - 1; item >= done; --item) {
      // A read of what was never written spreads NaN, and a write past the end changes the guard.
      std::vector<float> shared(size.shared_floats + 1, NAN);
      job(item, LoopTeam{size.lanes, shared.data()});
      if (!std::isnan(shared.back())) {
        std::abort();
      }
    }
  };
  kit::cuda::check(kit::cuda::stream_of(call)->launch(loop), Job::name);
}

TENON_INSTANTIATE_LAUNCHES;

}  // namespace tenon::cuda
