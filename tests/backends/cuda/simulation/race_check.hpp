// Chooses the items of team jobs that run on threads, and sees to it that no job is left out.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <set>
#include <tuple>
#include <vector>

#include "kernels/launch.hpp"
#include "thread_block.hpp"

namespace tenon::simulation {

/// The launches of one job that have run on threads, by their lanes, their shared memory and perhaps their items.
struct CheckedTeams {
  ~CheckedTeams() {
    std::printf("%s: %zu launches ran on threads\n", job, sizes.size());
    std::fflush(stdout);
    if (sizes.empty()) {
      std::_Exit(EXIT_FAILURE);
    }
  }

  const char* job;
  std::set<std::tuple<int, int, std::int64_t>> sizes;
};

template <typename Job>
inline CheckedTeams checked_teams{Job::name, {}};

/// Runs the job's first items in one block, and gives their number. There are two, since a block that goes on to
/// another item uses its shared memory again. Threads are slow, so a team of several warps has one launch for each
/// size, and the largest have none once the job has had any.
template <typename Job>
std::int64_t run_first_items_on_threads(const Job& job, cuda::TeamSize size) {
  constexpr int many_lanes = 256;
  auto& sizes = checked_teams<Job>.sizes;
  const std::int64_t items = std::min<std::int64_t>(job.count, 2);
  if (items == 0 || (size.lanes > many_lanes && !sizes.empty()) ||
      !sizes.emplace(size.lanes, size.shared_floats, size.lanes == Warp::lanes ? job.count : 0).second) {
    return 0;
  }
  std::vector<float> shared(size.shared_floats, NAN);
  run_block(size.lanes, [&] {
    for (std::int64_t item = 0; item < items; ++item) {
      job(item, cuda::BlockTeam{size.lanes, shared.data()});
    }
  });
  return items;
}

}  // namespace tenon::simulation
