// The one place where the backend's own kernels meet the device.
//
// A job is a plain struct that `prepare` fills, and to which `run` adds addresses. It is passed to the device by
// value, so a launch allocates nothing, waits for nothing, and can be captured. Its arithmetic is ordinary C++, which
// the tests run on the host by defining these functions as loops.
#pragma once

#include "kernels/elements.hpp"
#include "tenon/kit/cuda.hpp"

namespace tenon::cuda {

/// Queues `job(position)` for each position below `job.count`, in any order.
template <typename Job>
void launch_each(const kit::Call& call, const Job& job);

/// The threads that work on one item of a job together.
struct TeamSize {
  int lanes;              ///< A multiple of 32, up to 1024.
  int shared_floats = 0;  ///< Up to `most_shared_floats`.

  /// Leaves room for a team's own use within the 48 KiB that need no opting in.
  static constexpr int most_shared_floats = 47 * 256;
};

/// Queues `job(item, team)` for each item below `job.count`. Every lane of the team runs that code, and they
/// differ only inside these calls, after each of which they all see what the others wrote:
///
///   team.each(step)             calls step(lane)
///   team.reduce(part, combine)  gives the fold of part(lane) by an associative and commutative combine(x, y)
///
/// `team.lanes` is their number, and `team.shared` their uninitialised floats.
template <typename Job>
void launch_teams(const kit::Call& call, const Job& job, TeamSize size);

inline Source source_of(kit::Tensor input) { return {kit::cuda::address(input), input ? input.dtype() : DType()}; }
inline Target target_of(kit::Tensor output) { return {kit::cuda::address(output), output ? output.dtype() : DType()}; }

}  // namespace tenon::cuda
