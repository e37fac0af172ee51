// Pairs up the matrices of two stacks.
#include "math/batched_matmul.hpp"

#include <algorithm>

#include "tenon/kit/broadcast.hpp"

namespace tenon::reference::math {
namespace {

kit::Sizes batch_of(kit::Sizes stack) { return stack.first(stack.size() - 2); }

}  // namespace

StackShapes::StackShapes(kit::Sizes left_shape, kit::Sizes right_shape, kit::Sizes output_shape)
    : left(left_shape.begin(), left_shape.end()),
      right(right_shape.begin(), right_shape.end()),
      result(output_shape.begin(), output_shape.end()) {
  if (right.size() == 1) {
    right.push_back(1);
    result.push_back(1);
  }
  if (left.size() == 1) {
    left.insert(left.begin(), 1);
    result.insert(result.end() - 1, 1);
  }
}

template <Wide T>
std::vector<T> multiply_stacks(kit::Host host, const StackShapes& shapes, Elements left, Elements right) {
  MatmulSizes sizes{shapes.left[shapes.left.size() - 2], shapes.left.back(), shapes.right.back()};
  const kit::Broadcast<2> batch(batch_of(shapes.result), {batch_of(shapes.left), batch_of(shapes.right)});
  if (kit::product(batch_of(shapes.right)) == 1) {
    sizes.rows *= batch.count();
    return multiply<T>(host, sizes, {left}, {right});
  }
  std::vector<T> results;
  results.reserve(kit::product(shapes.result));
  for (std::int64_t index = 0; index < batch.count(); ++index) {
    const auto [left_index, right_index] = batch.offsets(index);
    const std::vector<T> result = multiply<T>(host, sizes, {left, left_index * sizes.rows * sizes.inner},
                                              {right, right_index * sizes.inner * sizes.columns});
    results.insert(results.end(), result.begin(), result.end());
  }
  return results;
}

template Doubles multiply_stacks(kit::Host, const StackShapes&, Elements, Elements);
template std::vector<std::uint64_t> multiply_stacks(kit::Host, const StackShapes&, Elements, Elements);

}  // namespace tenon::reference::math
