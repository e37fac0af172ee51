// MaxPool of quantized images. A scale is positive, so the largest integer stands for the largest value.
#include "base/scratch.hpp"
#include "base/windows.hpp"
#include "int8/layout.hpp"
#include "ops/quantized/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/quantized/max_pool.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

/// Raises each element of an output row to the largest in its window on one row of the input.
void raise_to_maxima(const Axis& width, std::int64_t channels, const std::uint8_t* source, std::uint8_t* maxima) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::ScalableTag<std::uint8_t> tag;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(tag));
  const std::int64_t tap_step = width.dilation * channels;
  for (std::int64_t x = 0; x < width.output; ++x, maxima += channels) {
    const Range taps = width.taps_inside(x);
    const std::uint8_t* window = source + width.source(x, taps.begin) * channels;
    std::int64_t first = 0;
    for (; first + lanes <= channels; first += lanes) {
      auto largest = hn::LoadU(tag, maxima + first);
      for (std::int64_t tap = 0; tap < taps.size(); ++tap) {
        largest = hn::Max(largest, hn::LoadU(tag, window + tap * tap_step + first));
      }
      hn::StoreU(largest, tag, maxima + first);
    }
    for (std::int64_t tap = 0; first < channels && tap < taps.size(); ++tap) {
      const auto rest = static_cast<std::size_t>(channels - first);
      const auto values = hn::LoadN(tag, window + tap * tap_step + first, rest);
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
  QuantizedMaxPool(const kit::Preparation& preparation, Quantization quantization)
      : windows_(pool_windows_of(preparation.member(0))),
        channels_(preparation.input(0).size(1)),
        quantization_(quantization) {
    if (want_values(preparation, 0) != DType::uint8) {
      kit::unsupported("the input is not stored quantized");
    }
    make_values(preparation, quantization);
    ScratchPlan scratch;
    maxima_ = scratch.add<std::uint8_t>(windows_.width.output * channels_, preparation.host().thread_count());
    scratch.request(preparation);
  }

  void run(const kit::Call& call) const override {
    const Source input = values_of(call.input(0));
    const Target output = start_values(call.output(), quantization_);
    const std::int64_t length = windows_.width.output * channels_;
    const std::int64_t grain = divide_up(pooled_per_thread / windows_.taps() + 1, length);
    call.host().parallel_ranges(windows_.output_rows(), grain, [&](std::int64_t begin, std::int64_t end, int worker) {
      std::uint8_t* maxima = maxima_.in(call, worker);
      const Source pooled(reinterpret_cast<const std::byte*>(maxima), DType::uint8, input.quantization);
      for (std::int64_t row = begin; row < end; ++row) {
        std::fill_n(maxima, length, 0);
        windows_.for_each_source_row(row, [&](std::int64_t input_row, std::int64_t /*tap_row*/) {
          const auto* source = reinterpret_cast<const std::uint8_t*>(input.data);
          HWY_DYNAMIC_DISPATCH(raise_to_maxima)(windows_.width, channels_,
                                                source + input_row * windows_.width.input * channels_, maxima);
        });
        copy_values({pooled, 0, output + row * length, 0, 1, length});
      }
    });
  }

 private:
  Windows windows_;
  std::int64_t channels_;
  Quantization quantization_;
  ScratchArray<std::uint8_t> maxima_;
};

}  // namespace

kit::KernelSteps quantized_max_pool_steps(Quantization quantization) {
  return {.prepare = [quantization](const kit::Preparation& preparation) {
    return std::make_unique<QuantizedMaxPool>(preparation, quantization);
  }};
}

}  // namespace tenon::cpu
#endif
