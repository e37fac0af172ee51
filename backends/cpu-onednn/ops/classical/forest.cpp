// Scores samples by a forest. Many samples sweep small trees, and otherwise they walk. A walk is a chain of dependent
// loads, so eight go abreast: eight samples in one tree, or one sample in eight trees. A sample always adds its votes
// in the order of the trees, so its score does not depend on the batch.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "base/scratch.hpp"
#include "ops/classical/forest_layout.hpp"
#include "ops/classical/forest_sweep.hpp"
#include "ops/classical/kernels.hpp"

namespace tenon::cpu {
namespace {

constexpr std::int64_t abreast = 8;
using Walks = std::array<std::size_t, abreast>;

/// Each tree is read once for so many samples, which stay in the cache meanwhile.
constexpr std::int64_t samples_per_block = 256;
constexpr std::int64_t steps_per_thread = 8192;

/// Takes each walk from its node to a leaf. Walk `i` reads the sample at `samples + i * stride`.
template <bool HasSets, typename Real>
[[gnu::always_inline]] inline Walks descend(const ForestLayout<Real>& forest, Walks walks, std::int64_t depth,
                                            const Real* samples, std::int64_t stride) {
  const TreeNode<Real>* const nodes = forest.nodes.data();
  // Children come after their parents, so the sum of the positions grows until all walks have ended.
  for (std::uint64_t before = 0; depth > 0; --depth) {
    std::uint64_t sum = 0;
#pragma GCC unroll 8
    for (std::int64_t walk = 0; walk < abreast; ++walk) {
      const TreeNode<Real>& node = nodes[walks[walk]];
      const Real value = (samples + walk * stride)[node.feature];
      const bool takes_second =
          HasSets && node.scale == 0 ? forest.set_tests[walks[walk]].passes(value) : node.scale * value >= node.bound;
      walks[walk] = node.children + static_cast<std::size_t>(takes_second);
      sum += walks[walk];
    }
    if (std::exchange(before, sum) == sum) {
      break;
    }
  }
  return walks;
}

template <typename Real>
class ForestKernel final : public kit::Kernel {
 public:
  explicit ForestKernel(kit::Node node)
      : forest_(ForestLayout<Real>::of(node)),
        targets_(node.integer("target_count")),
        trees_(std::ssize(node.integers("roots"))),
        divisor_(node.text("aggregate") == "AVERAGE" ? static_cast<double>(trees_) : 1) {
    if (const std::string_view aggregate = node.text("aggregate"); aggregate == "MIN" || aggregate == "MAX") {
      no_vote_ = (aggregate == "MIN" ? 1 : -1) * std::numeric_limits<double>::infinity();
    }
    if constexpr (std::is_same_v<Real, float>) {
      sweep_ = forest_ ? ForestSweep::of(*forest_) : std::nullopt;
    }
  }

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node) override {
    if (!forest_) {
      kit::unsupported("the branches of a tree form a cycle");
    }
    const std::int64_t steps = std::reduce(forest_->depths.begin(), forest_->depths.end(), trees_);
    ScratchPlan scratch;
    if (sweep_ && node.input(0).size(0) >= ForestSweep::tile / 2) {
      const auto columns = scratch.add(sweep_->column_count() * ForestSweep::tile, node.host().thread_count());
      scratch.request(node);
      return kit::prepared([this, steps, columns](const kit::Call& call) { sweep(call, steps, columns); });
    }
    const auto leaves = scratch.add<std::uint32_t>(node.input(0).size(0) % abreast * round_up(trees_, abreast));
    scratch.request(node);
    return kit::prepared([this, steps, leaves](const kit::Call& call) {
      if (forest_->set_tests.empty()) {
        walk_all<false>(call, steps, leaves.in(call));
      } else {
        walk_all<true>(call, steps, leaves.in(call));
      }
    });
  }

 private:
  /// A sample takes at most `steps`.
  template <bool HasSets>
  void walk_all(const kit::Call& call, std::int64_t steps, std::uint32_t* leaves) const {
    const std::int64_t count = call.input(0).size(0);
    const std::int64_t features = call.input(0).size(1);
    const Real* const samples = call.input(0).data<Real>();
    double* const scores = call.output().data<double>();
    const std::int64_t grouped = count / abreast * abreast;
    call.host().parallel_ranges(
        count / abreast, steps_per_thread / (abreast * steps), [&](std::int64_t begin, std::int64_t end, int) {
          for (std::int64_t first = begin * abreast; first < end * abreast; first += samples_per_block) {
            const std::int64_t length = std::min(samples_per_block, end * abreast - first);
            score_block<HasSets>(samples + first * features, features,
                                 {scores + first * targets_, scores + (first + length) * targets_});
          }
        });

    const std::int64_t left = count - grouped;
    const std::int64_t groups = divide_up(trees_, abreast);
    if (left > 0) {
      call.host().parallel_ranges(groups, steps_per_thread * groups / (left * steps),
                                  [&](std::int64_t begin, std::int64_t end, int) {
                                    for (std::int64_t sample = 0; sample < left; ++sample) {
                                      find_leaves<HasSets>(samples + (grouped + sample) * features, begin, end,
                                                           leaves + sample * groups * abreast);
                                    }
                                  });
    }
    for (std::int64_t sample = 0; sample < left; ++sample) {
      total_votes(leaves + sample * groups * abreast,
                  {scores + (grouped + sample) * targets_, static_cast<std::size_t>(targets_)});
    }
  }

  /// For a multiple of eight samples.
  template <bool HasSets>
  void score_block(const Real* samples, std::int64_t features, std::span<double> scores) const {
    const std::int64_t count = std::ssize(scores) / targets_;
    std::array<std::uint32_t, samples_per_block> leaves;
    std::ranges::fill(scores, no_vote_);
    for (std::int64_t tree = 0; tree < trees_; ++tree) {
      Walks roots;
      roots.fill(tree);
      for (std::int64_t first = 0; first < count; first += abreast) {
        const Walks ends =
            descend<HasSets>(*forest_, roots, forest_->depths[tree], samples + first * features, features);
        std::ranges::copy(ends, &leaves[first]);
      }
      add_tree(leaves.data(), count, scores.data());
    }
    finish(scores);
  }

  void sweep(const kit::Call& call, std::int64_t steps, ScratchArray<float> scratch) const {
    constexpr std::int64_t tile = ForestSweep::tile;
    const std::int64_t features = call.input(0).size(1);
    const auto sweep_tiles = [&](std::int64_t begin, std::int64_t end, int worker) {
      float* const columns = scratch.in(call, worker);
      std::array<std::uint32_t, tile> leaves;
      for (std::int64_t first = begin * tile; first < end * tile; first += tile) {
        const std::int64_t count = std::min(tile, call.input(0).size(0) - first);
        const std::span scores(call.output().data<double>() + first * targets_, count * targets_);
        sweep_->gather(call.input(0).data<float>() + first * features, count, features, columns);
        std::ranges::fill(scores, no_vote_);
        for (std::int64_t tree = 0; tree < trees_; ++tree) {
          sweep_->find_leaves(tree, columns, leaves.data());
          add_tree(leaves.data(), count, scores.data());
        }
        finish(scores);
      }
    };
    call.host().parallel_ranges(divide_up(call.input(0).size(0), tile), steps_per_thread / (abreast * steps),
                                sweep_tiles);
  }

  /// Adds the votes of one leaf for each sample.
  void add_tree(const std::uint32_t* leaves, std::int64_t count, double* __restrict scores) const {
    if (forest_->weights.empty()) {
      for (std::int64_t sample = 0; sample < count; ++sample) {
        add_votes(leaves[sample], scores + sample * targets_);
      }
      return;
    }
    const double* const weights = forest_->weights.data();
#pragma GCC unroll 4
    for (std::int64_t sample = 0; sample < count; ++sample) {
      scores[sample] += weights[leaves[sample]];
    }
  }

  /// For one sample, and some groups of eight trees. The last tree fills up the last group.
  template <bool HasSets>
  void find_leaves(const Real* sample, std::int64_t begin, std::int64_t end, std::uint32_t* leaves) const {
    for (std::int64_t first = begin * abreast; first < end * abreast; first += abreast) {
      Walks roots;
      std::int64_t depth = 0;
      for (std::int64_t walk = 0; walk < abreast; ++walk) {
        roots[walk] = std::min(first + walk, trees_ - 1);
        depth = std::max(depth, forest_->depths[roots[walk]]);
      }
      std::ranges::copy(descend<HasSets>(*forest_, roots, depth, sample, 0), leaves + first);
    }
  }

  void total_votes(const std::uint32_t* leaves, std::span<double> scores) const {
    std::ranges::fill(scores, no_vote_);
    if (forest_->weights.empty()) {
      std::for_each_n(leaves, trees_, [&](std::uint32_t leaf) { add_votes(leaf, scores.data()); });
    } else {
      scores[0] = std::accumulate(leaves, leaves + trees_, 0.0,
                                  [&](double sum, std::uint32_t leaf) { return sum + forest_->weights[leaf]; });
    }
    finish(scores);
  }

  void add_votes(std::uint32_t leaf, double* scores) const {
    for (std::uint32_t index = forest_->vote_starts[leaf]; index < forest_->vote_starts[leaf + 1]; ++index) {
      const auto [target, weight] = forest_->votes[index];
      double& score = scores[target];
      score = no_vote_ == 0 ? score + weight : no_vote_ > 0 ? std::min(score, weight) : std::max(score, weight);
    }
  }

  void finish(std::span<double> scores) const {
    if (no_vote_ != 0 || divisor_ != 1) {
      std::ranges::transform(scores, scores.begin(),
                             [this](double score) { return score == no_vote_ ? 0 : score / divisor_; });
    }
  }

  std::optional<ForestLayout<Real>> forest_;
  std::optional<ForestSweep> sweep_;
  std::int64_t targets_;
  std::int64_t trees_;
  double divisor_;
  /// What a score starts from: 0 for a sum, and an infinity for the least or the greatest vote.
  double no_vote_ = 0;
};

kit::Refusal supports_forest(kit::Node node) {
  constexpr std::int64_t most = std::int64_t{1} << 30;
  const DType dtype = node.input(0).dtype();
  if (dtype != DType::float32 && dtype != DType::float64) {
    return kit::message("does not compare features of type ", dtype);
  }
  const kit::Sizes features = node.integers("features");
  const std::span<const double> weights = node.tensor("weights").elements<const double>();
  if (std::ssize(features) + std::ssize(weights) + std::ssize(node.integers("roots")) > most ||
      std::ranges::any_of(features, [](std::int64_t feature) { return feature > most; })) {
    return "the forest is too large for indices of 32 bits";
  }
  const bool takes_extremes = node.text("aggregate") == "MIN" || node.text("aggregate") == "MAX";
  const bool is_finite = std::ranges::all_of(weights, [](double weight) { return std::isfinite(weight); });
  return takes_extremes && !is_finite ? "takes the least or greatest only of finite weights" : "";
}

std::unique_ptr<kit::Kernel> create_forest(kit::Node node, void* /*backend*/) {
  if (node.input(0).dtype() == DType::float32) {
    return std::make_unique<ForestKernel<float>>(node);
  }
  return std::make_unique<ForestKernel<double>>(node);
}

}  // namespace

void add_forest_kernel(kit::Registry& registry) {
  registry.kernel({"tenon", "Forest"}, {.supports = supports_forest, .create = create_forest});
}

}  // namespace tenon::cpu
