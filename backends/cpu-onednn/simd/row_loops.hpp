// Loops that see a whole row of float32 at once, for this processor. A result may be its operand.
#pragma once

#include <cstdint>

namespace tenon::cpu {

struct Normalization {
  const float* scale;
  const float* bias;  ///< May be null.
  float epsilon;
  bool centres;  ///< Whether the mean is subtracted.
};

struct Moments {
  float mean;
  float inverse_deviation;
};

struct Extremes {
  float lowest;
  float highest;
};

struct RowLoops {
  Moments (*normalize)(const float* row, float* result, std::int64_t count, const Normalization& normalization);
  /// Returns false if the result is all NaN, as it is for a row that holds NaN or +infinity, or only -infinity.
  bool (*softmax)(const float* row, float* result, std::int64_t count);
  void (*log_softmax)(const float* row, float* result, std::int64_t count);
  float (*sum)(const float* row, std::int64_t count);
  float (*sum_of_squares)(const float* row, std::int64_t count);
  /// Both are NaN if an element is.
  Extremes (*extremes)(const float* row, std::int64_t count);
};

const RowLoops& row_loops();

}  // namespace tenon::cpu
