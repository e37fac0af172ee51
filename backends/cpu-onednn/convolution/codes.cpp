// Rounds floats to codes, and packs codes into words.
#include "convolution/codes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "convolution/codes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "channel_vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::convolution::HWY_NAMESPACE {

using namespace cpu::HWY_NAMESPACE::channel_vectors;  // NOLINT(google-build-using-namespace)

void round_to_codes(const Arrays& arrays) {
  const auto* values = static_cast<const float*>(arrays.operands[0]);
  auto* results = static_cast<float*>(arrays.result);
  const std::int64_t count = arrays.count;
  const Vector step = hn::Set(Floats(), arrays.alpha);
  const Vector inverse = hn::Set(Floats(), 1 / arrays.alpha);
  const Vector lowest = hn::Set(Floats(), arrays.beta);
  const Vector highest = hn::Set(Floats(), arrays.beta + 255);
  for_each_span<1>(count, [&]<int Vectors, bool Whole>(std::int64_t first) HWY_ATTR {
    const Vector steps = hn::Mul(load<Whole>(values + first, count - first), inverse);
    const Vector bounded = hn::IfThenZeroElse(hn::IsNaN(steps), hn::Clamp(steps, lowest, highest));
    store<Whole>(hn::Mul(hn::Round(bounded), step), results + first, count - first);
  });
}

void target_pair_codes(const float* values, std::int64_t count, float step, float* words) {
  const hn::Repartition<std::int16_t, Floats> halves;
  const Vector inverse = hn::Set(Floats(), 1 / step);
  const auto pair = [&](Vector low, Vector high) HWY_ATTR {
    const auto codes =
        hn::OrderedDemote2To(halves, hn::NearestInt(hn::Mul(low, inverse)), hn::NearestInt(hn::Mul(high, inverse)));
    return hn::BitCast(Floats(), codes);
  };
  std::int64_t first = 0;
  for (; first + 2 * lanes <= count; first += 2 * lanes) {
    const Vector paired = pair(hn::LoadU(Floats(), values + first), hn::LoadU(Floats(), values + first + lanes));
    hn::StoreU(paired, Floats(), words + first / 2);
  }
  if (const std::int64_t left = count - first; left > 0) {
    const Vector high = left > lanes ? load<false>(values + first + lanes, left - lanes) : hn::Zero(Floats());
    store<false>(pair(load<false>(values + first, left), high), words + first / 2, left / 2);
  }
}

}  // namespace tenon::cpu::convolution::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu::convolution {

HWY_EXPORT(round_to_codes);
HWY_EXPORT(target_pair_codes);

Activation rounding_to_codes(float step, float lowest) {
  return {[](const Arrays& arrays) { HWY_DYNAMIC_DISPATCH(round_to_codes)(arrays); }, step, lowest};
}

void pair_codes(const float* values, std::int64_t count, float step, float* words) {
  HWY_DYNAMIC_DISPATCH(target_pair_codes)(values, count, step, words);
}

}  // namespace tenon::cpu::convolution
#endif
