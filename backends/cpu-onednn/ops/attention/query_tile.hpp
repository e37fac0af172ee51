// Attention of a few queries to one head of keys, a block of keys at a time, with an online softmax.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>

#include "base/scratch.hpp"
#include "ops/attention/loops.hpp"
#include "ops/attention/problem.hpp"
#include "ops/attention/staged_matmuls.hpp"

namespace tenon::cpu {

/// The queries that share a head of keys are numbered position by position, and within a position head by head. So a
/// tile of them spans few positions, and under a causal mask computes few scores in vain.
///
/// A tile is computed in one of two ways, neither of which packs keys or values. A prompt's tile has each query in a
/// lane: it computes keys x queries and values x weights, and its softmax never crosses lanes. The few queries of a
/// decoding step would leave most lanes idle, so they have the features in the lanes.
class QueryTile {
 public:
  static constexpr std::int64_t most_queries = 64;
  static constexpr std::int64_t most_keys = StagedMatMuls::block_keys;

  /// The scratch memory of a tile, for each worker.
  struct Workspace {
    Workspace() = default;
    Workspace(ScratchPlan& plan, std::int64_t key_features, std::int64_t value_features, int workers,
              std::unique_ptr<StagedMatMuls> staged_matmuls);

    /// If set, these multiply, and every tile has its queries in the lanes.
    std::unique_ptr<StagedMatMuls> matmuls;
    ScratchArray<float> queries;
    ScratchArray<float> scores;
    ScratchArray<float> sums;
    ScratchArray<float> staged;  ///< Keys, values or masks that cannot be read where they lie.
    ScratchArray<float> mask;
    ScratchArray<std::byte> for_matmuls;
  };

  /// Whether so many queries are worth a lane each.
  static bool fills_lanes(std::int64_t queries) { return 2 * queries > attention_loops().lanes; }

  /// The floats in which `attend` leaves the softmax of so many queries.
  static std::int64_t softmax_size(std::int64_t queries, std::int64_t value_features);

  QueryTile(const AttentionProblem& problem, const Workspace& workspace, const kit::Call& call, int worker,
            std::int64_t sample_and_head, std::int64_t first_query);

  /// Attends to one of `parts` equal runs of the keys that the queries see.
  void attend(std::int64_t part, std::int64_t parts, float* softmax);
  /// Merges the softmaxes of all parts, which are `stride` apart, in their order, and writes the result.
  void finish(float* softmaxes, std::int64_t parts, std::int64_t stride);

 private:
  using RowPointers = std::array<const float*, most_keys>;

  static constexpr float hidden_score = -std::numeric_limits<float>::infinity();
  static std::int64_t length_of(kit::KeyRange keys) { return keys.end - keys.begin; }

  /// What the steps do to one block of scores.
  struct BlockSteps {
    static constexpr std::size_t most_surveyed = 8;

    /// The keys outside which a step's mask changes none of them.
    kit::KeyRange masked_keys(std::size_t step) const { return step < surveyed ? masked[step] : block; }

    kit::KeyRange block;
    std::size_t surveyed = 0;
    std::array<kit::KeyRange, most_surveyed> masked = {};
    bool hide_all = false;  ///< Whether every weight is sure to be zero.
  };

  OnlineSoftmax softmax_in(float* memory) const;
  std::int64_t block_length() const;
  void load_queries();
  void attend_block(kit::KeyRange keys, const OnlineSoftmax& softmax);
  const HeadArray& source_of(const KeysOrValues& operand, std::int64_t key) const;
  Upcoming upcoming(const KeysOrValues& operand, std::int64_t first_key) const;
  StridedFloats read(const KeysOrValues& operand, kit::KeyRange keys) const;
  void copy_past(kit::KeyRange keys) const;

  // These are in tile_masks.cpp.
  std::span<const float* const> mask_rows(const HeadArray& mask, kit::KeyRange keys);
  float largest_magnitude(StridedFloats block, std::int64_t rows, std::int64_t features);
  Extremes survey_mask(const MaskedStep& step, kit::KeyRange& keys);
  BlockSteps survey(kit::KeyRange keys, const OnlineSoftmax& softmax);
  void change_scores(const BlockSteps& steps);
  void apply_mask(const MaskedStep& step, kit::KeyRange keys, std::int64_t first_key);
  void hide_unseen(kit::KeyRange keys) const;
  bool sees_no_key(std::int64_t query) const;

  void write_undefined(std::int64_t query, float total, const float* sums, float* result) const;

  const AttentionProblem& problem_;
  const AttentionLoops& loops_ = attention_loops();
  const StagedMatMuls* matmuls_;
  std::byte* matmul_workspace_;
  kit::Host host_;
  std::int64_t sample_;
  std::int64_t key_head_;
  const SampleKeys& sample_keys_;
  bool copies_past_;  ///< The first tile of each head does.
  std::int64_t count_;
  bool has_query_lanes_;
  std::int64_t key_features_;
  std::int64_t value_features_;
  FloatRows queries_;
  FloatRows scores_;
  float* sums_;
  float* staged_;
  float* mask_;
  std::int64_t end_key_ = 0;  ///< Of those that any query sees.
  float largest_query_ = -1;  ///< Negative until it is needed.
  // These are filled up to `count_`.
  std::array<std::int64_t, most_queries> heads_;
  std::array<std::int64_t, most_queries> positions_;
  RowPointers rows_;
};

}  // namespace tenon::cpu
