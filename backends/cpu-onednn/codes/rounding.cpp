// Rounds floats to multiples of a step.
#include "codes/rounding.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codes/rounding.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "channel_vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

using namespace channel_vectors;  // NOLINT(google-build-using-namespace)

/// Stores `result(steps)` for each value, where `steps` is how many steps it is from zero, within the range of the
/// codes.
template <typename Result>
HWY_INLINE void map_steps(const Arrays& arrays, const Result& result) {
  const auto* values = static_cast<const float*>(arrays.operands[0]);
  auto* results = static_cast<float*>(arrays.result);
  const std::int64_t count = arrays.count;
  const Vector scale = hn::Set(Floats(), arrays.alpha);
  const Vector lowest = hn::Set(Floats(), arrays.beta);
  const Vector highest = hn::Set(Floats(), arrays.beta + 255);
  for_each_span<1>(count, [&]<int Vectors, bool Whole>(std::int64_t first) HWY_ATTR {
    const Vector steps = hn::Div(load<Whole>(values + first, count - first), scale);
    const Vector bounded = hn::IfThenZeroElse(hn::IsNaN(steps), hn::Clamp(steps, lowest, highest));
    store<Whole>(result(bounded), results + first, count - first);
  });
}

void round_to_codes(const Arrays& arrays) {
  const Vector step = hn::Set(Floats(), arrays.alpha);
  map_steps(arrays, [step](Vector steps) HWY_ATTR { return hn::Mul(hn::Round(steps), step); });
}

void look_up_codes(const Arrays& arrays) {
  const auto* table = static_cast<const float*>(arrays.operands[1]);
  const auto lowest = hn::Set(hn::RebindToSigned<Floats>(), static_cast<std::int32_t>(arrays.beta));
  map_steps(arrays, [table, lowest](Vector steps)
                        HWY_ATTR { return hn::GatherIndex(Floats(), table, hn::Sub(hn::NearestInt(steps), lowest)); });
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(round_to_codes);
HWY_EXPORT(look_up_codes);

Activation rounding_to(Coding coding) {
  return {[](const Arrays& arrays) { HWY_DYNAMIC_DISPATCH(round_to_codes)(arrays); }, coding.step,
          static_cast<float>(-coding.zero)};
}

Activation looking_up(Coding coding, const CodeTable& table) {
  return {[](const Arrays& arrays) { HWY_DYNAMIC_DISPATCH(look_up_codes)(arrays); }, coding.step,
          static_cast<float>(-coding.zero), std::make_shared<CodeTable>(table)};
}

}  // namespace tenon::cpu
#endif
