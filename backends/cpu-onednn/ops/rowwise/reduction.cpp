// Reductions over axes that are next to each other in memory.
#include <array>
#include <cmath>
#include <memory>
#include <vector>

#include "base/arithmetic.hpp"
#include "layouts/widened.hpp"
#include "ops/rowwise/kernels.hpp"
#include "simd/loops.hpp"
#include "simd/row_loops.hpp"

namespace tenon::cpu {
namespace {

enum class ReductionKind : std::uint8_t { sum, mean, sum_of_squares, norm, lowest, highest, log_sum_exp };

/// Sees the input as it is stored, as [outer, length, inner], and reduces the middle axis.
class Reduction final : public kit::Prepared {
 public:
  Reduction(const kit::Preparation& node, ReductionKind kind)
      : kind_(kind),
        combine_(float_loop(kind == ReductionKind::lowest ? "Min" : (kind == ReductionKind::highest ? "Max" : "Add"))) {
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
    if (suits_channels_last(shape, is_reduced) && keep_channels_last(node)) {
      sizes = channels_last_shape(sizes);
      is_reduced = channels_last_shape(is_reduced);
    }
    merge_axes(sizes, is_reduced);
    if (kind == ReductionKind::log_sum_exp && inner_ > 1) {
      kit::unsupported("the reduced axes are not the last");
    }
    compute_in_float32(node);
  }

  void run(const kit::Call& call) const override {
    const float* const input = call.input(0).data<float>();
    float* const output = call.output().data<float>();
    const std::int64_t strips = divide_up(inner_, strip);
    const auto reduce = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      for (std::int64_t index = begin; index < end; ++index) {
        if (inner_ == 1) {
          output[index] = finish(reduce_row(input + index * length_));
        } else {
          const std::int64_t outer = index / strips;
          const std::int64_t column = index % strips * strip;
          reduce_columns(input + outer * length_ * inner_ + column, output + outer * inner_ + column,
                         std::min(strip, inner_ - column));
        }
      }
    };
    call.host().parallel_ranges(outer_ * strips, rows_per_thread(length_ * std::min(strip, inner_) / 2), reduce);
  }

 private:
  static constexpr std::int64_t strip = 256;

  /// Reducing just the channels or just the pixels leaves the other elements in their dense order.
  static bool suits_channels_last(kit::Sizes shape, kit::Sizes is_reduced) {
    return shape.size() >= 3 && is_reduced[0] == 0 &&
           std::all_of(is_reduced.begin() + 2, is_reduced.end(),
                       [&](std::int64_t flag) { return flag != is_reduced[1]; });
  }

  void merge_axes(kit::Sizes sizes, kit::Sizes is_reduced) {
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
      if (is_reduced[axis] == 0) {
        (length_ > 1 ? inner_ : outer_) *= sizes[axis];
      } else if (inner_ == 1 || sizes[axis] == 1) {
        length_ *= sizes[axis];
      } else {
        kit::unsupported("the reduced axes are not next to each other");
      }
    }
  }

  bool squares() const { return kind_ == ReductionKind::sum_of_squares || kind_ == ReductionKind::norm; }

  float finish(float value) const {
    if (kind_ == ReductionKind::mean) {
      return value / static_cast<float>(length_);
    }
    return kind_ == ReductionKind::norm ? std::sqrt(value) : value;
  }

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
    std::transform(result, result + width, result, [&](float value) { return finish(value); });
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
  std::int64_t outer_ = 1;
  std::int64_t length_ = 1;
  std::int64_t inner_ = 1;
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
