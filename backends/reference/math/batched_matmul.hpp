// NumPy's matmul, on stacks of matrices that broadcast.
#pragma once

#include <vector>

#include "matmul.hpp"

namespace tenon::reference::math {

/// The operands and the result of a matmul, with vectors as matrices of one row or one column.
struct StackShapes {
  StackShapes(kit::Sizes left_shape, kit::Sizes right_shape, kit::Sizes output_shape);

  Integers left;
  Integers right;
  Integers result;
};

/// For T double or uint64.
template <Wide T>
std::vector<T> multiply_stacks(kit::Host host, const StackShapes& shapes, Elements left, Elements right);

}  // namespace tenon::reference::math
