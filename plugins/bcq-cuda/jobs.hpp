// What each thread of the BCQ kernels computes. It compiles for the host too, where the tests run it.
#pragma once

#include <cstdint>
#include <span>

#include "tenon/kit/call.hpp"

#ifdef __CUDACC__
#define BCQ_HOST_DEVICE __host__ __device__
#else
#define BCQ_HOST_DEVICE
#endif

namespace tenon::bcq_cuda {

/// The weights as the file has them. The operators' rules have checked that the three parts agree.
struct Matrix {
  const std::int32_t* clusters;
  const float* scales;
  const std::uint32_t* binary;
  std::int64_t columns;

  struct Planes {
    std::int64_t begin;
    std::int64_t end;
  };

  BCQ_HOST_DEVICE Planes planes_of(std::int64_t row) const {
    std::int64_t first = 0;
    const std::int32_t* cluster = clusters;
    for (; row >= cluster[1]; cluster += 2) {
      first += std::int64_t{cluster[0]} * cluster[1];
      row -= cluster[1];
    }
    return {first + row * cluster[0], first + (row + 1) * cluster[0]};
  }

  BCQ_HOST_DEVICE float element(Planes planes, std::int64_t column) const {
    const std::int64_t words = (columns + 31) / 32;
    float weight = 0;
    for (std::int64_t plane = planes.begin; plane < planes.end; ++plane) {
      const bool is_set = ((binary[plane * words + column / 32] >> (column % 32)) & 1U) != 0;
      weight += is_set ? scales[plane] : -scales[plane];
    }
    return weight;
  }
};

/// Each element of y is the sum of the parts of `lanes` threads.
struct MatmulJob {
  std::int64_t count;
  std::int64_t batch;
  int lanes;  ///< 1 or 32.
  bool has_relu;
  Matrix matrix;
  const float* x;
  const float* bias;
  float* y;

  BCQ_HOST_DEVICE float part(std::int64_t position, int lane) const {
    const Matrix::Planes planes = matrix.planes_of(position / batch);
    const std::int64_t sample = position % batch;
    float sum = 0;
    for (std::int64_t column = lane; column < matrix.columns; column += lanes) {
      sum += matrix.element(planes, column) * x[column * batch + sample];
    }
    return sum;
  }

  BCQ_HOST_DEVICE void finish(std::int64_t position, float sum) const {
    sum += bias != nullptr ? bias[position / batch] : 0;
    y[position] = has_relu && sum < 0 ? 0 : sum;
  }
};

struct GatherJob {
  std::int64_t count;
  std::int64_t index_count;
  bool takes_rows;
  Matrix matrix;
  std::int64_t* indices;  ///< In range, and not negative.
  float* y;

  BCQ_HOST_DEVICE void operator()(std::int64_t position) const {
    const std::int64_t row = takes_rows ? indices[position / matrix.columns] : position / index_count;
    const std::int64_t column = takes_rows ? position % matrix.columns : indices[position % index_count];
    y[position] = matrix.element(matrix.planes_of(row), column);
  }
};

/// Queue the jobs on the call's stream. `indices` are in pageable host memory, and go to `job.indices` first.
void launch(const kit::Call& call, const MatmulJob& job);
void launch(const kit::Call& call, const GatherJob& job, std::span<const std::int64_t> indices);

}  // namespace tenon::bcq_cuda
