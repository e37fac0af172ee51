// Fits convolutions and their weights to cuDNN.
#include "convolution/problem.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <limits>
#include <numeric>

#include "kernels/elements.hpp"
#include "pieces.hpp"
#include "tenon/kit/guard.hpp"

namespace tenon::cuda {
namespace {

constexpr std::int64_t most_elements = std::numeric_limits<std::int32_t>::max();

void add_unit_height(Convolution& convolution) {
  for (auto* shape : {&convolution.input, &convolution.weight, &convolution.output}) {
    shape->insert(shape->begin() + 2, 1);
  }
  for (auto* steps : {&convolution.strides, &convolution.dilations}) {
    steps->insert(steps->begin(), 1);
  }
  for (auto* pads : {&convolution.pads_before, &convolution.pads_after}) {
    pads->insert(pads->begin(), 0);
  }
}

/// The pad at an axis's end only decides how many windows there are. On most cards, no engine but the last resort takes
/// unequal pads in float32.
void settle_pad(Convolution& convolution, std::size_t axis) {
  std::int64_t& size = convolution.image()[axis + 2];
  const std::int64_t windows = (convolution.is_transposed ? convolution.input : convolution.output)[axis + 2];
  std::int64_t& before = convolution.pads_before[axis];
  std::int64_t& after = convolution.pads_after[axis];
  if (std::max({before, after, convolution.strides[axis], convolution.dilations[axis]}) > most_elements) {
    kit::unsupported("cuDNN takes pads, strides and dilations of up to ", most_elements);
  }
  const std::int64_t reach = (convolution.weight[axis + 2] - 1) * convolution.dilations[axis] + 1;
  const auto fits = [&](std::int64_t pad) {
    const std::int64_t room = size + before + pad - reach;
    return room >= 0 && room / convolution.strides[axis] + 1 == windows;
  };
  if (fits(before)) {
    after = before;
  } else if (!fits(after)) {
    kit::unsupported("cuDNN needs an output_padding below the stride, which is ", convolution.strides[axis]);
  }
  size += std::abs(after - before);
  before = after = std::min(before, after);
  if (before < 0) {
    kit::unsupported("cuDNN takes no negative pads");
  }
}

/// It is rounded, since margins could make it overflow.
double rough_count(kit::Sizes shape) { return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<>()); }

void settle_pads(Convolution& convolution) {
  constexpr double small_image = 1 << 22;
  const double most_padded =
      4 * std::max({rough_count(convolution.input), rough_count(convolution.output), small_image});
  for (std::size_t axis = 0; axis < convolution.strides.size(); ++axis) {
    settle_pad(convolution, axis);
  }
  if (rough_count(convolution.image()) > most_padded) {
    kit::unsupported("with its unequal pads, the image would be many times as large");
  }
}

void cut_batch(Convolution& convolution) {
  const std::int64_t batch = convolution.input[0];
  const std::int64_t input_image = kit::product(convolution.input) / batch;
  const std::int64_t output_image = kit::product(convolution.output) / batch;
  if (const std::int64_t largest = std::max({input_image, output_image, kit::product(convolution.weight)});
      largest > most_elements) {
    kit::unsupported("cuDNN takes an image or a weight of up to ", most_elements, " elements, got ", largest);
  }
  const std::int64_t piece = even_piece(batch, most_elements / std::max(input_image, output_image));
  convolution.input[0] = piece;
  convolution.output[0] = piece;
  if (piece < batch) {
    const std::size_t step = byte_size(convolution.dtype, piece * std::gcd(input_image, output_image));
    convolution.alignment = std::gcd(convolution.alignment, static_cast<std::int64_t>(step));
  }
}

}  // namespace

Convolution fit_to_cudnn(Convolution convolution) {
  if (convolution.strides.size() == 1) {
    add_unit_height(convolution);
  }
  settle_pads(convolution);
  cut_batch(convolution);
  return convolution;
}

std::vector<std::byte> pack_channels_last(const std::byte* weight, kit::Sizes shape, DType dtype, DType packed_type) {
  const std::size_t width = byte_size(dtype, 1);
  const std::int64_t channels = shape[1];
  const std::int64_t taps = kit::product(shape.subspan(2));
  std::vector<std::byte> packed(byte_size(packed_type, kit::product(shape)));
  for (std::int64_t filter = 0; filter < shape[0]; ++filter) {
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        const std::int64_t place = (filter * taps + tap) * channels + channel;
        if (packed_type == dtype) {
          std::memcpy(&packed[place * width], weight, width);
        } else {
          float element = 0;
          std::memcpy(&element, weight, sizeof element);
          Target{packed.data(), packed_type}.set_float(place, element);
        }
        weight += width;
      }
    }
  }
  return packed;
}

}  // namespace tenon::cuda
