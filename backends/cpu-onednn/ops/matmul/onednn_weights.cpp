// Brings floats, 8-bit integers and blocks of integers into oneDNN's formats.
#include "ops/matmul/onednn_weights.hpp"

#include <algorithm>
#include <cmath>

#include "layouts/widened.hpp"
#include "onednn/packed_weights.hpp"
#include "ops/matmul_choice.hpp"
#include "tenon/kit/packed.hpp"

namespace tenon::cpu {
namespace {

using onednn::MemoryDesc;
using SharedOnednnWeights = std::shared_ptr<const OnednnWeights>;

/// Settles the format and allocates the data, unless oneDNN would be slow.
bool allocate_for(const DescribeMatMul& describe, OnednnWeights& weights) {
  const onednn::PrimitiveDesc description = describe(weights);
  if (!is_fast(description)) {
    return false;
  }
  weights.format = description.operand(DNNL_ARG_WEIGHTS);
  weights.data = allocate_weights(weights.format.bytes());
  return true;
}

SharedOnednnWeights pack_dense_for_onednn(const ConstantMatrix& matrix, DType packed_type,
                                          const DescribeMatMul& describe) {
  const onednn::Dims sizes{matrix.depth, matrix.columns};
  OnednnWeights weights{MemoryDesc::any(sizes, packed_type)};
  if (!allocate_for(describe, weights)) {
    return nullptr;
  }
  const auto reorder_from = [&](const void* elements, DType dtype) {
    const MemoryDesc stored(sizes, dtype, matrix.is_transposed ? onednn::Dims{1, matrix.depth} : onednn::Dims());
    onednn::reorder(matrix.node.host(), stored, elements, weights.format, weights.data.get());
  };
  const std::byte* const elements = matrix.node.constant_unaligned(matrix.tensor);
  const DType dtype = matrix.tensor.dtype();
  if (dtype == DType::uint8) {
    std::vector<std::byte> shifted(matrix.tensor.count());
    std::transform(elements, elements + shifted.size(), shifted.begin(),
                   [](std::byte weight) { return weight ^ std::byte{0x80}; });
    reorder_from(shifted.data(), DType::int8);
  } else if (dtype == DType::int8 ||
             (dtype == DType::float32 && reinterpret_cast<std::uintptr_t>(elements) % alignof(float) == 0)) {
    reorder_from(elements, dtype);
  } else {
    reorder_from(float_constant(matrix.node, matrix.tensor).data(), DType::float32);
  }
  matrix.node.evict(matrix.tensor);
  return std::make_shared<OnednnWeights>(std::move(weights));
}

/// oneDNN takes whole blocks of 4 or 8 bits, with rows that start on a byte, and zero points that are such integers.
bool suits_onednn(const BlockMatrix& matrix) {
  const auto is_integer = [&](float zero_point) {
    return zero_point >= 0 && zero_point < static_cast<float>(1 << matrix.bits) && zero_point == std::floor(zero_point);
  };
  return matrix.codebook == nullptr && (matrix.bits == 8 || (matrix.bits == 4 && matrix.columns % 2 == 0)) &&
         matrix.depth % matrix.block == 0 && std::ranges::all_of(matrix.zero_points, is_integer);
}

void transpose_integers(const BlockMatrix& matrix, kit::Host host, std::byte* rows) {
  // So many columns fill whole bytes of each row, and their sources stay in the cache.
  constexpr std::int64_t band = 128;
  const std::int64_t stride = matrix.column_bytes();
  host.parallel_for(divide_up(matrix.columns, band), [&](std::int64_t index, int /*worker*/) {
    const std::int64_t end = std::min(matrix.columns, (index + 1) * band);
    for (std::int64_t row = 0; row < matrix.depth; ++row) {
      for (std::int64_t column = index * band; column < end; ++column) {
        kit::store_packed(rows, row * matrix.columns + column, matrix.bits,
                          kit::load_packed(matrix.integers + column * stride, row, matrix.bits));
      }
    }
  });
}

SharedOnednnWeights pack_blocks_for_onednn(const BlockMatrix& matrix, kit::Host host, const DescribeMatMul& describe) {
  if (!suits_onednn(matrix)) {
    return nullptr;
  }
  // oneDNN cannot reorder elements of 4 bits.
  const onednn::Dims sizes{matrix.depth, matrix.columns};
  OnednnWeights weights{
      .format = matrix.bits == 4 ? MemoryDesc::row_major(sizes, DType::uint4) : MemoryDesc::any(sizes, DType::uint8),
      .block = matrix.block};
  if (!allocate_for(describe, weights)) {
    return nullptr;
  }
  if (matrix.bits == 4) {
    transpose_integers(matrix, host, weights.data.get());
  } else {
    onednn::reorder(host, {sizes, DType::uint8, {1, matrix.column_bytes()}}, matrix.integers, weights.format,
                    weights.data.get());
  }
  const std::int64_t blocks = matrix.blocks();
  weights.scales.resize(blocks * matrix.columns);
  weights.zero_points.resize(blocks * matrix.columns, 1U << (matrix.bits - 1));
  for (std::int64_t index = 0; index < blocks * matrix.columns; ++index) {
    const std::int64_t source = index % matrix.columns * blocks + index / matrix.columns;
    weights.scales[index] = matrix.scales[source];
    if (!matrix.zero_points.empty()) {
      weights.zero_points[index] = static_cast<std::uint8_t>(matrix.zero_points[source]);
    }
  }
  return std::make_shared<OnednnWeights>(std::move(weights));
}

}  // namespace

SharedOnednnWeights pack_for_onednn(kit::Node node, const Projection& projection, Arithmetic arithmetic,
                                    const DescribeMatMul& describe) {
  // Our own packings have the format 0.
  const std::uintptr_t format = 1 + static_cast<std::uintptr_t>(arithmetic);
  std::shared_ptr<const void> shared;
  if (projection.pack_blocks) {
    const auto pack = [&](const BlockMatrix& matrix) { return pack_blocks_for_onednn(matrix, node.host(), describe); };
    shared = projection.pack_blocks(node, {format, pack});
  } else {
    const ConstantMatrix matrix = projection.matrix_in(node);
    const DType packed_type = arithmetic == Arithmetic::int8       ? DType::int8
                              : arithmetic == Arithmetic::bfloat16 ? DType::bfloat16
                                                                   : DType::float32;
    WeightKey key = key_of(matrix);
    key[packing_format_entry] = format;
    shared = share_weights(key, [&] { return pack_dense_for_onednn(matrix, packed_type, describe); });
  }
  const auto weights = std::static_pointer_cast<const OnednnWeights>(shared);
  return weights && is_fast(describe(*weights)) ? weights : nullptr;
}

}  // namespace tenon::cpu
