// The padding masks and the causal order of ONNX Runtime's Attention and MultiHeadAttention, as booleans.
#pragma once

#include "graph_building.hpp"

namespace tenon::ort_contrib {

/// A mask of rank 1 begins with the end of each sample's keys. With 2 * batch elements it goes on to their starts.
/// With 3 * batch + 2 it goes on to offsets, which only ONNX Runtime's CUDA kernels read.
inline kit::Tensor keys_in_range(const kit::Builder& builder, kit::Node node, kit::Tensor mask, kit::Tensor keys) {
  const kit::Tensor bounds = builder.cast(mask, DType::int64);
  if (known_rank("the query", node.input(0)) > 0 && node.same_size(mask, 0, node.input(0), 0)) {
    return builder.op("Less", {keys, unsqueeze(builder, bounds, {1, 2, 3})});
  }
  const kit::Tensor batch = builder.op("Shape", {node.input(0)}, {{"end", 1}});
  const kit::Tensor given = builder.op("Shape", {mask});
  const kit::Tensor twice = builder.op("Add", {batch, batch});
  const kit::Tensor has_starts = builder.op("Equal", {given, twice});
  const kit::Tensor has_offsets =
      builder.op("Equal", {given, builder.op("Add", {builder.op("Add", {twice, batch}), builder.integers({2})})});
  // The Reshape refuses any other size.
  const kit::Tensor size = builder.op("Where", {builder.op("Or", {has_starts, has_offsets}), given, batch});
  const kit::Tensor checked = builder.op("Reshape", {bounds, size});
  const kit::Tensor samples = positions(builder, size_of(builder, node.input(0), 0));
  const auto bounds_at = [&](kit::Tensor indices) {
    return unsqueeze(builder, builder.op("Gather", {checked, indices}), {1, 2, 3});
  };
  const kit::Tensor starts = builder.op(
      "Where", {has_starts, bounds_at(builder.op("Sub", {samples, batch})), builder.scalar(std::int64_t{0})});
  return builder.op("And",
                    {builder.op("Less", {keys, bounds_at(samples)}), builder.op("GreaterOrEqual", {keys, starts})});
}

/// Which keys are not padding, as [batch, 1, 1 or queries, keys].
inline kit::Tensor unpadded_keys(const kit::Builder& builder, kit::Node node, kit::Tensor mask, kit::Tensor key_count) {
  const std::int64_t rank = known_rank("the mask", mask);
  if (rank == 1) {
    return keys_in_range(builder, node, mask, positions(builder, key_count));
  }
  if (rank != 2 && rank != 3) {
    kit::unsupported("the mask must have rank 1, 2 or 3, got ", rank);
  }
  const kit::Tensor flags = unsqueeze(builder, mask, rank == 2 ? Integers{1, 2} : Integers{1});
  const kit::Tensor is_set = builder.op("Greater", {flags, builder.scalar(std::int32_t{0})});
  // A single column is a dummy that hides nothing. Any other width must be that of the keys.
  const kit::Tensor is_dummy = builder.op("Equal", {size_of(builder, flags, 3), builder.scalar(std::int64_t{1})});
  return builder.op("Expand", {builder.op("Or", {is_set, is_dummy}), unsqueeze(builder, key_count, {0})});
}

/// What `unidirectional` lets each query see in ONNX Runtime's CPU kernel, as [queries, keys]: the past and the new
/// keys up to its own index, except that the last query sees every key, however many there are.
inline kit::Tensor unidirectional_keys(const kit::Builder& builder, kit::Tensor query_count, kit::Tensor past_count,
                                       kit::Tensor key_count) {
  const kit::Tensor steps = unsqueeze(builder, positions(builder, query_count), {1});
  const kit::Tensor is_last = builder.op("Equal", {plus(builder, steps, builder.scalar(std::int64_t{1})), query_count});
  return builder.op("LessOrEqual", {positions(builder, key_count),
                                    builder.op("Where", {is_last, key_count, plus(builder, steps, past_count)})});
}

}  // namespace tenon::ort_contrib
