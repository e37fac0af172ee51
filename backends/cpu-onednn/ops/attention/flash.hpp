// Runs attention on the host's threads: FlashAttention's tiles for a prompt, and its split of the keys for decoding.
#pragma once

#include <cstdint>

#include "base/scratch.hpp"
#include "ops/attention/problem.hpp"
#include "ops/attention/query_tile.hpp"
#include "ops/backend.hpp"

namespace tenon::cpu {

/// How the work is divided follows from the sizes alone, so results depend neither on timing nor on the threads.
class FlashAttention {
 public:
  struct Sizes {
    HeadAxes result;
    std::int64_t key_heads;
    std::int64_t key_features;
  };

  FlashAttention() = default;
  /// Chooses the kernels of the matmuls, and names them to the node. The scratch memory does not grow with the number
  /// of keys. `is_exact` is as in a Workload.
  FlashAttention(const kit::Preparation& node, const Backend& backend, ScratchPlan& scratch, const Sizes& sizes,
                 bool is_exact = false);

  void run(const kit::Call& call, const AttentionProblem& problem) const;

 private:
  std::int64_t heads_ = 0;       ///< Of keys, in the whole batch.
  std::int64_t queries_ = 0;     ///< For each of those.
  std::int64_t most_parts_ = 1;  ///< Into which the keys of a head may be split.
  std::int64_t softmax_size_ = 0;
  QueryTile::Workspace workspace_;
  ScratchArray<float> whole_softmax_;  ///< For each worker.
  ScratchArray<float> part_softmaxes_;
};

}  // namespace tenon::cpu
