// MaxPool of quantized images. A scale is positive, so the largest integer stands for the largest value.
#include "base/scratch.hpp"
#include "base/windows.hpp"
#include "int8/layout.hpp"
#include "layouts/channels_last.hpp"
#include "ops/quantized/kernels.hpp"
#include "tenon/kit/pattern.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/quantized/max_pool.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

/// Raises each element of an output row to the largest in its window on one row of the input. The maxima are uint8.
void raise_to_maxima(const Axis& width, std::int64_t channels, Source row, std::uint8_t* maxima) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::ScalableTag<std::uint8_t> tag;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(tag));
  const auto* const source = reinterpret_cast<const std::uint8_t*>(row.data);
  const auto shift = hn::Set(tag, uint8_shift(row.dtype));
  const std::int64_t tap_step = width.dilation * channels;
  for (std::int64_t x = 0; x < width.output; ++x, maxima += channels) {
    const Range taps = width.taps_inside(x);
    const std::uint8_t* window = source + width.source(x, taps.begin) * channels;
    std::int64_t first = 0;
    for (; first + lanes <= channels; first += lanes) {
      auto largest = hn::LoadU(tag, maxima + first);
      for (std::int64_t tap = 0; tap < taps.size(); ++tap) {
        largest = hn::Max(largest, hn::Xor(hn::LoadU(tag, window + tap * tap_step + first), shift));
      }
      hn::StoreU(largest, tag, maxima + first);
    }
    for (std::int64_t tap = 0; first < channels && tap < taps.size(); ++tap) {
      const auto rest = static_cast<std::size_t>(channels - first);
      const auto values = hn::Xor(hn::LoadN(tag, window + tap * tap_step + first, rest), shift);
      hn::StoreN(hn::Max(values, hn::LoadN(tag, maxima + first, rest)), tag, maxima + first, rest);
    }
  }
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(raise_to_maxima);

constexpr std::int64_t pooled_per_thread = 160'000;

class QuantizedMaxPool final : public kit::Prepared {
 public:
  /// With a quantization, the operands are floats in the quantized layout. Without one they are integers.
  QuantizedMaxPool(const kit::Preparation& preparation, std::optional<Quantization> quantization)
      : windows_(pool_windows_of(kit::member_of(preparation, 0))),
        channels_(preparation.input(0).size(1)),
        quantization_(quantization) {
    if (!quantization) {
      want_channels_last(preparation, 0);
      make_channels_last(preparation);
    } else if (want_values(preparation, 0) == DType::uint8) {
      make_values(preparation, quantization);
    } else {
      kit::unsupported("the input is not stored quantized");
    }
    ScratchPlan scratch;
    maxima_ = scratch.add<std::uint8_t>(windows_.width.output * channels_, preparation.host().thread_count());
    scratch.request(preparation);
  }

  void run(const kit::Call& call) const override {
    const Source input = quantization_ ? values_of(call.input(0)) : integers_of(call.input(0), {}).readable();
    const Target output = quantization_ ? start_values(call.output(), quantization_) : integers_of(call.output(), {});
    const std::int64_t length = windows_.width.output * channels_;
    const std::int64_t grain = divide_up(pooled_per_thread / windows_.taps() + 1, length);
    call.host().parallel_ranges(windows_.output_rows(), grain, [&](std::int64_t begin, std::int64_t end, int worker) {
      std::uint8_t* maxima = maxima_.in(call, worker);
      const Source pooled(reinterpret_cast<const std::byte*>(maxima), DType::uint8, input.quantization);
      for (std::int64_t row = begin; row < end; ++row) {
        std::fill_n(maxima, length, 0);
        windows_.for_each_source_row(row, [&](std::int64_t input_row, std::int64_t /*tap_row*/) {
          HWY_DYNAMIC_DISPATCH(raise_to_maxima)(windows_.width, channels_,
                                                input + input_row * windows_.width.input * channels_, maxima);
        });
        copy_values({pooled, 0, output + row * length, 0, 1, length});
      }
    });
  }

 private:
  Windows windows_;
  std::int64_t channels_;
  std::optional<Quantization> quantization_;
  ScratchArray<std::uint8_t> maxima_;
};

}  // namespace

std::unique_ptr<kit::Prepared> prepare_integer_max_pool(const kit::Preparation& preparation) {
  return std::make_unique<QuantizedMaxPool>(preparation, std::nullopt);
}

kit::KernelSteps quantized_max_pool_steps(Quantization quantization) {
  return {.prepare = [quantization](const kit::Preparation& preparation) {
    return std::make_unique<QuantizedMaxPool>(preparation, quantization);
  }};
}

}  // namespace tenon::cpu
#endif
