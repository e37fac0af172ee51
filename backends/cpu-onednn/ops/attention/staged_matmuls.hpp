// The two matmuls of a prompt's tile, for kernels that cannot read keys and values where they lie: ours in bfloat16,
// and oneDNN's. Masks and the softmax stay with the tile, in float32.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "ops/attention/loops.hpp"
#include "ops/kernel_choice.hpp"
#include "tenon/kit/host.hpp"

namespace tenon::cpu {

/// One block of keys or values, whose rows are contiguous.
struct StagedBlock {
  StridedFloats rows;
  std::int64_t count;
  Upcoming upcoming;  ///< What the tile reads next.
};

/// Each query has a column of the queries, the scores and the sums, whose stride is the tile's width. `workspace` is
/// the tile's own.
class StagedMatMuls {
 public:
  /// The most keys in a block.
  static constexpr std::int64_t block_keys = 128;

  virtual ~StagedMatMuls() = default;

  virtual std::size_t workspace_bytes() const = 0;
  virtual void load(FloatRows queries, std::byte* workspace) const = 0;
  /// scores = keys x queries. It may write all of `block_keys` rows.
  virtual void score(kit::Host host, const StagedBlock& keys, FloatRows scores, std::byte* workspace) const = 0;
  /// sums += transposed values x weights
  virtual void mix(kit::Host host, const StagedBlock& values, FloatRows weights, FloatRows sums,
                   std::byte* workspace) const = 0;
};

struct TileSizes {
  std::int64_t key_features;
  std::int64_t value_features;
  /// The width of the tiles, and that of the last one.
  std::int64_t width;
  std::int64_t last_width;
};

std::unique_ptr<StagedMatMuls> make_bfloat16_matmuls(const TileSizes& sizes);
/// Null if oneDNN has no fast code for them.
std::unique_ptr<StagedMatMuls> make_onednn_matmuls(const TileSizes& sizes, Arithmetic arithmetic);

}  // namespace tenon::cpu
