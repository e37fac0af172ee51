// Turns broadcast batches into as few strided batches as their shapes allow.
#include "matmul/problem.hpp"

#include <algorithm>
#include <limits>

#include "pieces.hpp"
#include "tenon/kit/broadcast.hpp"
#include "tenon/kit/guard.hpp"

namespace tenon::cuda {
namespace {

constexpr std::int64_t largest_size = std::numeric_limits<std::int32_t>::max();
/// Many of the library's kernels give the batch an axis of the grid, which holds no more.
constexpr std::int64_t largest_batch = 65535;

kit::Sizes batch_of(kit::Sizes shape) { return shape.first(shape.size() - std::min<std::size_t>(shape.size(), 2)); }

std::vector<std::int64_t> broadcast(kit::Sizes left, kit::Sizes right) {
  std::vector<std::int64_t> shape(std::max(left.size(), right.size()), 1);
  for (const kit::Sizes operand : {left, right}) {
    std::transform(operand.rbegin(), operand.rend(), shape.rbegin(), shape.rbegin(),
                   [](std::int64_t size, std::int64_t so_far) { return std::max(size, so_far); });
  }
  return shape;
}

}  // namespace

Matmul describe_matmul(kit::Sizes left, kit::Sizes right, bool transposes_left, bool transposes_right) {
  Matmul matmul;
  Matrices& a = matmul.a;
  Matrices& b = matmul.b;
  Matrices& d = matmul.d;
  a = right.size() == 1 ? Matrices{1, right[0]} : Matrices{right.back(), right[right.size() - 2], 0, transposes_right};
  b = {left.back(), left.size() == 1 ? 1 : left[left.size() - 2], 0, transposes_left};
  kit::Sizes left_batch = batch_of(left);
  const kit::Sizes right_batch = batch_of(right);
  // Against one matrix, a batch is just more rows.
  if (const std::int64_t rows = b.columns * kit::product(left_batch);
      kit::product(right_batch) == 1 && rows <= largest_size) {
    b.columns = rows;
    left_batch = {};
  }
  d = {a.is_transposed ? a.columns : a.rows, b.is_transposed ? b.rows : b.columns};
  if (const std::int64_t size = std::max({a.rows, a.columns, b.rows, b.columns}); size > largest_size) {
    kit::unsupported("cuBLASLt takes matrices of up to ", largest_size, " rows and columns, got ", size);
  }
  if (a.rows * a.columns == 0) {
    return matmul;
  }

  const kit::Broadcast<2> walk(broadcast(left_batch, right_batch), {right_batch, left_batch});
  matmul.batch_count = even_piece(walk.run_length(), largest_batch);
  a.batch_stride = walk.step(0) * a.rows * a.columns;
  b.batch_stride = walk.step(1) * b.rows * b.columns;
  d.batch_stride = d.rows * d.columns;
  for (std::int64_t first = 0; first < walk.count(); first += matmul.batch_count) {
    const auto [in_a, in_b] = walk.offsets(first);
    matmul.launches.push_back({in_a * a.rows * a.columns, in_b * b.rows * b.columns, first * d.batch_stride});
  }
  return matmul;
}

}  // namespace tenon::cuda
