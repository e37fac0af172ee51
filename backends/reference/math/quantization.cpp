// Linear quantization, and quantized matmuls.
#include <algorithm>
#include <cmath>

#include "indices.hpp"
#include "math/batched_matmul.hpp"
#include "math/elementwise.hpp"
#include "math/parts.hpp"
#include "math/rounding.hpp"
#include "math/scalars.hpp"

namespace tenon::reference::math {
namespace {

/// The scale and the zero point that serve each element of the first input.
class Parameters {
 public:
  explicit Parameters(const kit::Call& call)
      : scales_(read_doubles(call.input(1))), zero_points_(read_doubles(call.input(2))) {
    zero_points_.resize(scales_.size());
    if (scales_.size() > 1) {
      const AxisSplit split(call.input(0).shape(), call.node().integer("axis"));
      size_ = split.size;
      inner_ = split.inner;
      block_size_ = call.node().integer("block_size");
      block_count_ = block_size_ > 0 ? call.input(1).size(call.node().integer("axis")) : 0;
    }
  }

  double scale(std::int64_t position) const { return scales_[locate(position)]; }
  double zero_point(std::int64_t position) const { return zero_points_[locate(position)]; }

 private:
  std::int64_t locate(std::int64_t position) const {
    const std::int64_t along = position / inner_ % size_;
    if (block_size_ == 0) {
      return along;
    }
    const std::int64_t outer = position / inner_ / size_;
    return (((outer * block_count_) + (along / block_size_)) * inner_) + (position % inner_);
  }

  Doubles scales_;
  Doubles zero_points_;
  std::int64_t size_ = 1;
  std::int64_t inner_ = 1;
  std::int64_t block_size_ = 0;
  std::int64_t block_count_ = 0;
};

/// An integer is rounded before the zero point is added, and saturates. A float is left for the write to round.
double quantized(double ratio, double zero_point, DType dtype) {
  if (is_float(dtype)) {
    return zero_point == 0 ? ratio : ratio + zero_point;  // Adding 0 would turn -0 into 0.
  }
  const Limits<double> limits = limits_of<double>(dtype);
  return std::clamp(std::nearbyint(ratio) + zero_point, limits.lowest, limits.highest);
}

void quantize(const kit::Call& call) {
  const Parameters parameters(call);
  const auto precision = static_cast<DType>(call.node().integer("precision"));
  for_each_chunk(call, [&](Chunk chunk) {
    Doubles values = read_range<double>(call.input(0), chunk.first, chunk.count);
    for (std::int64_t position = chunk.first; double& value : values) {
      const double ratio = rounded_to(precision, value) / rounded_to(precision, parameters.scale(position));
      value = quantized(rounded_to(precision, ratio), parameters.zero_point(position), call.output().dtype());
      ++position;
    }
    write_rounded(call, chunk.first, values);
  });
}

void dequantize(const kit::Call& call) {
  const Parameters parameters(call);
  for_each_chunk(call, [&](Chunk chunk) {
    Doubles values = read_range<double>(call.input(0), chunk.first, chunk.count);
    for (std::int64_t position = chunk.first; double& value : values) {
      value = (value - parameters.zero_point(position)) * parameters.scale(position);
      ++position;
    }
    write<double>(call.output(), chunk.first, values);
  });
}

/// The specification's steps are in float32, and they decide ties.
void dynamic_quantize(const kit::Call& call) {
  const std::span<const float> values = call.input(0).elements<const float>();
  float lowest = 0;
  float highest = 0;
  for (const float value : values) {
    lowest = std::min(lowest, value);
    highest = std::max(highest, value);
  }
  const float scale = highest == lowest ? 1 : (highest - lowest) / 255;
  const double zero_point = quantized(-lowest / scale, 0, DType::uint8);
  map_elements<double>(call,
                       [=](double x) { return quantized(static_cast<float>(x) / scale, zero_point, DType::uint8); });
  write_all(call.output(1), Doubles{scale});
  write_all(call.output(2), Doubles{zero_point});
}

enum class Along : std::uint8_t { rows, columns };

/// A scale or zero point for each element of a stack of matrices. One that is omitted gives zeros.
Doubles spread(kit::Tensor parameter, Along along, kit::Sizes stack) {
  const std::int64_t count = kit::product(stack);
  if (!parameter) {
    return Doubles(count);
  }
  Integers shape(parameter.shape().begin(), parameter.shape().end());
  if (shape.size() == 1 && along == Along::rows) {
    shape.push_back(1);
  }
  return read_broadcast<double>(parameter, shape, stack, {0, count});
}

struct QuantizedOperand {
  kit::Tensor matrices;
  kit::Tensor zero_point;
};

/// (A - a)(B - b) as (A - a)B - rowsum(A - a)b, which leaves the weights where they lie. Doubles hold it exactly.
Doubles centred_matmul(const kit::Call& call, const StackShapes& shapes, QuantizedOperand left,
                       QuantizedOperand right) {
  Doubles centred = spread(left.zero_point, Along::rows, shapes.left);
  const Doubles elements = read_doubles(left.matrices);
  Integers sums_shape = shapes.left;
  sums_shape.back() = 1;
  Doubles row_sums(kit::product(sums_shape));
  for (std::int64_t index = 0; index < std::ssize(centred); ++index) {
    centred[index] = elements[index] - centred[index];
    row_sums[index / shapes.left.back()] += centred[index];
  }
  Doubles results = multiply_stacks<double>(call.host(), shapes, centred, right.matrices);
  const Doubles sums = read_broadcast<double>(row_sums, sums_shape, shapes.result, {0, std::ssize(results)});
  const Doubles zero_points = spread(right.zero_point, Along::columns, shapes.result);
  for (std::size_t index = 0; index < results.size(); ++index) {
    results[index] -= sums[index] * zero_points[index];
  }
  return results;
}

void integer_matmul(const kit::Call& call) {
  const StackShapes shapes(call.input(0).shape(), call.input(1).shape(), call.output().shape());
  write_all(call.output(),
            centred_matmul(call, shapes, {call.input(0), call.input(2)}, {call.input(1), call.input(3)}));
}

void quantized_matmul(const kit::Call& call) {
  const StackShapes shapes(call.input(0).shape(), call.input(3).shape(), call.output().shape());
  Doubles results = centred_matmul(call, shapes, {call.input(0), call.input(2)}, {call.input(3), call.input(5)});
  const Doubles left_scales = spread(call.input(1), Along::rows, shapes.result);
  const Doubles right_scales = spread(call.input(4), Along::columns, shapes.result);
  const Doubles scales = spread(call.input(6), Along::rows, shapes.result);
  const Doubles zero_points = spread(call.input(7), Along::rows, shapes.result);
  for (std::size_t index = 0; index < results.size(); ++index) {
    const double dequantized = results[index] * left_scales[index] * right_scales[index];
    results[index] = quantized(dequantized / scales[index], zero_points[index], call.output().dtype());
  }
  write_all(call.output(), results);
}

}  // namespace

void add_quantization(kit::Registry& registry) {
  registry.kernel({"", "QuantizeLinear", 2}, quantize);
  registry.kernel({"", "DequantizeLinear", 2}, dequantize);
  registry.kernel({"", "DynamicQuantizeLinear", 2}, dynamic_quantize);
  registry.kernel("MatMulInteger", integer_matmul);
  registry.kernel("QLinearMatMul", quantized_matmul);
}

}  // namespace tenon::reference::math
