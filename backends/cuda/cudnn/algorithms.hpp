// Chooses cuDNN's algorithm for a convolution, once for each set of sizes.
#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <utility>

#include "backend.hpp"
#include "convolution/operations.hpp"

namespace tenon::cuda {

class Algorithm {
 public:
  Algorithm(Convolution convolution, Descriptor plan);

  std::size_t workspace_bytes() const { return workspace_bytes_; }
  /// Queues the convolution on the handle's stream. Thread-safe.
  [[nodiscard]] cudnnStatus_t launch(cudnnHandle_t handle, const ConvolutionOperands& operands) const;

 private:
  Convolution convolution_;
  Descriptor plan_;
  std::size_t workspace_bytes_;
  /// cuDNN does not promise that two threads can launch one plan at once.
  mutable std::mutex launching_;
};

/// Whether an engine with these notes computes as exactly as the settings ask.
bool is_exact_enough(std::span<const cudnnBackendNumericalNote_t> notes, DType dtype, Precision precision);

/// Shared by all nodes and Programs of a backend, and thread-safe.
class Algorithms {
 public:
  /// Null if cuDNN has none.
  std::shared_ptr<const Algorithm> find(const Convolution& convolution, const Backend& backend, Device& device);

 private:
  using Known = std::map<std::pair<std::uint32_t, Convolution>, std::shared_ptr<const Algorithm>>;

  std::mutex mutex_;
  Known known_;
  std::deque<Known::iterator> oldest_first_;
};

}  // namespace tenon::cuda
