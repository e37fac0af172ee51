// Whether two values agree, within the rounding of their element type.
#pragma once

#include <optional>
#include <string>

#include "tenon/tensor.hpp"

namespace tenon::cli {

/// 0 for the types that must be exact.
double default_tolerance(DType dtype);

/// Says how the values differ, or gives nothing if they agree. A float may be off by the tolerance times
/// its expected magnitude, plus a tenth of that times the largest in its tensor. NaN agrees with NaN.
std::optional<std::string> difference(const Value& got, const Value& expected, std::optional<double> tolerance = {});

/// How far a value lies from where it would be at full precision.
struct Movement {
  std::string words;      ///< As in "by up to 0.012, 0.31% of its largest".
  bool is_finite = true;  ///< False if a number became NaN or infinite, or the other way round.
};

Movement movement(const Value& lowered, const Value& full);

}  // namespace tenon::cli
