// Computes the operations that spell out attention for cuDNN, one by one, on stacks [batch, heads] of matrices.
#include <cmath>
#include <cstdlib>
#include <span>

#include "cudnn_tensor.hpp"

namespace tenon::simulation {
namespace {

/// The values of a tensor, as another of the same rank sees them: its sizes of 1 broadcast, and its heads are shared.
struct Seen {
  const float* row(std::int64_t matrix, std::int64_t index) const {
    const std::int64_t sample = matrix / heads % shape[0];
    const std::int64_t head = matrix % heads / (heads / shape[1]);
    return &values[((sample * shape[1] + head) * shape[2] + index % shape[2]) * shape[3]];
  }

  Floats values;
  Integers shape;
  std::int64_t heads;
};

/// Adds what one row of the result holds, which starts as zeros.
using RowRule = std::function<void(const std::vector<Seen>&, std::int64_t matrix, std::int64_t row, std::span<float>)>;

void multiply_row(const std::vector<Seen>& inputs, std::int64_t matrix, std::int64_t row, std::span<float> result) {
  const float* factors = inputs[0].row(matrix, row);
  const float* right = inputs[1].row(matrix, 0);
  for (std::int64_t term = 0; term < inputs[0].shape[3]; ++term) {
    for (float& sum : result) {
      sum += factors[term] * *right++;
    }
  }
}

RowRule reduction_rule(const CudnnDescriptor& reduction) {
  const bool adds = reduction.one<cudnnReduceTensorOp_t>(CUDNN_ATTR_REDUCTION_OPERATOR) == CUDNN_REDUCE_TENSOR_ADD;
  return [adds](const std::vector<Seen>& inputs, std::int64_t matrix, std::int64_t row, std::span<float> result) {
    const std::span terms(inputs[0].row(matrix, row), inputs[0].shape[3]);
    result[0] = adds ? std::reduce(terms.begin(), terms.end()) : std::ranges::max(terms);
  };
}

float function_value(cudnnPointwiseMode_t mode, float x, float b, float t) {
  switch (mode) {
    case CUDNN_POINTWISE_ADD: return x + b;
    case CUDNN_POINTWISE_SUB: return x - b;
    case CUDNN_POINTWISE_MUL: return x * b;
    case CUDNN_POINTWISE_DIV: return x / b;
    case CUDNN_POINTWISE_EXP: return std::exp(x);
    case CUDNN_POINTWISE_LOG: return std::log(x);
    case CUDNN_POINTWISE_CMP_GE: return x >= b ? 1 : 0;
    case CUDNN_POINTWISE_BINARY_SELECT: return t != 0 ? x : b;
    default: std::abort();
  }
}

RowRule pointwise_rule(const CudnnDescriptor& function) {
  const auto mode = function.one<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
  const auto axis = mode == CUDNN_POINTWISE_GEN_INDEX ? function.one<std::int64_t>(CUDNN_ATTR_POINTWISE_AXIS) : 0;
  return [=](const std::vector<Seen>& inputs, std::int64_t matrix, std::int64_t row, std::span<float> result) {
    const float* starts[3]{};
    std::size_t steps[3]{};
    for (std::size_t index = 0; index < 3; ++index) {
      const Seen& input = inputs[index % inputs.size()];
      starts[index] = input.row(matrix, row);
      steps[index] = input.shape[3] > 1 ? 1 : 0;
    }
    for (std::size_t column = 0; column < result.size(); ++column) {
      result[column] = axis != 0 ? static_cast<float>(axis == 2 ? row : column)
                                 : function_value(mode, starts[0][column * steps[0]], starts[1][column * steps[1]],
                                                  starts[2][column * steps[2]]);
    }
  };
}

}  // namespace

Step attention_step(const CudnnDescriptor& operation, const CudnnDescriptor& pack) {
  std::vector<Operand> tensors;
  for (const CudnnDescriptor::Name name :
       {CUDNN_ATTR_OPERATION_MATMUL_CDESC, CUDNN_ATTR_OPERATION_MATMUL_ADESC, CUDNN_ATTR_OPERATION_MATMUL_BDESC,
        CUDNN_ATTR_OPERATION_REDUCTION_YDESC, CUDNN_ATTR_OPERATION_REDUCTION_XDESC,
        CUDNN_ATTR_OPERATION_POINTWISE_YDESC, CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
        CUDNN_ATTR_OPERATION_POINTWISE_BDESC, CUDNN_ATTR_OPERATION_POINTWISE_TDESC}) {
    if (operation.parts.contains(name) && !tensors.emplace_back(operation.part(name), pack, false).fits) {
      return {};
    }
  }
  RowRule rule = multiply_row;
  if (operation.type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) {
    rule = reduction_rule(operation.part(CUDNN_ATTR_OPERATION_REDUCTION_DESC));
  } else if (operation.type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR) {
    rule = pointwise_rule(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR));
  }
  return [tensors, rule](Evaluation& evaluation) {
    const Integers& shape = tensors[0].shape;
    std::vector<Seen> inputs;
    for (const Operand& tensor : std::span(tensors).subspan(1)) {
      inputs.push_back({evaluation.read(tensor), tensor.shape, shape[1]});
    }
    Floats result(count_of(shape));
    for (std::int64_t row = 0; row * shape[3] < std::ssize(result); ++row) {
      rule(inputs, row / shape[2], row % shape[2], std::span(result).subspan(row * shape[3], shape[3]));
    }
    evaluation.write(tensors[0], result);
  };
}

}  // namespace tenon::simulation
