// Attention as two batched products. The operands are packed densely first, so that one call serves every head.
#include <algorithm>

#include "attention/methods.hpp"
#include "kernels/launch.hpp"
#include "kernels/repack.hpp"
#include "matmul/product.hpp"

namespace tenon::cuda {
namespace {

/// Everything is packed as float32. Halves lose nothing when the library narrows them again for its tensor cores.
Precision product_precision(const AttentionProblem& problem, Precision configured) {
  if (problem.scoring.dtype == DType::float32 || problem.value_type != problem.scoring.dtype) {
    return configured;
  }
  return problem.value_type == DType::float16 ? Precision::float16 : Precision::bfloat16;
}

/// The sizes of the packed operands, whose rows are aligned for tensor cores.
struct PackedSizes {
  explicit PackedSizes(const AttentionProblem& problem)
      : keys(round_up(problem.keys(), 8)),
        depth(round_up(problem.depth(), 8)),
        value_depth(round_up(problem.value_depth(), 8)) {
    constexpr std::int64_t most_scores = std::int64_t{1} << 26;
    constexpr std::int64_t fewest_queries = 16;
    const std::int64_t most = std::max(most_scores / (problem.batch() * problem.heads() * keys), fewest_queries);
    queries = divide_up(problem.queries(), divide_up(problem.queries(), most));
  }

  std::int64_t keys;
  std::int64_t depth;
  std::int64_t value_depth;
  std::int64_t queries;  ///< Of each head, in one turn.
};

class ProductAttention {
 public:
  ProductAttention(const kit::Preparation& node, const AttentionProblem& problem, ScratchParts& scratch)
      : problem_(problem),
        sizes_(problem),
        scoring_(product(node, sizes_.depth, {sizes_.keys, sizes_.depth}, true)),
        mixing_(product(node, sizes_.keys, {sizes_.keys, sizes_.value_depth}, false)),
        packed_queries_(view_of(Integers{problem.batch(), problem.heads(), sizes_.queries, sizes_.depth})),
        merge_(plan_merge(problem, sizes_.queries, 1, sizes_.value_depth)) {
    const std::int64_t rows = problem.batch() * problem.heads() * sizes_.queries;
    const auto packed = [&](const kit::StridedView& view, std::int64_t features) {
      const Integers shape{problem.batch(), problem.groups(), sizes_.keys, features};
      return Packed{plan_repack(view, view_of(shape)), scratch.add(byte_size(DType::float32, kit::product(shape)))};
    };
    keys_ = packed(problem.key, sizes_.depth);
    values_ = packed(problem.value, sizes_.value_depth);
    queries_ = scratch.add(byte_size(DType::float32, rows * sizes_.depth));
    scores_ = scratch.add(byte_size(DType::float32, rows * sizes_.keys));
    sums_ = scratch.add(byte_size(DType::float32, rows * sizes_.value_depth));
    states_ = scratch.add<SoftmaxState>(rows);
    workspace_ = scratch.add(std::max(scoring_.workspace_bytes(), mixing_.workspace_bytes()));
    weights_ = {{{rows, sizes_.keys}, merge_.place_of, problem.scoring}};
  }

  void operator()(const kit::Call& call, const AttentionOperands& operands) const {
    AttentionWeightsJob weights = weights_;
    weights.scoring = operands.bound(weights.scoring, call);
    weights.products = reinterpret_cast<float*>(scores_.in(call));
    weights.states = states_.in(call);
    MergeJob merge = merge_bound_to(call, merge_, operands, reinterpret_cast<float*>(sums_.in(call)), weights.states);
    for (std::int64_t first = 0; first < problem_.queries(); first += sizes_.queries) {
      RepackJob packing;
      const std::int64_t count = std::min(sizes_.queries, problem_.queries() - first);
      packing.add(plan_repack(problem_.query.sliced(2, first, count), packed_queries_), operands.query,
                  {queries_.in(call), DType::float32});
      if (first == 0) {
        packing.add(keys_.repack, operands.key, {keys_.place.in(call), DType::float32});
        end_at_lengths(packing.add(values_.repack, operands.value, {values_.place.in(call), DType::float32}),
                       weights.scoring.lengths);
      }
      weights.place_of.first_query = merge.place_of.first_query = first;
      launch_each(call, packing);
      scoring_.run(call, {queries_.in(call), keys_.place.in(call), scores_.in(call), workspace_.in(call)});
      launch_teams(call, weights, team_for(weights));
      mixing_.run(call, {scores_.in(call), values_.place.in(call), sums_.in(call), workspace_.in(call)});
      launch_each(call, merge);
    }
  }

 private:
  struct Packed {
    Repack repack;
    ScratchPart<> place;
  };

  /// The heads of a group are more rows against the same keys or values.
  Product product(const kit::Preparation& node, std::int64_t terms, Integers right, bool transposes) const {
    const std::int64_t stacks = problem_.batch() * problem_.groups();
    const Integers left{stacks, problem_.heads() / problem_.groups() * sizes_.queries, terms};
    right.insert(right.begin(), stacks);
    return {node, describe_matmul(left, right, false, transposes), DType::float32,
            product_precision(problem_, Backend::of(node.backend()).precision)};
  }

  AttentionProblem problem_;
  PackedSizes sizes_;
  Product scoring_;
  Product mixing_;
  kit::StridedView packed_queries_;
  MergeJob merge_;
  AttentionWeightsJob weights_{};
  Packed keys_{};
  Packed values_{};
  ScratchPart<> queries_;
  ScratchPart<> scores_;
  ScratchPart<> sums_;
  ScratchPart<SoftmaxState> states_;
  ScratchPart<> workspace_;
};

}  // namespace

QueueAttention plan_products(const kit::Preparation& node, const AttentionProblem& problem, ScratchParts& scratch) {
  node.describe("cuBLASLt");
  return ProductAttention(node, problem, scratch);
}

}  // namespace tenon::cuda
