// Transcendental functions on Highway vectors of float32, compiled once per target: include it after highway.h.
// Each is within a few units in the last place unless it says otherwise, and passes NaN through.
#if defined(TENON_CPU_VECTOR_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_CPU_VECTOR_MATH_INL
#undef TENON_CPU_VECTOR_MATH_INL
#else
#define TENON_CPU_VECTOR_MATH_INL
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <limits>

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE::math {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr float log2_e = 1.44269504F;
/// Adding this rounds a small number to an integer, which then sits in the low bits of the sum.
inline constexpr float rounding_shift = 12582912.0F;

template <typename V>
HWY_INLINE V splat(float value) {
  return hn::Set(hn::DFromV<V>(), value);
}

/// Highway leaves Max and Min of NaN to the processor. These two return NaN for an `x` that is NaN.
template <typename V>
HWY_INLINE V at_least(V x, V lowest) {
  return hn::IfThenElse(hn::Lt(x, lowest), lowest, x);
}

template <typename V>
HWY_INLINE V at_most(V x, V highest) {
  return hn::IfThenElse(hn::Gt(x, highest), highest, x);
}

/// The coefficients start with the constant term. Those in this file are weighted minimax fits.
template <typename V, typename... Higher>
HWY_INLINE V polynomial(V x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat<V>(constant);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat<V>(constant));
  }
}

/// 2^n for n + rounding_shift + 127 in `biased`, with n in [-126, 127]. An n of -127 gives 0.
template <typename V>
HWY_INLINE V power_of_two(V biased) {
  const hn::DFromV<V> floats;
  const hn::RebindToUnsigned<decltype(floats)> words;
  return hn::BitCast(floats, hn::ShiftLeft<23>(hn::BitCast(words, biased)));
}

/// exp(x - whole * ln 2) - 1, for the integer `whole` that is nearest to x / ln 2.
template <typename V>
HWY_INLINE V reduced_expm1(V x, V whole) {
  const V coarse = hn::NegMulAdd(whole, splat<V>(0.693145752F), x);
  const V rest = hn::NegMulAdd(whole, splat<V>(1.42860677e-6F), coarse);
  const V series = polynomial(rest, 0.5F, 0.166665435F, 0.0416662805F, 0.00836660154F, 0.0013946481F);
  return hn::MulAdd(series, hn::Mul(rest, rest), rest);
}

/// 2^x for x <= 0, with results below the normal range flushed to zero.
template <typename V>
HWY_INLINE V exp2_nonpositive(V x) {
  const V bias = splat<V>(rounding_shift + 127);
  const V clamped = at_least(x, splat<V>(-127.0F));
  const V biased = hn::Add(clamped, bias);
  const V rest = hn::Sub(clamped, hn::Sub(biased, bias));
  const V series = polynomial(rest, 1.0F, 0.693147004F, 0.240222424F, 0.0555073358F, 0.00967151299F, 0.00132647261F);
  return hn::Mul(series, power_of_two(biased));
}

template <typename V>
HWY_INLINE V exp(V x) {
  const V clamped = at_most(at_least(x, splat<V>(-104.0F)), splat<V>(89.0F));
  const V bias = splat<V>(rounding_shift + 127);
  const V whole = hn::Sub(hn::MulAdd(clamped, splat<V>(log2_e), bias), bias);
  const V fraction = hn::Add(reduced_expm1(clamped, whole), splat<V>(1.0F));
  // Scaling in two halves reaches the subnormal numbers and infinity.
  const V first = hn::MulAdd(whole, splat<V>(0.5F), bias);
  const V second = hn::Add(hn::Sub(whole, hn::Sub(first, bias)), bias);
  return hn::Mul(hn::Mul(fraction, power_of_two(first)), power_of_two(second));
}

/// exp(x) - 1 for x in [-87, 87].
template <typename V>
HWY_INLINE V expm1_bounded(V x) {
  const V bias = splat<V>(rounding_shift + 127);
  const V biased = hn::MulAdd(x, splat<V>(log2_e), bias);
  const V scale = power_of_two(biased);
  return hn::MulAdd(reduced_expm1(x, hn::Sub(biased, bias)), scale, hn::Sub(scale, splat<V>(1.0F)));
}

template <typename V>
HWY_INLINE V log(V x) {
  const hn::DFromV<V> floats;
  const hn::RebindToSigned<decltype(floats)> integers;
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const auto subnormal = hn::Lt(x, splat<V>(std::numeric_limits<float>::min()));
  const auto bits = hn::BitCast(integers, hn::IfThenElse(subnormal, hn::Mul(x, splat<V>(0x1p23F)), x));
  // x = mantissa * 2^exponent, with the mantissa between sqrt(1/2) and sqrt(2).
  const auto exponent = hn::ShiftRight<23>(hn::Sub(bits, hn::BitCast(integers, splat<V>(0.707106781F))));
  const V mantissa = hn::BitCast(floats, hn::Sub(bits, hn::ShiftLeft<23>(exponent)));
  const V whole = hn::Sub(hn::ConvertTo(floats, exponent), hn::IfThenElseZero(subnormal, splat<V>(23.0F)));
  const V ratio = hn::Div(hn::Sub(mantissa, splat<V>(1.0F)), hn::Add(mantissa, splat<V>(1.0F)));
  const V series = polynomial(hn::Mul(ratio, ratio), 2.0F, 0.666667759F, 0.399774432F, 0.29874596F);
  V result = hn::MulAdd(whole, splat<V>(0.693147181F), hn::Mul(ratio, series));
  result = hn::IfThenElse(hn::Lt(x, splat<V>(infinity)), result, x);
  result = hn::IfThenElse(hn::Eq(x, hn::Zero(floats)), splat<V>(-infinity), result);
  return hn::IfThenElse(hn::Lt(x, hn::Zero(floats)), hn::NaN(floats), result);
}

template <typename V>
HWY_INLINE V tanh(V x) {
  const V magnitude = at_most(hn::Abs(x), splat<V>(10.0F));
  const V grown = expm1_bounded(hn::Add(magnitude, magnitude));
  return hn::CopySignToAbs(hn::Div(grown, hn::Add(grown, splat<V>(2.0F))), x);
}

/// numerator / (1 + exp(-x)), where a quotient below 1e-38 of the numerator may be zero.
template <typename V>
HWY_INLINE V times_sigmoid(V numerator, V x) {
  return hn::Div(numerator, hn::Add(exp(hn::Neg(x)), splat<V>(1.0F)));
}

template <typename V>
HWY_INLINE V sigmoid(V x) {
  return times_sigmoid(splat<V>(1.0F), x);
}

template <typename V>
HWY_INLINE V silu(V x) {
  return times_sigmoid(x, x);
}

/// log(1 + exp(x))
template <typename V>
HWY_INLINE V softplus(V x) {
  const V small = exp(hn::Neg(hn::Abs(x)));
  const V sum = hn::Add(small, splat<V>(1.0F));
  const V rounded_away = hn::Sub(small, hn::Sub(sum, splat<V>(1.0F)));
  return hn::Add(hn::Add(log(sum), hn::Div(rounded_away, sum)), at_least(x, splat<V>(0.0F)));
}

/// x * tanh(softplus(x))
template <typename V>
HWY_INLINE V mish(V x) {
  const V grown = exp(at_most(x, splat<V>(20.0F)));
  const V numerator = hn::Mul(grown, hn::Add(grown, splat<V>(2.0F)));
  return hn::Mul(x, hn::Div(numerator, hn::Add(numerator, splat<V>(2.0F))));
}

template <typename V>
HWY_INLINE V erf(V x) {
  const V magnitude = at_most(hn::Abs(x), splat<V>(4.0F));
  const V series = polynomial(hn::Mul(magnitude, magnitude), 0.128379151F, -0.376125574F, 0.112825245F, -0.0267939549F,
                              0.00503587211F, -0.000622242282F);
  const V log2_tail = polynomial(magnitude, -0.000208052792F, -1.62720037F, -0.918738008F, -0.15040125F, 0.0322890021F,
                                 -0.00444638031F, 0.000288396724F);
  const V near_zero = hn::MulAdd(series, magnitude, magnitude);
  const V far_out = hn::Sub(splat<V>(1.0F), exp2_nonpositive(log2_tail));
  return hn::CopySignToAbs(hn::IfThenElse(hn::Lt(magnitude, splat<V>(0.875F)), near_zero, far_out), x);
}

/// x * (1 + erf(x / sqrt 2)) / 2. Like that formula in float32, it has an absolute error of 1e-7 below -1.
template <typename V>
HWY_INLINE V gelu(V x) {
  const V magnitude = hn::Abs(x);
  const V tail =
      exp2_nonpositive(polynomial(magnitude, -1.0F, -1.15111065F, -0.459148586F, -0.052703876F, 0.00738909189F,
                                  -0.000397676951F, -7.6193377e-05F, 1.62621964e-05F, -9.4012654e-07F));
  return hn::Mul(x, hn::IfNegativeThenElse(x, tail, hn::Sub(splat<V>(1.0F), tail)));
}

/// x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))) / 2
template <typename V>
HWY_INLINE V gelu_tanh(V x) {
  return times_sigmoid(x, hn::Mul(x, polynomial(hn::Mul(x, x), 1.59576912F, 0.0713548163F)));
}

}  // namespace tenon::cpu::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
