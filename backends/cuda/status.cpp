// Words the faults of cuDNN and cuBLASLt.
#include "status.hpp"

#include <array>

namespace tenon::cuda {

void check(cudnnStatus_t status, const char* what) {
  if (status == CUDNN_STATUS_SUCCESS) {
    return;
  }
  std::array<char, 512> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size() - 1);
  const bool declines = CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED;
  throw Error(declines ? Status::unsupported : Status::failed,
              kit::message(what, ": ", cudnnGetErrorString(status), detail[0] != 0 ? ": " : "", detail.data()));
}

void check(cublasStatus_t status, const char* what) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw Error(status == CUBLAS_STATUS_NOT_SUPPORTED ? Status::unsupported : Status::failed,
                kit::message(what, ": ", cublasLtGetStatusString(status), " (", cublasLtGetStatusName(status), ")"));
  }
}

}  // namespace tenon::cuda
