// CumSum along any axis.
#include <array>

#include "base/arithmetic.hpp"
#include "layouts/widened.hpp"
#include "ops/rowwise/kernels.hpp"

namespace tenon::cpu {
namespace {

/// Sees the tensor as [outer, length, inner]. `Sum` is float64, so that errors do not pile up, or an integer that
/// wraps.
template <typename Number, typename Sum>
class CumulativeSum final : public kit::Prepared {
 public:
  explicit CumulativeSum(const kit::Preparation& node)
      : outer_(kit::product(node.input(0).shape().first(node.integer("axis")))),
        length_(node.input(0).size(node.integer("axis"))),
        inner_(kit::product(node.input(0).shape().subspan(node.integer("axis") + 1))),
        is_exclusive_(node.flag("exclusive")),
        is_reversed_(node.flag("reverse")) {
    compute_in_float32(node);
    node.skip_input(1);
    node.allow_in_place(0, 0);
  }

  void run(const kit::Call& call) const override {
    const std::int64_t strips = divide_up(inner_, strip);
    const auto run_strips = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      for (std::int64_t index = begin; index < end; ++index) {
        const std::int64_t column = index % strips * strip;
        const std::int64_t start = (index / strips * length_ + (is_reversed_ ? length_ - 1 : 0)) * inner_ + column;
        const Number* const input = call.input(0).data<Number>() + start;
        Number* const output = call.output().data<Number>() + start;
        if (inner_ == 1) {
          sum_columns<1>(input, output, 1);
        } else {
          sum_columns<strip>(input, output, std::min(strip, inner_ - column));
        }
      }
    };
    call.host().parallel_ranges(outer_ * strips, rows_per_thread(length_ * std::min(strip, inner_)), run_strips);
  }

 private:
  static constexpr std::int64_t strip = 64;

  template <std::int64_t Widest>
  void sum_columns(const Number* input, Number* output, std::int64_t width) const {
    std::array<Sum, Widest> sums{};
    const std::int64_t stride = is_reversed_ ? -inner_ : inner_;
    const bool is_exclusive = is_exclusive_;
    for (std::int64_t step = 0, length = length_; step < length; ++step) {
      for (std::int64_t column = 0; column < std::min(width, Widest); ++column) {
        const Sum before = sums[column];
        sums[column] += static_cast<Sum>(input[step * stride + column]);
        output[step * stride + column] = static_cast<Number>(is_exclusive ? before : sums[column]);
      }
    }
  }

  std::int64_t outer_;
  std::int64_t length_;
  std::int64_t inner_;
  bool is_exclusive_;
  bool is_reversed_;
};

kit::Refusal supports_cumulative_sum(kit::Node node) {
  const DType dtype = node.input(0).dtype();
  return dtype == DType::int32 || dtype == DType::int64 ? kit::Refusal() : refuse_unless_float(node);
}

std::unique_ptr<kit::Prepared> prepare_cumulative_sum(const kit::Preparation& node) {
  switch (node.input(0).dtype()) {
    case DType::int32: return std::make_unique<CumulativeSum<std::uint32_t, std::uint32_t>>(node);
    case DType::int64: return std::make_unique<CumulativeSum<std::uint64_t, std::uint64_t>>(node);
    default: return std::make_unique<CumulativeSum<float, double>>(node);
  }
}

}  // namespace

void add_cumulative_sum_kernel(kit::Registry& registry) {
  registry.kernel("CumSum", {.supports = supports_cumulative_sum, .prepare = prepare_cumulative_sum});
}

}  // namespace tenon::cpu
