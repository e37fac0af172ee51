// MaxPool and AveragePool on channels-last images.
#include <cstdint>
#include <type_traits>

#include "base/windows.hpp"
#include "int8/values.hpp"
#include "layouts/image_operands.hpp"
#include "ops/spatial/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/spatial/pool.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/spatial/reducers-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::spatial::HWY_NAMESPACE {
namespace {

/// `divisor_at(x)` divides a sum at that column.
template <typename Reducer, typename Divisor>
HWY_INLINE void pool_row(const Axis& width, std::int64_t channels, std::span<const float* const> sources, float* output,
                         const Divisor& divisor_at) {
  const std::int64_t tap_step = width.dilation * channels;
  for (std::int64_t x = 0; x < width.output; ++x) {
    const Range taps = width.taps_inside(x);
    const std::int64_t start = width.source(x, taps.begin) * channels;
    const Vector divisor = hn::Set(Floats(), divisor_at(x));
    for_each_span<4>(channels, [&]<int Vectors, bool Whole>(std::int64_t first) HWY_ATTR {
      Reducer reducers[Vectors];
      for (const float* source : sources) {
        for (std::int64_t tap = 0; tap < taps.size(); ++tap) {
          const float* pixel = source + start + tap * tap_step + first;
          TENON_UNROLL
          for (int vector = 0; vector < Vectors; ++vector) {
            reducers[vector].take(load<Whole>(pixel + vector * lanes, channels - first));
          }
        }
      }
      TENON_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) {
        const Vector reduced = reducers[vector].by_lane();
        const Vector result = std::is_same_v<Reducer, Sum> ? hn::Div(reduced, divisor) : reduced;
        store<Whole>(result, output + x * channels + first + vector * lanes, channels - first);
      }
    });
  }
}

}  // namespace

void max_row(const Axis& width, std::int64_t channels, std::span<const float* const> sources, float* output) {
  pool_row<Maximum>(width, channels, sources, output, [](std::int64_t /*x*/) { return 1.0F; });
}

/// The divisor is `rows` times the taps that lie within `counted`.
void average_row(const Axis& width, std::int64_t channels, std::span<const float* const> sources, float* output,
                 std::int64_t rows, Range counted) {
  pool_row<Sum>(width, channels, sources, output,
                [&](std::int64_t x) { return static_cast<float>(rows * width.taps_within(x, counted).size()); });
}

}  // namespace tenon::cpu::spatial::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu::spatial {
namespace {

HWY_EXPORT(max_row);
HWY_EXPORT(average_row);

constexpr std::int64_t loads_per_thread = 40'000;

class Pool final : public kit::Prepared {
 public:
  explicit Pool(const kit::Preparation& preparation)
      : windows_(pool_windows_of(preparation)),
        channels_(preparation.input(0).size(1)),
        averages_(preparation.is("AveragePool")),
        counts_padding_(averages_ && preparation.flag("count_include_pad")),
        list_length_(round_up(std::min(windows_.depth.kernel, windows_.depth.input) *
                                  std::min(windows_.height.kernel, windows_.height.input),
                              cache_line / std::int64_t{sizeof(const float*)})) {
    want_image(preparation, 0);
    make_image(preparation);
    preparation.request_scratch(static_cast<std::size_t>(preparation.host().thread_count() * list_length_) *
                                sizeof(const float*));
  }

  void run(const kit::Call& call) const override {
    const std::int64_t grain = divide_up(loads_per_thread / windows_.taps() + 1, windows_.width.output * channels_);
    call.host().parallel_ranges(windows_.output_rows(), grain, [&](std::int64_t begin, std::int64_t end, int worker) {
      for (std::int64_t row = begin; row < end; ++row) {
        run_row(call, row, call.scratch<const float*>() + worker * list_length_);
      }
    });
  }

 private:
  /// Under ceil_mode a window may overhang even the padding, and that part never counts.
  Range counted(const Axis& axis) const {
    return counts_padding_ ? Range{-axis.pad_begin, axis.input + axis.pad_end} : Range{0, axis.input};
  }

  void run_row(const kit::Call& call, std::int64_t row, const float** list) const {
    const auto& [batch, depth, height, width] = windows_;
    std::size_t count = 0;
    windows_.for_each_source_row(row, [&](std::int64_t input_row, std::int64_t /*tap_row*/) {
      list[count++] = call.input(0).data<float>() + input_row * windows_.width.input * channels_;
    });
    float* output = call.output().data<float>() + row * width.output * channels_;
    if (!averages_) {
      HWY_DYNAMIC_DISPATCH(max_row)(width, channels_, {list, count}, output);
      return;
    }
    const std::int64_t rows = depth.taps_within(row / height.output % depth.output, counted(depth)).size() *
                              height.taps_within(row % height.output, counted(height)).size();
    HWY_DYNAMIC_DISPATCH(average_row)(width, channels_, {list, count}, output, rows, counted(width));
  }

  Windows windows_;
  std::int64_t channels_;
  bool averages_;
  bool counts_padding_;
  std::int64_t list_length_;
};

}  // namespace

void add_pool_kernels(kit::Registry& registry,
                      std::unique_ptr<kit::Prepared> (*prepare_8_bit)(const kit::Preparation&)) {
  const auto supports = [](kit::Node node) -> kit::Refusal {
    if (node.output(1)) {
      return "it gives no indices";
    }
    return is_8_bit(node.input(0).dtype()) ? refuse_unless_spatial(node) : refuse_unless_images(node);
  };
  const auto prepare = [=](const kit::Preparation& preparation) -> std::unique_ptr<kit::Prepared> {
    return is_8_bit(preparation.input(0).dtype()) ? prepare_8_bit(preparation) : std::make_unique<Pool>(preparation);
  };
  const kit::KernelSteps steps{.supports = supports, .prepare = prepare};
  registry.kernel("MaxPool", steps);
  registry.kernel("AveragePool", steps);
}

}  // namespace tenon::cpu::spatial
#endif
