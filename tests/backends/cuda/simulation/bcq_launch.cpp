// Runs the BCQ jobs in loops, on a stream of the simulated device.
#include <algorithm>

#include "machine.hpp"
#include "plugins/bcq-cuda/jobs.hpp"

namespace tenon::bcq_cuda {
namespace {

void queue(const kit::Call& call, simulation::Work work) {
  if (call.stream<CUstream_st>()->launch(std::move(work)) != cudaSuccess) {
    kit::failed("the simulation refuses the launch");
  }
}

}  // namespace

void launch(const kit::Call& call, const MatmulJob& job) {
  queue(call, [job] {
    for (std::int64_t position = 0; position < job.count; ++position) {
      float sum = 0;
      for (int lane = 0; lane < job.lanes; ++lane) {
        sum += job.part(position, lane);
      }
      job.finish(position, sum);
    }
  });
}

void launch(const kit::Call& call, const GatherJob& job, std::span<const std::int64_t> indices) {
  queue(call, [job, staged = std::vector(indices.begin(), indices.end())] {
    std::ranges::copy(staged, job.indices);
    for (std::int64_t position = 0; position < job.count; ++position) {
      job(position);
    }
  });
}

}  // namespace tenon::bcq_cuda
