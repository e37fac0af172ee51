// One element of a tensor of any numeric type.
#pragma once

#include <cstdint>

#include "tenon/tensor.hpp"

namespace tenon::testing {

/// Holds every 64-bit integer and every double exactly.
using Number = long double;

Number element(const Tensor& tensor, std::int64_t index);
void set_element(const Tensor& tensor, std::int64_t index, Number value);

}  // namespace tenon::testing
