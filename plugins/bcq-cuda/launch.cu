// Runs the BCQ jobs on the stream of whichever backend drives the device.
#include "jobs.hpp"
#include "tenon/cuda_launch.hpp"

namespace tenon::bcq_cuda {
namespace {

constexpr int block_threads = 128;

/// The blocks of a very large job loop.
unsigned blocks_for(std::int64_t threads) {
  constexpr std::int64_t most_blocks = 1 << 20;
  const std::int64_t blocks = (threads + block_threads - 1) / block_threads;
  return static_cast<unsigned>(blocks < most_blocks ? blocks : most_blocks);
}

__device__ std::int64_t thread_number() { return std::int64_t{blockIdx.x} * block_threads + threadIdx.x; }
__device__ std::int64_t thread_count() { return std::int64_t{gridDim.x} * block_threads; }

/// With 32 lanes, a warp shares one position, so all of it reaches each shuffle.
__global__ void multiply(const MatmulJob job) {
  const int lane = static_cast<int>(threadIdx.x) % job.lanes;
  for (std::int64_t position = thread_number() / job.lanes; position < job.count;
       position += thread_count() / job.lanes) {
    float sum = job.part(position, lane);
    for (int distance = job.lanes / 2; distance > 0; distance /= 2) {
      sum += __shfl_down_sync(0xFFFFFFFFU, sum, distance);
    }
    if (lane == 0) {
      job.finish(position, sum);
    }
  }
}

__global__ void gather(const GatherJob job) {
  for (std::int64_t position = thread_number(); position < job.count; position += thread_count()) {
    job(position);
  }
}

}  // namespace

void launch(const kit::Call& call, const MatmulJob& job) {
  const kit::cuda::DeviceScope scope;
  multiply<<<blocks_for(job.count * job.lanes), block_threads, 0, kit::cuda::stream_of(call)>>>(job);
  kit::cuda::check_launch("BCQFullyConnected");
}

void launch(const kit::Call& call, const GatherJob& job, std::span<const std::int64_t> indices) {
  const kit::cuda::DeviceScope scope;
  cudaStream_t stream = kit::cuda::stream_of(call);
  // A copy from pageable memory has read its source when it returns.
  kit::cuda::check(cudaMemcpyAsync(job.indices, indices.data(), indices.size_bytes(), cudaMemcpyHostToDevice, stream),
                   "copying the indices");
  gather<<<blocks_for(job.count), block_threads, 0, stream>>>(job);
  kit::cuda::check_launch("BCQGather");
}

}  // namespace tenon::bcq_cuda
