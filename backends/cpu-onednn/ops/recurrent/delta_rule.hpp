// The recurrence of linear attention, for some columns of one head's state. Columns do not affect each other, so a
// strip of them stays in the first-level cache for a whole prompt.
#pragma once

#include <cstdint>

namespace tenon::cpu {

inline constexpr std::int64_t state_strip = 32;

/// One token: state = decay * state + key x update, where update is the value, or with the delta rule
/// beta * (value - retrieved). Strides count floats.
struct DeltaStep {
  std::int64_t rows;     ///< The size of a key.
  std::int64_t columns;  ///< At most `state_strip`.
  const float* state;
  std::int64_t state_stride;
  float* next_state;  ///< May be `state`.
  std::int64_t next_stride;
  const float* decay;  ///< The factors, not their logarithms.
  std::int64_t decay_stride;
  const float* key;
  const float* update;
  /// The new state is read with both of these while it is in registers.
  const float* query;
  const float* probe;
  float* answer;
  float* retrieved;
};

struct DeltaLoops {
  void (*step)(const DeltaStep& step);
  /// result = query x state.
  void (*read)(const float* query, const float* state, std::int64_t stride, std::int64_t rows, std::int64_t columns,
               float* result);
};

/// For this processor.
const DeltaLoops& delta_loops();

}  // namespace tenon::cpu
