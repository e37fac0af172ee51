// Turns the statuses of cuDNN and cuBLASLt into errors. Those of CUDA itself are in tenon/cuda_launch.hpp.
#pragma once

#include <cublasLt.h>
#include <cudnn.h>

#include "tenon/cuda_launch.hpp"

namespace tenon::cuda {

using kit::cuda::check;

/// "Not supported" is thrown as unsupported, so that `prepare` declines, and any other fault as failed.
void check(cudnnStatus_t status, const char* what);
void check(cublasStatus_t status, const char* what);

}  // namespace tenon::cuda
