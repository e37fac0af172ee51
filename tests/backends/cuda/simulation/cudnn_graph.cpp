// Computes what a graph of cuDNN's operations says, from its descriptors alone.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "cudnn_descriptor.hpp"
#include "kernels/elements.hpp"

namespace tenon::simulation {
namespace {

using Integers = std::vector<std::int64_t>;
using Floats = std::vector<float>;

std::int64_t count_of(const Integers& shape, std::size_t first_axis = 0) {
  return std::reduce(shape.begin() + first_axis, shape.end(), std::int64_t{1}, std::multiplies<>());
}

/// The elements of a tensor are held here in the order [N, spatial..., C], whatever its strides.
struct Operand {
  Operand(const CudnnDescriptor& tensor, const CudnnDescriptor& pack)
      : shape(tensor.list<std::int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS)),
        strides(tensor.list<std::int64_t>(CUDNN_ATTR_TENSOR_STRIDES)),
        id(tensor.one<std::int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
        is_virtual(tensor.one<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0) {
    const auto type = tensor.one<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE);
    const DType half = type == CUDNN_DATA_HALF ? DType::float16 : DType::bfloat16;
    memory.dtype = type == CUDNN_DATA_FLOAT ? DType::float32 : half;
    const Integers ids = pack.list<std::int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    if (const auto found = std::ranges::find(ids, id); found != ids.end()) {
      memory.data = pack.list<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(found - ids.begin());
    }
    const std::size_t bytes = byte_size(memory.dtype, offset(count_of(shape) - 1) + 1);
    const auto alignment = tensor.one<std::int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT);
    fits = is_virtual ? memory.data == nullptr : is_on_device(current_device(), memory.data, bytes, alignment);
  }

  std::int64_t offset(std::int64_t position) const {
    std::int64_t total = position % shape[1] * strides[1];
    position /= shape[1];
    for (std::size_t axis = shape.size() - 1; axis >= 2; --axis) {
      total += position % shape[axis] * strides[axis];
      position /= shape[axis];
    }
    return total + position * strides[0];
  }

  Integers shape;
  Integers strides;
  std::int64_t id;
  bool is_virtual;
  cuda::Target memory{};
  bool fits;
};

class Evaluation {
 public:
  Floats read(const Operand& tensor, bool as_tf32 = false) const {
    if (tensor.is_virtual) {
      return virtuals_.at(tensor.id);
    }
    Floats elements(count_of(tensor.shape));
    for (std::int64_t position = 0; position < std::ssize(elements); ++position) {
      const float value = cuda::Source{tensor.memory.data, tensor.memory.dtype}.as_float(tensor.offset(position));
      elements[position] = as_tf32 ? std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & ~0x1FFFU) : value;
    }
    return elements;
  }

  void write(const Operand& tensor, const Floats& elements) {
    if (tensor.is_virtual) {
      virtuals_[tensor.id] = elements;
      return;
    }
    for (std::int64_t position = 0; position < std::ssize(elements); ++position) {
      tensor.memory.set_float(tensor.offset(position), elements[position]);
    }
  }

 private:
  std::map<std::int64_t, Floats> virtuals_;
};

using Step = std::function<void(Evaluation&)>;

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
    const bool is_pointwise = operation.type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR;
    if (!steps.emplace_back(is_pointwise ? pointwise_step(operation, pack, drops_nan)
                                         : convolution_step(operation, pack, uses_tf32))) {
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
