// Stride arithmetic and strided views, against values worked out by hand.
#include <doctest/doctest.h>

#include <vector>

#include "tenon/kit/views.hpp"

namespace tenon::kit {
namespace {

using List = std::vector<std::int64_t>;

TEST_CASE("strides of row-major, NHWC and broadcast tensors") {
  CHECK(contiguous_strides(List{2, 3, 4}) == List{12, 4, 1});
  CHECK(contiguous_strides(List{}).empty());
  CHECK(contiguous_strides(List{0, INT64_MAX, INT64_MAX}) == List{0, 0, 0});
  CHECK(channels_last_strides(List{2, 3, 4, 5}) == List{60, 1, 15, 3});
  CHECK(channels_last_strides(List{2, 3, 4}) == List{12, 1, 3});
  CHECK(channels_last_strides(List{2, 3}) == List{3, 1});
  CHECK(broadcast_strides(List{3, 1, 5}, List{7, 8, 9}, 4) == List{0, 7, 0, 9});
  CHECK(permuted(List{10, 20, 30}, List{2, 0, 1}) == List{30, 10, 20});
}

TEST_CASE("axes collapse only where every operand is contiguous across them") {
  const auto collapsed = [](std::vector<StridedAxis<2>> axes) {
    axes.resize(collapse_contiguous_dims<2>(axes));
    List flat;
    for (const auto& [size, strides] : axes) {
      flat.insert(flat.end(), {size, strides[0], strides[1]});
    }
    return flat;
  };
  CHECK(collapsed({{2, {12, 0}}, {1, {99, 99}}, {3, {4, 0}}, {4, {1, 0}}}) == List{24, 1, 0});
  CHECK(collapsed({{2, {12, 0}}, {3, {4, 4}}, {4, {1, 1}}}) == List{2, 12, 0, 12, 1, 1});
  CHECK(collapsed({{2, {-3, 3}}, {3, {-1, 1}}}) == List{6, -1, 1});
  CHECK(collapsed({{1, {5, 6}}}).empty());
}

TEST_CASE("views are sliced, split, permuted and repeated without moving an element") {
  const StridedView matrix = StridedView::contiguous(List{4, 6});
  CHECK(matrix.sliced(1, 5, 3, -2) == StridedView{{4, 3}, {6, -2}, 5});
  CHECK(matrix.sliced(0, 2, 1, INT64_MAX) == StridedView{{1, 6}, {6, 1}, 12});
  CHECK(matrix.unflattened(1, 2) == StridedView{{4, 2, 3}, {6, 3, 1}});
  CHECK(matrix.sliced(0, 1, 2).permuted(List{1, 0}) == StridedView{{6, 2}, {1, 6}, 6});
  CHECK(matrix.sliced(1, 3, 1).broadcast(List{2, 4, 5}) == StridedView{{2, 4, 5}, {0, 6, 0}, 3});
  CHECK(matrix.axes(1, 2) == StridedView{{6}, {1}});
}

}  // namespace
}  // namespace tenon::kit
