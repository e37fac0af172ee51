// Reductions, as one pass for each run of reduced axes that are next to each other in memory.
#include <array>
#include <cmath>
#include <memory>
#include <vector>

#include "base/arithmetic.hpp"
#include "base/scratch.hpp"
#include "layouts/widened.hpp"
#include "ops/rowwise/kernels.hpp"
#include "simd/loops.hpp"
#include "simd/row_loops.hpp"

namespace tenon::cpu {
namespace {

enum class ReductionKind : std::uint8_t { sum, mean, sum_of_squares, norm, lowest, highest, log_sum_exp };

/// Sees its input as [outer, length, inner], and reduces the middle axis.
class ReductionPass {
 public:
  static constexpr std::int64_t strip = 256;

  ReductionPass(ReductionKind kind, std::int64_t outer, std::int64_t length, std::int64_t inner)
      : kind_(kind),
        combine_(float_loop(kind == ReductionKind::lowest ? "Min" : (kind == ReductionKind::highest ? "Max" : "Add"))),
        outer_(outer),
        length_(length),
        inner_(inner) {}

  bool reduces_rows() const { return inner_ == 1; }
  std::int64_t result_count() const { return outer_ * inner_; }

  void run(kit::Host host, const float* input, float* output) const {
    const std::int64_t strips = divide_up(inner_, strip);
    const auto reduce = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      for (std::int64_t index = begin; index < end; ++index) {
        if (inner_ == 1) {
          output[index] = reduce_row(input + index * length_);
        } else {
          const std::int64_t outer = index / strips;
          const std::int64_t column = index % strips * strip;
          reduce_columns(input + outer * length_ * inner_ + column, output + outer * inner_ + column,
                         std::min(strip, inner_ - column));
        }
      }
    };
    host.parallel_ranges(outer_ * strips, rows_per_thread(length_ * std::min(strip, inner_) / 2), reduce);
  }

 private:
  bool squares() const { return kind_ == ReductionKind::sum_of_squares || kind_ == ReductionKind::norm; }

  float reduce_row(const float* row) const {
    switch (kind_) {
      case ReductionKind::lowest: return loops_.extremes(row, length_).lowest;
      case ReductionKind::highest: return loops_.extremes(row, length_).highest;
      case ReductionKind::log_sum_exp: return log_sum_exp(row);
      default: return squares() ? loops_.sum_of_squares(row, length_) : loops_.sum(row, length_);
    }
  }

  float log_sum_exp(const float* row) const {
    const float highest = loops_.extremes(row, length_).highest;
    if (!std::isfinite(highest)) {
      return highest;
    }
    double sum = 0;
    std::for_each_n(row, length_, [&](float value) { sum += std::exp(value - highest); });
    return static_cast<float>(highest + std::log(sum));
  }

  /// Combines the rows in groups, and then the groups, which keeps the rounding error of a long sum small.
  void reduce_columns(const float* columns, float* result, std::int64_t width) const {
    constexpr std::int64_t group = 128;
    std::array<float, strip> partial;
    std::array<float, strip> squared;
    for (std::int64_t first = 0; first < length_; first += group) {
      for (std::int64_t row = first; row < std::min(length_, first + group); ++row) {
        const float* terms = columns + row * inner_;
        if (squares()) {
          square_({{terms}, squared.data(), width});
          terms = squared.data();
        }
        accumulate(terms, partial.data(), width, row == first);
      }
      accumulate(partial.data(), result, width, first == 0);
    }
  }

  void accumulate(const float* terms, float* result, std::int64_t width, bool is_first) const {
    if (is_first) {
      std::copy_n(terms, width, result);
    } else {
      combine_({{result, terms}, result, width});
    }
  }

  const RowLoops& loops_ = row_loops();
  ReductionKind kind_;
  Loop combine_;
  Loop square_ = float_loop("Square");
  std::int64_t outer_;
  std::int64_t length_;
  std::int64_t inner_;
};

class Reduction final : public kit::Prepared {
 public:
  Reduction(const kit::Preparation& node, ReductionKind kind) : kind_(kind) {
    const kit::Sizes shape = node.input(0).shape();
    const kit::Sizes axes = node.integers("axes");
    if (axes.empty() || node.input(0).count() == 0) {
      kit::unsupported("there is nothing to reduce");
    }
    std::vector<std::int64_t> sizes(shape.begin(), shape.end());
    std::vector<std::int64_t> is_reduced(shape.size(), 0);
    for (const std::int64_t axis : axes) {
      is_reduced[axis] = 1;
    }
    if (suits_channels_last(is_reduced) && keep_channels_last(node)) {
      sizes = channels_last_shape(sizes);
      is_reduced = channels_last_shape(is_reduced);
    }
    add_passes(sizes, is_reduced);
    if (kind == ReductionKind::log_sum_exp && (passes_.size() > 1 || !passes_.front().reduces_rows())) {
      kit::unsupported("the reduced axes are not the last");
    }
    ScratchPlan scratch;
    for (const ReductionPass& pass : std::span(passes_).first(passes_.size() - 1)) {
      partials_.push_back(scratch.add(pass.result_count()));
    }
    scratch.request(node);
    compute_in_float32(node);
  }

  void run(const kit::Call& call) const override {
    const float* input = call.input(0).data<float>();
    const std::span<float> output(call.output().data<float>(), call.output().count());
    for (std::size_t index = 0; index < passes_.size(); ++index) {
      float* const result = index < partials_.size() ? partials_[index].in(call) : output.data();
      passes_[index].run(call.host(), std::exchange(input, result), result);
    }
    if (kind_ == ReductionKind::mean) {
      const std::int64_t terms = call.input(0).count() / call.output().count();
      std::ranges::transform(output, output.begin(), [&](float sum) { return sum / static_cast<float>(terms); });
    } else if (kind_ == ReductionKind::norm) {
      std::ranges::transform(output, output.begin(), [](float sum) { return std::sqrt(sum); });
    }
  }

 private:
  /// Reducing the channels or all the pixels leaves the other elements in their dense order.
  static bool suits_channels_last(kit::Sizes is_reduced) {
    return is_reduced.size() >= 3 && (is_reduced[1] != 0 || kit::product(is_reduced.subspan(2)) != 0);
  }

  /// From the innermost run outwards.
  void add_passes(kit::Sizes sizes, kit::Sizes is_reduced) {
    std::int64_t inner = 1;
    for (std::size_t end = sizes.size(); end > 0;) {
      std::int64_t length = 1;
      for (; end > 0 && (is_reduced[end - 1] != 0 || sizes[end - 1] == 1); --end) {
        length *= sizes[end - 1];
      }
      if (length > 1) {
        add_pass(kit::product(sizes.first(end)), length, inner);
      }
      inner *= end > 0 ? sizes[--end] : 1;
    }
    if (passes_.empty()) {
      add_pass(inner, 1, 1);
    }
  }

  /// Many narrow rows, such as an image's pixels, are first reduced as fewer wide ones, which threads can share.
  void add_pass(std::int64_t outer, std::int64_t length, std::int64_t inner) {
    constexpr std::int64_t fewest_rows = 16;
    std::int64_t joined = 1;
    while (inner > 1 && joined * inner < 4 * ReductionPass::strip && length % (2 * joined) == 0 &&
           length / (2 * joined) >= fewest_rows) {
      joined *= 2;
    }
    passes_.emplace_back(next_kind(), outer, length / joined, joined * inner);
    if (joined > 1) {
      passes_.emplace_back(next_kind(), outer, joined, inner);
    }
  }

  /// Only the first pass squares.
  ReductionKind next_kind() const {
    const bool is_extreme = kind_ == ReductionKind::lowest || kind_ == ReductionKind::highest;
    return passes_.empty() || is_extreme ? kind_ : ReductionKind::sum;
  }

  ReductionKind kind_;
  std::vector<ReductionPass> passes_;
  std::vector<ScratchArray<float>> partials_;
};

}  // namespace

void add_reduction_kernels(kit::Registry& registry) {
  const auto add = [&](const char* op, ReductionKind kind) {
    const auto prepare = [kind](const kit::Preparation& node) { return std::make_unique<Reduction>(node, kind); };
    registry.kernel(op, {.supports = refuse_unless_float, .prepare = prepare});
  };
  add("ReduceL2", ReductionKind::norm);
  add("ReduceLogSumExp", ReductionKind::log_sum_exp);
  add("ReduceMax", ReductionKind::highest);
  add("ReduceMean", ReductionKind::mean);
  add("ReduceMin", ReductionKind::lowest);
  add("ReduceSum", ReductionKind::sum);
  add("ReduceSumSquare", ReductionKind::sum_of_squares);
}

}  // namespace tenon::cpu
