// The micro-kernels of depthwise convolution: a vector of channels for a strip of neighbouring pixels.
#include "ops/convolution/depthwise_row.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/convolution/depthwise_row.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "gemm/destination-inl.hpp"
#include "simd/bfloat16-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::convolution::HWY_NAMESPACE {
namespace {

using namespace cpu::HWY_NAMESPACE::channel_vectors;  // NOLINT(google-build-using-namespace)

/// With these sums, a row of the widest common kernel still fits in 16 registers.
constexpr int strip = 7;

constexpr bool may_have_bfloat16 = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3;

enum class Input : std::uint8_t {
  floats,
  grouped_floats,  ///< A vector holds several groups.
  whole_groups,    ///< A vector is one group, so an input is broadcast as it is loaded.
  bfloat16,
};

template <Input Kind, bool Whole>
HWY_INLINE Vector load_input(const SourceRow& source, std::int64_t offset, std::int64_t count = lanes) {
  if constexpr (Kind == Input::bfloat16) {
    return load_bfloat16<Whole>(source.pixels + 2 * offset, count);
  }
  const float* const floats = reinterpret_cast<const float*>(source.pixels) + offset;
  return Kind == Input::whole_groups ? hn::Set(Floats(), floats[source.member]) : load<Whole>(floats, count);
}

/// Gives a function that copies the source's member of each group to all the lanes of that group.
template <Input Kind>
HWY_INLINE auto spreader(const DepthwiseRow& row, const SourceRow& source) {
  const hn::RebindToSigned<Floats> words;
  const auto firsts = hn::And(hn::Iota(words, 0), hn::Set(words, -row.group_channels));
  const auto members = hn::IndicesFromVec(Floats(), hn::Add(firsts, hn::Set(words, source.member)));
  return [members](Vector input)
             HWY_ATTR { return Kind == Input::grouped_floats ? hn::TableLookupLanes(input, members) : input; };
}

HWY_INLINE Clamp bounds_of(const DepthwiseRow& row) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  return row.epilogue->clamp.value_or(Clamp{-infinity, infinity});
}

template <bool Whole, Input Kind>
HWY_INLINE void store_strip(const DepthwiseRow& row, const Vector (&sums)[strip], std::int64_t first,
                            std::int64_t channel) {
  const std::int64_t stride = row.output_stride;
  const std::int64_t count = row.width.output - first;
  if constexpr (Kind == Input::bfloat16) {
    if (row.output.is_bfloat16()) {
      const hn::Half<Halves> tag;
      const Clamp bounds = bounds_of(row);
      auto* const output = reinterpret_cast<std::uint16_t*>(row.output.data) + first * stride + channel;
      const auto channels = static_cast<std::size_t>(row.channels - channel);
      TENON_UNROLL
      for (int pixel = 0; pixel < strip; ++pixel) {
        const Vector result = clamp(sums[pixel], bounds);
        const auto rounded = hn::LowerHalf(round_natively(result, result));
        if (pixel < count) {
          Whole ? hn::StoreU(rounded, tag, output + pixel * stride)
                : hn::StoreN(rounded, tag, output + pixel * stride, channels);
        }
      }
      return;
    }
  }
  const Destination destination(row.output.floats(), row.addend, *row.epilogue);
  TENON_UNROLL
  for (int pixel = 0; pixel < strip; ++pixel) {
    if (pixel < count) {
      destination.put<Whole>(sums[pixel], (first + pixel) * stride + channel, row.channels - channel);
    }
  }
}

/// The sums of two vectors of channels, of which one has the even channels and the other the odd ones.
struct PairedSums {
  Vector even[strip];
  Vector odd[strip];
};

HWY_MAYBE_UNUSED HWY_INLINE void store_pairs(const DepthwiseRow& row, PairedSums& sums, std::int64_t first,
                                             std::int64_t channel) {
  if (!row.output.is_bfloat16()) {
    TENON_UNROLL
    for (int pixel = 0; pixel < strip; ++pixel) {
      const Vector lower = hn::InterleaveWholeLower(Floats(), sums.even[pixel], sums.odd[pixel]);
      sums.odd[pixel] = hn::InterleaveWholeUpper(Floats(), sums.even[pixel], sums.odd[pixel]);
      sums.even[pixel] = lower;
    }
    store_strip<true, Input::floats>(row, sums.even, first, channel);
    store_strip<true, Input::floats>(row, sums.odd, first, channel + lanes);
    return;
  }
  const Clamp bounds = bounds_of(row);
  const std::int64_t stride = row.output_stride;
  const std::int64_t count = row.width.output - first;
  std::byte* const output = row.output.data + 2 * (first * stride + channel);
  TENON_UNROLL
  for (int pixel = 0; pixel < strip; ++pixel) {
    if (pixel < count) {
      const Vector pairs = pair_up(clamp(sums.even[pixel], bounds), clamp(sums.odd[pixel], bounds));
      store_bfloat16<true>(hn::BitCast(Halves(), pairs), output + 2 * pixel * stride, 2 * lanes);
    }
  }
}

/// What `slide_strip` does, for two vectors of bfloat16 channels. They are one load, which a shift and a mask widen.
template <int Kernel, int Stride, bool Inside>
HWY_INLINE void slide_pairs(const DepthwiseRow& row, std::int64_t first, std::int64_t channel) {
  constexpr int reach = (strip - 1) * Stride + Kernel;
  const auto split = [](const float* numbers, Vector& even, Vector& odd) HWY_ATTR {
    const Vector lower = hn::LoadU(Floats(), numbers);
    const Vector upper = hn::LoadU(Floats(), numbers + lanes);
    even = hn::ConcatEven(Floats(), upper, lower);
    odd = hn::ConcatOdd(Floats(), upper, lower);
  };
  const std::int64_t start = row.width.source(first, 0);
  const std::int64_t end_inside = row.width.input - start;
  const std::int64_t input_stride = row.input_stride;
  const std::int64_t origin = row.input_start + start * input_stride + channel;
  PairedSums sums;
  TENON_UNROLL
  for (int pixel = 0; pixel < strip; ++pixel) {
    split(row.bias + channel, sums.even[pixel], sums.odd[pixel]);
  }
  for (const SourceRow& source : row.sources) {
    Vector even_weights[Kernel];
    Vector odd_weights[Kernel];
    TENON_UNROLL
    for (int tap = 0; tap < Kernel; ++tap) {
      split(source.weights + tap * row.weight_stride + channel, even_weights[tap], odd_weights[tap]);
    }
    TENON_UNROLL
    for (int column = 0; column < reach; ++column) {
      if (!Inside && (column < -start || column >= end_inside)) {
        continue;
      }
      const auto* const halves = reinterpret_cast<const std::uint16_t*>(source.pixels);
      const auto pairs = hn::BitCast(Words(), hn::LoadU(Halves(), halves + (origin + column * input_stride)));
      const Vector even = hn::BitCast(Floats(), hn::ShiftLeft<16>(pairs));
      const Vector odd = hn::BitCast(Floats(), hn::And(pairs, hn::Set(Words(), ~0xFFFF)));
      TENON_UNROLL
      for (int pixel = 0; pixel < strip; ++pixel) {
        if (const int tap = column - pixel * Stride; tap >= 0 && tap < Kernel) {
          sums.even[pixel] = hn::MulAdd(even, even_weights[tap], sums.even[pixel]);
          sums.odd[pixel] = hn::MulAdd(odd, odd_weights[tap], sums.odd[pixel]);
        }
      }
    }
  }
  store_pairs(row, sums, first, channel);
}

/// Loads each input once, and adds it to all the windows that hold it. `Inside` promises that none is padding.
template <int Kernel, int Stride, bool Inside, Input Kind>
HWY_NOINLINE void slide_strip(const DepthwiseRow& row, std::int64_t first) {
  constexpr int reach = (strip - 1) * Stride + Kernel;
  const std::int64_t start = row.width.source(first, 0);
  const std::int64_t first_inside = -start;
  const std::int64_t end_inside = row.width.input - start;
  const std::int64_t input_stride = row.input_stride;
  const std::int64_t origin = row.input_start + start * input_stride;
  std::int64_t channel = 0;
  if constexpr (Kind == Input::bfloat16) {
    for (; channel + 2 * lanes <= row.channels; channel += 2 * lanes) {
      slide_pairs<Kernel, Stride, Inside>(row, first, channel);
    }
  }
  for (; channel + lanes <= row.channels; channel += lanes) {
    Vector sums[strip];
    TENON_UNROLL
    for (int pixel = 0; pixel < strip; ++pixel) {
      sums[pixel] = hn::LoadU(Floats(), row.bias + channel);
    }
    for (const SourceRow& source : row.sources) {
      const auto spread = spreader<Kind>(row, source);
      Vector weights[Kernel];
      TENON_UNROLL
      for (int tap = 0; tap < Kernel; ++tap) {
        weights[tap] = hn::LoadU(Floats(), source.weights + tap * row.weight_stride + channel);
      }
      TENON_UNROLL
      for (int column = 0; column < reach; ++column) {
        if (!Inside && (column < first_inside || column >= end_inside)) {
          continue;
        }
        const Vector input = spread(load_input<Kind, true>(source, origin + column * input_stride + channel));
        TENON_UNROLL
        for (int pixel = 0; pixel < strip; ++pixel) {
          if (const int tap = column - pixel * Stride; tap >= 0 && tap < Kernel) {
            sums[pixel] = hn::MulAdd(input, weights[tap], sums[pixel]);
          }
        }
      }
    }
    store_strip<true, Kind>(row, sums, first, channel);
  }
}

/// Any kernel size, stride and dilation, for one vector of channels.
template <bool Whole, Input Kind>
HWY_NOINLINE void gather_strip(const DepthwiseRow& row, std::int64_t first, std::int64_t channel) {
  const std::int64_t count = row.channels - channel;
  Vector sums[strip];
  TENON_UNROLL
  for (int pixel = 0; pixel < strip; ++pixel) {
    sums[pixel] = load<Whole>(row.bias + channel, count);
  }
  for (const SourceRow& source : row.sources) {
    const auto spread = spreader<Kind>(row, source);
    for (std::int64_t tap = 0; tap < row.width.kernel; ++tap) {
      const Vector weight = load<Whole>(source.weights + tap * row.weight_stride + channel, count);
      TENON_UNROLL
      for (int pixel = 0; pixel < strip; ++pixel) {
        if (const std::int64_t x = row.width.source(first + pixel, tap); row.width.holds(x)) {
          const Vector input =
              spread(load_input<Kind, Whole>(source, row.input_start + x * row.input_stride + channel, count));
          sums[pixel] = hn::MulAdd(input, weight, sums[pixel]);
        }
      }
    }
  }
  store_strip<Whole, Kind>(row, sums, first, channel);
}

template <int Kernel, int Stride, Input Kind>
bool try_sliding(const DepthwiseRow& row, std::int64_t first) {
  const Axis& width = row.width;
  if (width.kernel != Kernel || width.stride != Stride || width.dilation != 1) {
    return false;
  }
  if (width.holds(width.source(first, 0)) && width.holds(width.source(first + strip - 1, Kernel - 1))) {
    slide_strip<Kernel, Stride, true, Kind>(row, first);
  } else {
    slide_strip<Kernel, Stride, false, Kind>(row, first);
  }
  return true;
}

template <Input Kind>
void convolve_strips(const DepthwiseRow& row) {
  const std::int64_t whole = row.channels / lanes * lanes;
  for (std::int64_t first = 0; first < row.width.output; first += strip) {
    bool slid = try_sliding<3, 1, Kind>(row, first) || try_sliding<3, 2, Kind>(row, first);
    if constexpr (Kind != Input::whole_groups) {
      slid = slid || try_sliding<5, 1, Kind>(row, first) || try_sliding<5, 2, Kind>(row, first) ||
             try_sliding<7, 1, Kind>(row, first);
    }
    for (std::int64_t channel = slid ? whole : 0; channel < whole; channel += lanes) {
      gather_strip<true, Kind>(row, first, channel);
    }
    if (whole < row.channels) {
      gather_strip<false, Kind>(row, first, whole);
    }
  }
}

void convolve_row(const DepthwiseRow& row) {
  if (row.input_type == DType::bfloat16) {
    convolve_strips<may_have_bfloat16 ? Input::bfloat16 : Input::floats>(row);
  } else if (row.group_channels == lanes) {
    convolve_strips<Input::whole_groups>(row);
  } else if (row.group_channels > 1) {
    convolve_strips<Input::grouped_floats>(row);
  } else {
    convolve_strips<Input::floats>(row);
  }
}

/// A dilated row of stride 1 is several plain ones, on interleaved pixels. This gives the one that starts at `phase`.
DepthwiseRow phase_of(DepthwiseRow row, std::int64_t phase) {
  Axis& width = row.width;
  const std::int64_t period = std::exchange(width.dilation, 1);
  const std::int64_t start = phase - width.pad_begin;
  const std::int64_t first_input = (start % period + period) % period;
  width.pad_begin = (first_input - start) / period;
  width.input = divide_up(width.input - first_input, period);
  width.output = divide_up(width.output - phase, period);
  row.input_start += first_input * row.input_stride;
  row.input_stride *= period;
  row.addend = advanced(row.addend, phase * row.output_stride);
  row.output = row.output + phase * row.output_stride;
  row.output_stride *= period;
  return row;
}

}  // namespace

void target_convolve(const DepthwiseRow& row) {
  const Axis& width = row.width;
  if (width.dilation > 1 && width.stride == 1 && 2 * width.output >= strip * width.dilation) {
    for (std::int64_t phase = 0; phase < width.dilation; ++phase) {
      convolve_row(phase_of(row, phase));
    }
  } else {
    convolve_row(row);
  }
  row.epilogue->finish(row.output.floats(), row.addend, row.width.output, row.channels, row.output_stride);
}

}  // namespace tenon::cpu::convolution::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu::convolution {

HWY_EXPORT(target_convolve);

void convolve(const DepthwiseRow& row) { HWY_DYNAMIC_DISPATCH(target_convolve)(row); }

}  // namespace tenon::cpu::convolution
#endif
