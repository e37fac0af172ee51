// The two global functions, which run the jobs on a device. It is the backend's only source for nvcc, which spends
// longer on a source's headers than on its kernels.
#include "all_jobs.hpp"
#include "kernels/block_team.hpp"
#include "kernels/launch.hpp"
#include "tenon/cuda_launch.hpp"

namespace tenon::cuda {

inline constexpr int each_lanes = 256;
/// Many times what a device holds at once. The blocks of a larger job loop.
inline constexpr std::int64_t most_blocks = 1 << 20;

template <typename Job>
__global__ void __launch_bounds__(each_lanes) run_each(const __grid_constant__ Job job) {
  const std::int64_t first = std::int64_t{blockIdx.x} * each_lanes + threadIdx.x;
  for (std::int64_t position = first; position < job.count; position += std::int64_t{gridDim.x} * each_lanes) {
    job(position);
  }
}

template <typename Job>
__global__ void __launch_bounds__(Job::most_lanes) run_teams(const __grid_constant__ Job job) {
  extern __shared__ float shared_floats[];
  for (std::int64_t item = blockIdx.x; item < job.count; item += gridDim.x) {
    job(item, BlockTeam{static_cast<int>(blockDim.x), shared_floats});
  }
}

inline unsigned grid_of(std::int64_t blocks) { return static_cast<unsigned>(smaller(blocks, most_blocks)); }

template <typename Job>
void launch_each(const kit::Call& call, const Job& job) {
  static_assert(sizeof(Job) <= 4096, "a kernel's parameters are limited");
  if (job.count > 0) {
    run_each<<<grid_of((job.count - 1) / each_lanes + 1), each_lanes, 0, kit::cuda::stream_of(call)>>>(job);
    kit::cuda::check_launch(Job::name);
  }
}

template <typename Job>
void launch_teams(const kit::Call& call, const Job& job, TeamSize size) {
  static_assert(sizeof(Job) <= 4096, "a kernel's parameters are limited");
  if (job.count > 0) {
    run_teams<<<grid_of(job.count), size.lanes, size.shared_floats * sizeof(float), kit::cuda::stream_of(call)>>>(job);
    kit::cuda::check_launch(Job::name);
  }
}

TENON_INSTANTIATE_LAUNCHES;

}  // namespace tenon::cuda
