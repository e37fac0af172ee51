// Computes what a graph of cuDNN's operations on images says, from its descriptors alone.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "cudnn_tensor.hpp"

namespace tenon::simulation {
namespace {

/// Forward, it makes the windows from the image. Its gradient spreads the windows over the image.
struct ConvolutionStep {
  /// The pixel of one image that a tap of a window covers, or -1 in the padding.
  std::int64_t pixel_of(std::int64_t window, std::int64_t tap) const {
    std::int64_t pixel = 0;
    std::int64_t step = 1;
    for (std::size_t axis = image.shape.size() - 1; axis >= 2; --axis) {
      const std::int64_t place = window % windows.shape[axis] * strides[axis - 2] - pads[axis - 2] +
                                 tap % weight.shape[axis] * dilations[axis - 2];
      if (place < 0 || place >= image.shape[axis]) {
        return -1;
      }
      pixel += place * step;
      step *= image.shape[axis];
      window /= windows.shape[axis];
      tap /= weight.shape[axis];
    }
    return pixel;
  }

  void operator()(Evaluation& evaluation) const {
    Floats x = is_forward ? evaluation.read(image, uses_tf32) : Floats(count_of(image.shape));
    Floats y = is_forward ? Floats(count_of(windows.shape)) : evaluation.read(windows, uses_tf32);
    const Floats w = evaluation.read(weight, uses_tf32);
    const std::int64_t filters = weight.shape[0];
    const std::int64_t depth = weight.shape[1];
    const std::int64_t group_filters = filters / (image.shape[1] / depth);
    const std::int64_t taps = count_of(weight.shape, 2);
    const std::int64_t places = count_of(windows.shape, 2);
    for (std::int64_t window = 0; window < windows.shape[0] * places; ++window) {
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        const std::int64_t pixel = pixel_of(window % places, tap);
        const std::int64_t first = (window / places * count_of(image.shape, 2) + pixel) * image.shape[1];
        for (std::int64_t filter = 0; pixel >= 0 && filter < filters; ++filter) {
          float* channels = &x[first + filter / group_filters * depth];
          const float* factors = &w[(filter * taps + tap) * depth];
          float& sum = y[window * filters + filter];
          if (is_forward) {
            sum += std::transform_reduce(factors, factors + depth, channels, 0.0F);
          } else {
            std::transform(factors, factors + depth, channels, channels,
                           [&](float factor, float held) { return held + factor * sum; });
          }
        }
      }
    }
    evaluation.write(is_forward ? windows : image, is_forward ? y : x);
  }

  bool is_forward;
  bool uses_tf32;
  Operand image;
  Operand weight;
  Operand windows;
  Integers strides;
  Integers dilations;
  Integers pads;
};

Step convolution_step(const CudnnDescriptor& operation, const CudnnDescriptor& pack, bool uses_tf32) {
  const bool is_forward = operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR;
  const auto part = [&](CudnnDescriptor::Name forward, CudnnDescriptor::Name backward) -> const CudnnDescriptor& {
    return operation.part(is_forward ? forward : backward);
  };
  const CudnnDescriptor& window = operation.part(is_forward ? CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC
                                                            : CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC);
  const ConvolutionStep step{
      is_forward,
      uses_tf32,
      {part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX), pack},
      {part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W), pack},
      {part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY), pack},
      window.list<std::int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
      window.list<std::int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS),
      window.list<std::int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS)};
  return step.image.fits && step.weight.fits && step.windows.fits ? step : Step();
}

/// A Relu, or a sum whose addend is whole or has one element for each channel.
Step pointwise_step(const CudnnDescriptor& operation, const CudnnDescriptor& pack, bool drops_nan) {
  const CudnnDescriptor& function = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
  const bool adds = function.one<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE) == CUDNN_POINTWISE_ADD;
  const Operand x(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_XDESC), pack);
  const Operand y(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC), pack);
  const Operand b = adds ? Operand(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_BDESC), pack) : x;
  const auto step = [=](Evaluation& evaluation) {
    Floats values = evaluation.read(x);
    const Floats addends = evaluation.read(b);
    for (std::size_t position = 0; position < values.size(); ++position) {
      float& value = values[position];
      const float rectified = drops_nan ? std::fmax(value, 0.0F) : std::max(value, 0.0F);
      value = adds ? value + addends[position % addends.size()] : rectified;
    }
    evaluation.write(y, values);
  };
  return x.fits && y.fits && b.fits ? step : Step();
}

}  // namespace

Work work_of(const CudnnDescriptor& graph, const CudnnDescriptor& pack, bool uses_tf32, bool drops_nan) {
  std::vector<Step> steps;
  for (const CudnnDescriptor& operation : graph.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)) {
    if (is_attention(graph)) {
      steps.push_back(attention_step(operation, pack));
    } else if (operation.type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR) {
      steps.push_back(pointwise_step(operation, pack, drops_nan));
    } else {
      steps.push_back(convolution_step(operation, pack, uses_tf32));
    }
    if (!steps.back()) {
      return {};
    }
  }
  return [steps] {
    Evaluation evaluation;
    for (const Step& step : steps) {
      step(evaluation);
    }
  };
}

}  // namespace tenon::simulation
