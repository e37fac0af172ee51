// MaxPool and AveragePool on channels-last images of float32, or of bfloat16 if that is what arrives.
#include <cstdint>
#include <type_traits>

#include "base/windows.hpp"
#include "int8/values.hpp"
#include "layouts/image_operands.hpp"
#include "layouts/narrowed.hpp"
#include "ops/spatial/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/spatial/pool.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/spatial/reducers-inl.hpp"
#include "simd/bfloat16-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::spatial::HWY_NAMESPACE {
namespace {

using SourceRows = std::span<const std::byte* const>;

/// `divisor_at(x)` divides a sum at that column.
template <typename Reducer, bool Narrow, typename Divisor>
HWY_INLINE void pool_row(const Axis& width, std::int64_t channels, SourceRows sources, std::byte* output,
                         const Divisor& divisor_at) {
  constexpr std::int64_t bytes = Narrow ? 2 : 4;
  const std::int64_t tap_step = width.dilation * channels;
  for (std::int64_t x = 0; x < width.output; ++x) {
    const Range taps = width.taps_inside(x);
    const std::int64_t start = width.source(x, taps.begin) * channels;
    const Vector divisor = hn::Set(Floats(), divisor_at(x));
    for_each_span<4>(channels, [&]<int Vectors, bool Whole>(std::int64_t first) HWY_ATTR {
      const std::int64_t count = Whole ? lanes : channels - first;
      Reducer reducers[Vectors];
      for (const std::byte* source : sources) {
        for (std::int64_t tap = 0; tap < taps.size(); ++tap) {
          TENON_UNROLL
          for (int vector = 0; vector < Vectors; ++vector) {
            const std::byte* const from = source + (start + tap * tap_step + first + vector * lanes) * bytes;
            reducers[vector].take(Narrow ? load_bfloat16<Whole>(from, count)
                                         : load<Whole>(reinterpret_cast<const float*>(from), count));
          }
        }
      }
      TENON_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) {
        const Vector reduced = reducers[vector].by_lane();
        const Vector result = std::is_same_v<Reducer, Sum> ? hn::Div(reduced, divisor) : reduced;
        std::byte* const to = output + (x * channels + first + vector * lanes) * bytes;
        if constexpr (Narrow) {
          store_bfloat16<false>(round_to_bfloat16(result, result), to, count);
        } else {
          store<Whole>(result, reinterpret_cast<float*>(to), count);
        }
      }
    });
  }
}

template <typename Reducer, typename Divisor>
HWY_INLINE void pool_values(const Axis& width, std::int64_t channels, SourceRows sources, Target output,
                            const Divisor& divisor_at) {
  if (output.is_bfloat16()) {
    pool_row<Reducer, true>(width, channels, sources, output.data, divisor_at);
  } else {
    pool_row<Reducer, false>(width, channels, sources, output.data, divisor_at);
  }
}

}  // namespace

/// The sources have the type of the output.
void max_row(const Axis& width, std::int64_t channels, SourceRows sources, Target output) {
  pool_values<Maximum>(width, channels, sources, output, [](std::int64_t /*x*/) { return 1.0F; });
}

/// The divisor is `rows` times the taps that lie within `counted`.
void average_row(const Axis& width, std::int64_t channels, SourceRows sources, Target output, std::int64_t rows,
                 Range counted) {
  pool_values<Sum>(width, channels, sources, output,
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
                              cache_line / std::int64_t{sizeof(const std::byte*)})) {
    if (want_bfloat16(preparation, 0)) {
      make_bfloat16(preparation);
    } else {
      want_image(preparation, 0);
      make_image(preparation);
    }
    preparation.request_scratch(static_cast<std::size_t>(preparation.host().thread_count() * list_length_) *
                                sizeof(const std::byte*));
  }

  void run(const kit::Call& call) const override {
    const std::int64_t grain = divide_up(loads_per_thread / windows_.taps() + 1, windows_.width.output * channels_);
    call.host().parallel_ranges(windows_.output_rows(), grain, [&](std::int64_t begin, std::int64_t end, int worker) {
      for (std::int64_t row = begin; row < end; ++row) {
        run_row(call, row, call.scratch<const std::byte*>() + worker * list_length_);
      }
    });
  }

 private:
  /// Under ceil_mode a window may overhang even the padding, and that part never counts.
  Range counted(const Axis& axis) const {
    return counts_padding_ ? Range{-axis.pad_begin, axis.input + axis.pad_end} : Range{0, axis.input};
  }

  void run_row(const kit::Call& call, std::int64_t row, const std::byte** list) const {
    const auto& [batch, depth, height, width] = windows_;
    const Source input(call.input(0).data(), stored_type(call.input(0)));
    std::size_t count = 0;
    windows_.for_each_source_row(row, [&](std::int64_t input_row, std::int64_t /*tap_row*/) {
      list[count++] = (input + input_row * windows_.width.input * channels_).data;
    });
    const Target output = Target(call.output().data(), input.dtype) + row * width.output * channels_;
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
    return is_8_bit(node.input(0).dtype()) && !node.output(1) ? refuse_unless_spatial(node)
                                                              : refuse_unless_images(node);
  };
  const auto prepare = [=](const kit::Preparation& preparation) -> std::unique_ptr<kit::Prepared> {
    if (preparation.output(1)) {
      return prepare_max_pool_with_indices(preparation);
    }
    return is_8_bit(preparation.input(0).dtype()) ? prepare_8_bit(preparation) : std::make_unique<Pool>(preparation);
  };
  const kit::KernelSteps steps{.supports = supports, .prepare = prepare};
  registry.kernel("MaxPool", steps);
  registry.kernel("AveragePool", steps);
}

}  // namespace tenon::cpu::spatial
#endif
