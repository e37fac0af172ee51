// Proofs of order between sizes. False means only that no proof was found.
#pragma once

#include "shape_inference/dim.hpp"

namespace tenon::algebra {

bool proves_at_most(const Dim& left, const Dim& right);
bool proves_less(const Dim& left, const Dim& right);
bool proves_equal(const Dim& left, const Dim& right);
bool proves_unequal(const Dim& left, const Dim& right);

}  // namespace tenon::algebra
