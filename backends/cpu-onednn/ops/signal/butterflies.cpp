// A twiddle serves a whole run, so the vectors go along the run and never need a shuffle.
#include "ops/signal/butterflies.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/signal/butterflies.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename Tag>
struct Points {
  hn::Vec<Tag> real;
  hn::Vec<Tag> imaginary;

  HWY_INLINE Points operator+(Points other) const {
    return {hn::Add(real, other.real), hn::Add(imaginary, other.imaginary)};
  }
  HWY_INLINE Points operator-(Points other) const {
    return {hn::Sub(real, other.real), hn::Sub(imaginary, other.imaginary)};
  }
  HWY_INLINE Points operator*(const std::complex<double>& factor) const {
    const hn::Vec<Tag> cosine = hn::Set(Tag(), factor.real());
    const hn::Vec<Tag> sine = hn::Set(Tag(), factor.imag());
    return {hn::MulSub(real, cosine, hn::Mul(imaginary, sine)), hn::MulAdd(real, sine, hn::Mul(imaginary, cosine))};
  }
  HWY_INLINE Points times_i() const { return {hn::Neg(imaginary), real}; }
  HWY_INLINE Points plus_scaled(Points other, double factor) const {
    const hn::Vec<Tag> scale = hn::Set(Tag(), factor);
    return {hn::MulAdd(other.real, scale, real), hn::MulAdd(other.imaginary, scale, imaginary)};
  }
};

template <std::size_t Radix>
using Roots = std::array<std::complex<double>, Radix>;

template <std::size_t Radix, typename Tag>
HWY_INLINE std::array<Points<Tag>, Radix> butterfly(const std::array<Points<Tag>, Radix>& x,
                                                    const Roots<Radix>& roots) {
  if constexpr (Radix == 2) {
    return {x[0] + x[1], x[0] - x[1]};
  } else if constexpr (Radix == 4) {
    const Points<Tag> turned = (x[1] - x[3]).times_i();
    return {(x[0] + x[2]) + (x[1] + x[3]), (x[0] - x[2]) - turned, (x[0] + x[2]) - (x[1] + x[3]),
            (x[0] - x[2]) + turned};
  } else {
    // Opposite points share a cosine and have opposite sines, and so do opposite bins.
    std::array<Points<Tag>, Radix> bins;
    bins[0] = x[0];
#pragma GCC unroll 4
    for (std::size_t bin = 1; bin <= Radix / 2; ++bin) {
      Points<Tag> even = x[0];
      Points<Tag> odd{hn::Zero(Tag()), hn::Zero(Tag())};
#pragma GCC unroll 4
      for (std::size_t point = 1; point <= Radix / 2; ++point) {
        even = even.plus_scaled(x[point] + x[Radix - point], roots[point * bin % Radix].real());
        odd = odd.plus_scaled(x[point] - x[Radix - point], roots[point * bin % Radix].imag());
      }
      bins[0] = bins[0] + (x[bin] + x[Radix - bin]);
      bins[bin] = even + odd.times_i();
      bins[Radix - bin] = even - odd.times_i();
    }
    return bins;
  }
}

/// Takes the elements of each run from `begin` to `end`, which is a whole number of vectors further.
template <std::size_t Radix, typename Tag>
HWY_NOINLINE void run_butterflies(FftStage stage, SplitComplex input, SplitComplex output, std::int64_t begin,
                                  std::int64_t end) {
  const Tag tag;
  Roots<Radix> roots;
  for (std::size_t index = 0; index < Radix; ++index) {
    roots[index] = stage.roots[index * stage.groups * stage.root_stride];
  }
  for (std::int64_t group = 0; group < stage.groups; ++group) {
    for (std::int64_t element = begin; element < end; element += static_cast<std::int64_t>(hn::Lanes(tag))) {
      std::array<Points<Tag>, Radix> points;
#pragma GCC unroll 8
      for (std::size_t point = 0; point < Radix; ++point) {
        const std::size_t from = (point * stage.groups + group) * stage.run + element;
        points[point] = {hn::LoadU(tag, input.real + from), hn::LoadU(tag, input.imaginary + from)};
      }
      points = butterfly<Radix>(points, roots);
#pragma GCC unroll 8
      for (std::size_t bin = 0; bin < Radix; ++bin) {
        const Points<Tag> result = bin == 0 ? points[0] : points[bin] * stage.roots[bin * group * stage.root_stride];
        const std::size_t to = (group * Radix + bin) * stage.run + element;
        hn::StoreU(result.real, tag, output.real + to);
        hn::StoreU(result.imaginary, tag, output.imaginary + to);
      }
    }
  }
}

template <std::size_t Radix>
void run_radix(const FftStage& stage, SplitComplex input, SplitComplex output) {
  using Wide = hn::ScalableTag<double>;
  const std::int64_t whole = stage.run - stage.run % static_cast<std::int64_t>(hn::Lanes(Wide()));
  if (whole > 0) {
    run_butterflies<Radix, Wide>(stage, input, output, 0, whole);
  }
  if (whole < stage.run) {
    run_butterflies<Radix, hn::CappedTag<double, 1>>(stage, input, output, whole, stage.run);
  }
}

void run_stage(const FftStage& stage, SplitComplex input, SplitComplex output) {
  switch (stage.radix) {
    case 2: return run_radix<2>(stage, input, output);
    case 3: return run_radix<3>(stage, input, output);
    case 4: return run_radix<4>(stage, input, output);
    case 5: return run_radix<5>(stage, input, output);
    default: return run_radix<7>(stage, input, output);
  }
}

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(run_stage);

void run_fft_stage(const FftStage& stage, SplitComplex input, SplitComplex output) {
  HWY_DYNAMIC_DISPATCH(run_stage)(stage, input, output);
}

}  // namespace tenon::cpu
#endif
