// The cells with their default activations, compiled for each kind of processor.
#include "ops/recurrent/cells.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/recurrent/cells.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/vector_math-inl.hpp"
#include "simd/vector_parts-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

using namespace parts;

template <typename Part>
HWY_INLINE Vector gate(const Units& units, Part part, int index) {
  return part.load(units.gates + index * units.gate_stride);
}

HWY_FLATTEN void plain(const Units& units) {
  for_each_part(0, units.count,
                [&](auto part) HWY_ATTR { part.store(math::tanh(gate(units, part, 0)), units.next_hidden); });
}

HWY_FLATTEN void lstm(const Units& units) {
  for_each_part(0, units.count, [&](auto part) HWY_ATTR {
    const Vector added = math::times_sigmoid(math::tanh(gate(units, part, 3)), gate(units, part, 0));
    part.store(hn::Add(added, math::times_sigmoid(part.load(units.extra), gate(units, part, 2))), units.extra);
  });
  // Two loops have shorter chains of dependent instructions than one.
  for_each_part(0, units.count, [&](auto part) HWY_ATTR {
    part.store(math::times_sigmoid(math::tanh(part.load(units.extra)), gate(units, part, 1)), units.next_hidden);
  });
}

template <bool LinearBeforeReset>
HWY_FLATTEN void gru(const Units& units) {
  for_each_part(0, units.count, [&](auto part) HWY_ATTR {
    Vector candidate = gate(units, part, 2);
    if constexpr (LinearBeforeReset) {
      candidate = hn::Add(candidate, math::times_sigmoid(part.load(units.extra), gate(units, part, 1)));
    }
    candidate = math::tanh(candidate);
    const Vector kept = math::times_sigmoid(hn::Sub(part.load(units.hidden), candidate), gate(units, part, 0));
    part.store(hn::Add(candidate, kept), units.next_hidden);
  });
}

HWY_FLATTEN void gru_reset(const Units& units) {
  for_each_part(0, units.count, [&](auto part) HWY_ATTR {
    part.store(math::times_sigmoid(part.load(units.hidden), gate(units, part, 1)), units.extra);
  });
}

const Cells* cell_table() {
  static constexpr Cells table{plain, lstm, gru<true>, gru_reset, gru<false>};
  return &table;
}

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(cell_table);

const Cells& cells() { return *HWY_DYNAMIC_DISPATCH(cell_table)(); }

}  // namespace tenon::cpu
#endif
