// Chooses cuDNN's algorithm for a convolution or for attention, once for each set of sizes.
#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <variant>

#include "attention/operations.hpp"
#include "backend.hpp"
#include "convolution/operations.hpp"

namespace tenon::cuda {

/// Each has a `graph_of` and a `rules_for`.
using CudnnProblem = std::variant<Convolution, FusedAttention>;

class Algorithm {
 public:
  Algorithm(OperationGraph graph, std::int64_t engine, Descriptor plan);

  std::int64_t engine() const { return engine_; }
  std::size_t workspace_bytes() const { return workspace_bytes_; }
  /// Queues the graph on the handle's stream. The addresses are those of its operands, by number. Thread-safe.
  [[nodiscard]] cudnnStatus_t launch(cudnnHandle_t handle, std::span<void* const> addresses, void* workspace) const;

 private:
  OperationGraph graph_;
  std::int64_t engine_;
  Descriptor plan_;
  std::size_t workspace_bytes_;
  /// cuDNN does not promise that two threads can launch one plan at once.
  mutable std::mutex launching_;
};

/// Shared by all nodes and Programs of a backend, and thread-safe.
class Algorithms {
 public:
  /// Null if cuDNN has none.
  std::shared_ptr<const Algorithm> find(const CudnnProblem& problem, const Backend& backend, Device& device);

 private:
  using Known = std::map<std::pair<std::uint32_t, CudnnProblem>, std::shared_ptr<const Algorithm>>;

  std::mutex mutex_;
  Known known_;
  std::deque<Known::iterator> oldest_first_;
};

}  // namespace tenon::cuda
