// The team of launch.hpp as a block of CUDA threads. The tests also compile it for the host's threads, to find races.
#pragma once

#include <cstring>

namespace tenon::cuda {

inline constexpr int warp_lanes = 32;

struct BlockTeam {
  int lanes;
  float* shared;

  template <typename Step>
  __device__ void each(const Step& step) const {
    step(static_cast<int>(threadIdx.x));
    __syncthreads();
  }

  template <typename Part, typename Combine>
  __device__ auto reduce(const Part& part, const Combine& combine) const {
    auto value = part(static_cast<int>(threadIdx.x));
    for (int distance = warp_lanes / 2; distance > 0; distance /= 2) {
      value = combine(value, exchanged(value, distance));
    }
    __shared__ decltype(value) of_warps[warp_lanes];
    if (threadIdx.x % warp_lanes == 0) {
      of_warps[threadIdx.x / warp_lanes] = value;
    }
    __syncthreads();
    value = of_warps[0];
    for (int warp = 1; warp < lanes / warp_lanes; ++warp) {
      value = combine(value, of_warps[warp]);
    }
    // The next reduction writes the same memory.
    __syncthreads();
    return value;
  }

 private:
  template <typename T>
  __device__ static T exchanged(T value, int distance) {
    static_assert(sizeof(T) % sizeof(int) == 0);
    int words[sizeof(T) / sizeof(int)];
    memcpy(words, &value, sizeof(T));
    for (int& word : words) {
      word = __shfl_xor_sync(0xFFFFFFFFU, word, distance);
    }
    memcpy(&value, words, sizeof(T));
    return value;
  }
};

}  // namespace tenon::cuda
