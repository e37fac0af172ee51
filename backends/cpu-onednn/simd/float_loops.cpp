// The loops on float32, compiled for each kind of processor.
#include <algorithm>
#include <cmath>

#include "simd/loops.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/float_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// After highway.h, which it needs.
#include <hwy/contrib/math/math-inl.h>

#include "simd/vector_math-inl.hpp"
#include "simd/vector_parts-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

using namespace parts;
using math::at_least;
using math::at_most;

HWY_INLINE Vector splat(float value) { return hn::Set(tag, value); }

/// A function of one array, and of as many of `alpha` and `beta` as it takes.
template <auto Function>
HWY_INLINE Vector call(Vector x, Vector alpha, Vector beta) {
  if constexpr (requires { Function(x); }) {
    return Function(x);
  } else if constexpr (requires { Function(x, alpha); }) {
    return Function(x, alpha);
  } else {
    return Function(x, alpha, beta);
  }
}

template <auto Function>
HWY_FLATTEN void unary(const Arrays& arrays) {
  const auto* x = static_cast<const float*>(arrays.operands[0]);
  auto* result = static_cast<float*>(arrays.result);
  const Vector alpha = splat(arrays.alpha);
  const Vector beta = splat(arrays.beta);
  for_each_part(0, arrays.count,
                [&](auto part) HWY_ATTR { part.store(call<Function>(part.load(x), alpha, beta), result); });
}

template <auto Function>
HWY_FLATTEN void binary(const Arrays& arrays) {
  const auto* x = static_cast<const float*>(arrays.operands[0]);
  const auto* y = static_cast<const float*>(arrays.operands[1]);
  auto* result = static_cast<float*>(arrays.result);
  for_each_part(0, arrays.count, [&](auto part) HWY_ATTR { part.store(Function(part.load(x), part.load(y)), result); });
}

Vector add(Vector x, Vector y) { return hn::Add(x, y); }
Vector subtract(Vector x, Vector y) { return hn::Sub(x, y); }
Vector multiply(Vector x, Vector y) { return hn::Mul(x, y); }
Vector divide(Vector x, Vector y) { return hn::Div(x, y); }
Vector larger(Vector x, Vector y) { return hn::IfThenElse(hn::IsNaN(y), y, at_least(x, y)); }
Vector smaller(Vector x, Vector y) { return hn::IfThenElse(hn::IsNaN(y), y, at_most(x, y)); }

Vector absolute(Vector x) { return hn::Abs(x); }
Vector negative(Vector x) { return hn::Neg(x); }
Vector sign(Vector x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::IfThenZeroElse(hn::Eq(x, splat(0)), hn::CopySign(splat(1), x)));
}
Vector reciprocal(Vector x) { return hn::Div(splat(1), x); }
Vector square_root(Vector x) { return hn::Sqrt(x); }
Vector square(Vector x) { return hn::Mul(x, x); }
Vector cube(Vector x) { return hn::Mul(square(x), x); }
Vector round_down(Vector x) { return hn::Floor(x); }
Vector round_up(Vector x) { return hn::Ceil(x); }
Vector round_to_even(Vector x) { return hn::Round(x); }

Vector clip(Vector x, Vector lowest, Vector highest) { return at_most(at_least(x, lowest), highest); }
Vector relu(Vector x) { return at_least(x, splat(0)); }
Vector leaky_relu(Vector x, Vector slope) { return hn::IfThenElse(hn::Lt(x, splat(0)), hn::Mul(x, slope), x); }
Vector elu(Vector x, Vector alpha) {
  const Vector below_zero = hn::Mul(alpha, math::expm1_bounded(clip(x, splat(-80), splat(0))));
  return hn::IfThenElse(hn::Lt(x, splat(0)), below_zero, x);
}
Vector selu(Vector x, Vector alpha, Vector gamma) { return hn::Mul(gamma, elu(x, alpha)); }
Vector hard_sigmoid(Vector x, Vector slope, Vector offset) {
  return clip(hn::MulAdd(x, slope, offset), splat(0), splat(1));
}
Vector hard_swish(Vector x) { return hn::Mul(x, hard_sigmoid(x, splat(1.0F / 6), splat(0.5F))); }
Vector softsign(Vector x) { return hn::Div(x, hn::Add(hn::Abs(x), splat(1))); }
Vector swish(Vector x, Vector alpha) { return math::times_sigmoid(x, hn::Mul(x, alpha)); }

/// Highway reduces angles accurately up to a bound, and the C library takes the rest.
template <bool IsSine>
Vector circular(Vector x) {
  constexpr float largest_angle = 39000;
  if (HWY_LIKELY(hn::AllTrue(tag, hn::Le(hn::Abs(x), splat(largest_angle))))) {
    return IsSine ? hn::Sin(tag, x) : hn::Cos(tag, x);
  }
  std::array<float, lanes> angles{};
  hn::StoreU(x, tag, angles.data());
  std::ranges::transform(angles, angles.begin(), IsSine ? sinf : cosf);
  return hn::LoadU(tag, angles.data());
}

void power(const Arrays& arrays) {
  const auto* base = static_cast<const float*>(arrays.operands[0]);
  const auto* exponent = static_cast<const float*>(arrays.operands[1]);
  std::transform(base, base + arrays.count, exponent, static_cast<float*>(arrays.result), powf);
}

Loop find_float_loop(std::string_view name) {
  struct Row {
    std::string_view name;
    Loop loop;
  };
  static constexpr auto rows = std::to_array<Row>({
      {"Abs", unary<absolute>},
      {"Add", binary<add>},
      {"Ceil", unary<round_up>},
      {"Clip", unary<clip>},
      {"Cos", unary<circular<false>>},
      {"Cube", unary<cube>},
      {"Div", binary<divide>},
      {"DivByAlpha", unary<divide>},
      {"Elu", unary<elu>},
      {"Erf", unary<math::erf<Vector>>},
      {"Exp", unary<math::exp<Vector>>},
      {"Floor", unary<round_down>},
      {"Gelu", unary<math::gelu<Vector>>},
      {"GeluTanh", unary<math::gelu_tanh<Vector>>},
      {"HardSigmoid", unary<hard_sigmoid>},
      {"HardSwish", unary<hard_swish>},
      {"LeakyRelu", unary<leaky_relu>},
      {"Log", unary<math::log<Vector>>},
      {"Max", binary<larger>},
      {"Min", binary<smaller>},
      {"Mish", unary<math::mish<Vector>>},
      {"Mul", binary<multiply>},
      {"MulByAlpha", unary<multiply>},
      {"Neg", unary<negative>},
      {"PRelu", binary<leaky_relu>},
      {"Pow", power},
      {"Reciprocal", unary<reciprocal>},
      {"Relu", unary<relu>},
      {"Round", unary<round_to_even>},
      {"Selu", unary<selu>},
      {"Sigmoid", unary<math::sigmoid<Vector>>},
      {"Sign", unary<sign>},
      {"Sin", unary<circular<true>>},
      {"Softplus", unary<math::softplus<Vector>>},
      {"Softsign", unary<softsign>},
      {"Sqrt", unary<square_root>},
      {"Square", unary<square>},
      {"Sub", binary<subtract>},
      {"Sum", binary<add>},
      {"Swish", unary<swish>},
      {"Tanh", unary<math::tanh<Vector>>},
  });
  for (const Row& row : rows) {
    if (row.name == name) {
      return row.loop;
    }
  }
  return nullptr;
}

template <typename Byte>
HWY_INLINE auto quantized(Vector x, Vector scale, Vector zero_point) {
  const Vector lowest = hn::Sub(splat(hwy::LowestValue<Byte>()), zero_point);
  const Vector highest = hn::Sub(splat(hwy::HighestValue<Byte>()), zero_point);
  const Vector scaled = hn::Div(x, scale);
  const Vector bounded = hn::IfThenElse(hn::IsNaN(scaled), hn::Neg(zero_point), hn::Clamp(scaled, lowest, highest));
  const auto integers = hn::Add(hn::NearestInt(bounded), hn::NearestInt(zero_point));
  return hn::DemoteTo(hn::Rebind<Byte, decltype(tag)>(), integers);
}

template <typename Byte>
void quantize(const Arrays& arrays) {
  const hn::Rebind<Byte, decltype(tag)> bytes_tag;
  const auto* x = static_cast<const float*>(arrays.operands[0]);
  auto* result = static_cast<Byte*>(arrays.result);
  const std::int64_t count = arrays.count;
  const Vector scale = splat(arrays.alpha);
  const Vector zero_point = splat(arrays.beta);
  std::int64_t index = 0;
  for (; index + lanes <= count; index += lanes) {
    hn::StoreU(quantized<Byte>(hn::LoadU(tag, x + index), scale, zero_point), bytes_tag, result + index);
  }
  if (const auto rest = static_cast<std::size_t>(count - index); rest > 0) {
    hn::StoreN(quantized<Byte>(hn::LoadN(tag, x + index, rest), scale, zero_point), bytes_tag, result + index, rest);
  }
}

template <typename Byte>
void dequantize(const Arrays& arrays) {
  const auto* x = static_cast<const Byte*>(arrays.operands[0]);
  auto* result = static_cast<float*>(arrays.result);
  const Arrays local = arrays;
  for (std::int64_t index = 0; index < local.count; ++index) {
    result[index] = (static_cast<float>(x[index]) - local.beta) * local.alpha;
  }
}

Loop find_quantize_loop(DType to) {
  if (to == DType::int8) {
    return quantize<std::int8_t>;
  }
  return to == DType::uint8 ? quantize<std::uint8_t> : nullptr;
}

Loop find_dequantize_loop(DType from) {
  if (from == DType::int8) {
    return dequantize<std::int8_t>;
  }
  return from == DType::uint8 ? dequantize<std::uint8_t> : nullptr;
}

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(find_float_loop);
HWY_EXPORT(find_quantize_loop);
HWY_EXPORT(find_dequantize_loop);

}  // namespace

Loop float_loop(std::string_view name) { return HWY_DYNAMIC_DISPATCH(find_float_loop)(name); }

Loop quantize_loop(DType to) { return HWY_DYNAMIC_DISPATCH(find_quantize_loop)(to); }

Loop dequantize_loop(DType from) { return HWY_DYNAMIC_DISPATCH(find_dequantize_loop)(from); }

}  // namespace tenon::cpu
#endif
