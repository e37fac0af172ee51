// Spells attention out for cuDNN. Its engines know one order of operations, so none can be moved or left out.
#include "attention/operations.hpp"

#include <cmath>

namespace tenon::cuda {
namespace {

Descriptor hide_later_keys(OperationGraph& graph, const Descriptor& scores, const kit::StridedView& square) {
  const auto places_along = [&](std::int64_t axis) {
    return graph.pointwise({.mode = CUDNN_POINTWISE_GEN_INDEX, .axis = axis}, {scores},
                           graph.intermediate(square, CUDNN_DATA_INT32));
  };
  const Descriptor is_seen =
      graph.pointwise({CUDNN_POINTWISE_CMP_GE, CUDNN_DATA_BOOLEAN}, {places_along(2), places_along(3)},
                      graph.intermediate(square, CUDNN_DATA_BOOLEAN));
  return graph.pointwise({CUDNN_POINTWISE_BINARY_SELECT}, {scores, graph.scalar(-INFINITY, 4), is_seen},
                         graph.intermediate(square));
}

Descriptor softmax_of(OperationGraph& graph, const Descriptor& scores, const kit::StridedView& square, DType dtype) {
  std::vector<std::int64_t> shape = square.shape;
  shape.back() = 1;
  const kit::StridedView column = kit::StridedView::contiguous(shape);
  const Descriptor peaks = graph.reduction(CUDNN_REDUCE_TENSOR_MAX, scores, graph.intermediate(column));
  const Descriptor lowered = graph.pointwise({CUDNN_POINTWISE_SUB}, {scores, peaks}, graph.intermediate(square));
  const Descriptor weights = graph.pointwise({CUDNN_POINTWISE_EXP}, {lowered}, graph.intermediate(square));
  const Descriptor totals = graph.reduction(CUDNN_REDUCE_TENSOR_ADD, weights, graph.intermediate(column));
  // Nothing reads the log-sum-exp, but without it no engine is offered.
  const Descriptor logarithms = graph.pointwise({CUDNN_POINTWISE_LOG}, {totals}, graph.intermediate(column));
  graph.pointwise({CUDNN_POINTWISE_ADD}, {peaks, logarithms}, graph.intermediate(column));
  return graph.pointwise({CUDNN_POINTWISE_DIV}, {weights, totals}, graph.intermediate(square, cudnn_type(dtype)));
}

}  // namespace

OperationGraph graph_of(const FusedAttention& attention) {
  OperationGraph graph;
  const auto view = [&](std::size_t number) {
    return kit::StridedView{attention.arrays[number].shape, attention.arrays[number].strides};
  };
  const auto operand = [&](std::size_t number) { return graph.operand(number, attention.dtype, view(number)); };
  const kit::StridedView keys = view(FusedAttention::key).permuted({{0, 1, 3, 2}});
  std::vector<std::int64_t> shape = view(FusedAttention::query).shape;
  shape.back() = keys.shape.back();
  const kit::StridedView square = kit::StridedView::contiguous(shape);

  Descriptor scores = graph.intermediate(square);
  graph.matmul(operand(FusedAttention::query), graph.operand(FusedAttention::key, attention.dtype, keys), scores);
  scores =
      graph.pointwise({CUDNN_POINTWISE_MUL}, {scores, graph.scalar(attention.scale, 4)}, graph.intermediate(square));
  if (const auto& bias = attention.bias) {
    const Descriptor addend =
        graph.operand(FusedAttention::bias_operand, attention.dtype, {bias->shape, bias->strides});
    scores = graph.pointwise({CUDNN_POINTWISE_ADD}, {scores, addend}, graph.intermediate(square));
  }
  if (attention.is_causal) {
    scores = hide_later_keys(graph, scores, square);
  }
  graph.matmul(softmax_of(graph, scores, square, attention.dtype), operand(FusedAttention::value),
               operand(FusedAttention::result));
  return graph;
}

}  // namespace tenon::cuda
