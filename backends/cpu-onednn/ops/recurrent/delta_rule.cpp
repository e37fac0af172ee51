#include "ops/recurrent/delta_rule.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/recurrent/delta_rule.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/channel_vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

using namespace channel_vectors;  // NOLINT(google-build-using-namespace)

/// Three arrays of this many vectors, and the four numbers of a row, fill 16 registers.
constexpr int widest = std::min<int>(state_strip / lanes, 4);

HWY_FLATTEN void delta_step(const DeltaStep& given) {
  const DeltaStep step = given;  // The compiler must assume that stores change the caller's.
  for_each_span<widest>(step.columns, [&]<int Vectors, bool Whole>(std::int64_t first) HWY_ATTR {
    const std::int64_t count = step.columns - first;
    Vector update[Vectors];
    Vector answer[Vectors];
    Vector retrieved[Vectors];
    TENON_UNROLL
    for (int index = 0; index < Vectors; ++index) {
      update[index] = load<Whole>(step.update + first + index * lanes, count);
      answer[index] = retrieved[index] = hn::Zero(Floats());
    }
    for (std::int64_t row = 0; row < step.rows; ++row) {
      const Vector decay = hn::Set(Floats(), step.decay[row * step.decay_stride]);
      const Vector key = hn::Set(Floats(), step.key[row]);
      const Vector query = hn::Set(Floats(), step.query[row]);
      const Vector probe = hn::Set(Floats(), step.probe[row]);
      TENON_UNROLL
      for (int index = 0; index < Vectors; ++index) {
        const std::int64_t column = first + index * lanes;
        const Vector old = load<Whole>(step.state + row * step.state_stride + column, count);
        const Vector state = hn::MulAdd(key, update[index], hn::Mul(decay, old));
        store<Whole>(state, step.next_state + row * step.next_stride + column, count);
        answer[index] = hn::MulAdd(query, state, answer[index]);
        retrieved[index] = hn::MulAdd(probe, state, retrieved[index]);
      }
    }
    TENON_UNROLL
    for (int index = 0; index < Vectors; ++index) {
      store<Whole>(answer[index], step.answer + first + index * lanes, count);
      store<Whole>(retrieved[index], step.retrieved + first + index * lanes, count);
    }
  });
}

HWY_FLATTEN void read_state(const float* query, const float* state, std::int64_t stride, std::int64_t rows,
                            std::int64_t columns, float* result) {
  for_each_span<widest>(columns, [&]<int Vectors, bool Whole>(std::int64_t first) HWY_ATTR {
    Vector sums[Vectors];
    TENON_UNROLL
    for (int index = 0; index < Vectors; ++index) {
      sums[index] = hn::Zero(Floats());
    }
    for (std::int64_t row = 0; row < rows; ++row) {
      TENON_UNROLL
      for (int index = 0; index < Vectors; ++index) {
        const Vector values = load<Whole>(state + row * stride + first + index * lanes, columns - first);
        sums[index] = hn::MulAdd(hn::Set(Floats(), query[row]), values, sums[index]);
      }
    }
    TENON_UNROLL
    for (int index = 0; index < Vectors; ++index) {
      store<Whole>(sums[index], result + first + index * lanes, columns - first);
    }
  });
}

const DeltaLoops* delta_loop_table() {
  static constexpr DeltaLoops table{delta_step, read_state};
  return &table;
}

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(delta_loop_table);

const DeltaLoops& delta_loops() { return *HWY_DYNAMIC_DISPATCH(delta_loop_table)(); }

}  // namespace tenon::cpu
#endif
