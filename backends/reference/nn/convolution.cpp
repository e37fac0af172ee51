// The convolutions, each as a matmul of the weights with patches of the input.
#include <algorithm>
#include <cmath>
#include <functional>

#include "elements.hpp"
#include "matmul.hpp"
#include "nn/interpolation.hpp"
#include "nn/kernels.hpp"
#include "nn/window.hpp"

namespace tenon::reference::nn {
namespace {

/// Bounds the memory for patches, whatever the size of the image.
constexpr std::int64_t most_patch_elements = 1 << 20;

/// The window at one place, over the channels of one group of one sample.
struct Patch {
  std::int64_t sample;
  std::int64_t first_channel;
  std::int64_t channels;
  std::int64_t place;
};

/// Fills in a patch's elements, channel by channel and within that tap by tap.
using ReadPatch = std::function<void(const Patch&, std::span<double>)>;

Window window_of(const kit::Call& call) {
  return {call.node(), spatial_sizes(call.input(0)), spatial_sizes(call.output())};
}

/// The output's elements, before any bias.
Doubles weigh_patches(const kit::Call& call, const Window& window, Elements weight, const ReadPatch& read_patch) {
  const kit::Tensor output = call.output();
  const std::int64_t groups = call.node().integer("group");
  const std::int64_t channels = call.input(0).size(1) / groups;
  const std::int64_t filters = output.size(1) / groups;
  const std::int64_t length = channels * window.tap_count();
  const std::int64_t places = window.place_count();
  Doubles result(output.count());
  if (length == 0) {
    return result;
  }
  const std::int64_t block = std::max<std::int64_t>(most_patch_elements / length, 1);
  for (std::int64_t part = 0; part < output.size(0) * groups; ++part) {
    const std::int64_t group = part % groups;
    for (std::int64_t first = 0; first < places; first += block) {
      const std::int64_t count = std::min(block, places - first);
      Doubles patches(count * length);
      call.host().parallel_ranges(count, 256, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
        for (std::int64_t index = begin; index < end; ++index) {
          read_patch({part / groups, group * channels, channels, first + index},
                     std::span(patches).subspan(index * length, length));
        }
      });
      const Doubles sums = multiply<double>(call.host(), {filters, length, count}, {weight, group * filters * length},
                                            {patches, 0, true});
      for (std::int64_t filter = 0; filter < filters; ++filter) {
        std::copy_n(&sums[filter * count], count, &result[(((part * filters) + filter) * places) + first]);
      }
    }
  }
  return result;
}

Doubles convolve(const kit::Call& call, const Doubles& input, Elements weight) {
  const Window window = window_of(call);
  const std::int64_t image_size = window.image_size();
  return weigh_patches(call, window, weight, [&](const Patch& patch, std::span<double> elements) {
    Integers offsets(window.tap_count());
    window.locate_taps(patch.place, offsets);
    std::int64_t plane = (patch.sample * call.input(0).size(1)) + patch.first_channel;
    for (auto element = elements.begin(); element != elements.end(); ++plane) {
      for (const std::int64_t offset : offsets) {
        *element++ = offset < 0 ? 0 : input[(plane * image_size) + offset];
      }
    }
  });
}

/// Combines each value with the parameter of its position along `axis`, or with the only one. With none, does nothing.
template <typename Combine>
Doubles along(kit::Sizes shape, std::int64_t axis, Doubles values, kit::Tensor parameter, const Combine& combine) {
  const Doubles parameters = read_doubles(parameter);
  const std::int64_t run = kit::product(shape.subspan(axis + 1));
  for (std::size_t position = 0; position < values.size() && !parameters.empty(); ++position) {
    values[position] = combine(values[position], parameters[position / run % parameters.size()]);
  }
  return values;
}

Doubles add_bias(const kit::Call& call, Doubles sums, kit::Tensor bias) {
  return along(call.output().shape(), 1, std::move(sums), bias, std::plus());
}

void conv(const kit::Call& call) {
  write_all(call.output(), add_bias(call, convolve(call, read_doubles(call.input(0)), call.input(1)), call.input(2)));
}

Doubles less_zero_point(kit::Tensor quantized, kit::Tensor zero_point) {
  return along(quantized.shape(), 0, read_doubles(quantized), zero_point, std::minus());
}

void conv_integer(const kit::Call& call) {
  const Doubles weight = less_zero_point(call.input(1), call.input(3));
  write_all(call.output(), convolve(call, less_zero_point(call.input(0), call.input(2)), weight));
}

void qlinear_conv(const kit::Call& call) {
  const Doubles weight = less_zero_point(call.input(3), call.input(5));
  const Doubles sums = convolve(call, less_zero_point(call.input(0), call.input(2)), weight);
  const double scale = read_one<double>(call.input(1)) / read_one<double>(call.input(6));
  const auto zero_point = read_one<double>(call.input(7));
  const double lowest = is_signed(call.output().dtype()) ? -128 : 0;
  const auto quantize = [&](double sum, double weight_scale) {
    return std::clamp(std::nearbyint(sum * weight_scale * scale) + zero_point, lowest, lowest + 255);
  };
  write_all(call.output(),
            along(call.output().shape(), 1, add_bias(call, sums, call.input(8)), call.input(4), quantize));
}

void deform_conv(const kit::Call& call) {
  const Window window = window_of(call);
  const Doubles input = read_doubles(call.input(0));
  const Doubles shifts = read_doubles(call.input(2));
  const Doubles mask = read_doubles(call.input(4));
  const std::int64_t channels = call.input(0).size(1);
  const std::int64_t offset_groups = call.node().integer("offset_group");
  const std::int64_t rank = std::ssize(window.image());
  const std::int64_t places = window.place_count();
  const auto read_patch = [&](const Patch& patch, std::span<double> elements) {
    const Index corner = index_of(patch.place, window.places());
    auto element = elements.begin();
    for (std::int64_t channel = patch.first_channel; channel < patch.first_channel + patch.channels; ++channel) {
      const std::int64_t plane = (patch.sample * channels) + channel;
      std::int64_t row = plane / (channels / offset_groups) * window.tap_count();
      for (const Index& tap : Indices(window.kernel())) {
        Neighbours neighbours{{0, mask.empty() ? 1 : mask[(row * places) + patch.place]}};
        for (std::int64_t axis = 0; axis < rank; ++axis) {
          const double point = static_cast<double>(window.coordinate(axis, corner[axis], tap[axis])) +
                               shifts[(((row * rank) + axis) * places) + patch.place];
          const std::int64_t size = window.image()[axis];
          neighbours = extend(neighbours, inside(linear_neighbours(point), size), size);
        }
        *element++ = interpolate(input, plane * window.image_size(), neighbours);
        ++row;
      }
    }
  };
  write_all(call.output(), add_bias(call, weigh_patches(call, window, call.input(1), read_patch), call.input(3)));
}

/// Adds columns of shape [planes, taps, places] to the elements of the images that each tap falls on.
template <Wide T>
void scatter(const Window& window, const std::vector<T>& columns, std::span<T> images) {
  const std::int64_t taps = window.tap_count();
  const std::int64_t places = window.place_count();
  const std::int64_t image_size = window.image_size();
  Integers offsets(taps);
  for (std::int64_t place = 0; place < places; ++place) {
    window.locate_taps(place, offsets);
    for (std::int64_t plane = 0; plane < std::ssize(images) / image_size; ++plane) {
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        if (offsets[tap] >= 0) {
          images[(plane * image_size) + offsets[tap]] += columns[(((plane * taps) + tap) * places) + place];
        }
      }
    }
  }
}

void conv_transpose(const kit::Call& call) {
  const kit::Tensor input = call.input(0);
  const kit::Tensor weight = call.input(1);
  const Window window(call.node(), spatial_sizes(call.output()), spatial_sizes(input));
  const std::int64_t groups = call.node().integer("group");
  const MatmulSizes sizes{weight.size(1) * window.tap_count(), input.size(1) / groups, window.place_count()};
  const std::int64_t part_size = weight.size(1) * window.image_size();
  Doubles result(call.output().count());
  for (std::int64_t part = 0; part < input.size(0) * groups; ++part) {
    const Doubles columns =
        multiply<double>(call.host(), sizes, {weight, part % groups * sizes.inner * sizes.rows, true},
                         {input, part * sizes.inner * sizes.columns});
    scatter(window, columns, std::span(result).subspan(part * part_size, part_size));
  }
  write_all(call.output(), add_bias(call, std::move(result), call.input(2)));
}

void col2im(const kit::Call& call) {
  const Window window(call.node(), spatial_sizes(call.output()), call.node().integers("block_counts"));
  with_wrapping_type(call.output().dtype(), [&]<Wide T>(T /*zero*/) {
    std::vector<T> images(call.output().count());
    scatter<T>(window, read_all<T>(call.input(0)), images);
    write_all(call.output(), images);
  });
}

void causal_conv_with_state(const kit::Call& call) {
  const kit::Tensor input = call.input(0);
  const std::int64_t length = input.size(2);
  const std::int64_t taps = call.input(1).size(2);
  const std::int64_t dilation = call.node().integer("dilation");
  const std::int64_t kept = (taps - 1) * dilation;
  const Doubles weight = read_doubles(call.input(1));
  const Doubles bias = read_doubles(call.input(2));
  const bool is_activated = call.node().text("activation") != "none";
  Doubles output;
  Doubles state;
  for (std::int64_t lane = 0; lane < input.size(0) * input.size(1); ++lane) {
    const std::int64_t channel = lane % input.size(1);
    Doubles history = call.input(3) ? read_range<double>(call.input(3), lane * kept, kept) : Doubles(kept);
    const Doubles fresh = read_range<double>(input, lane * length, length);
    history.insert(history.end(), fresh.begin(), fresh.end());
    for (std::int64_t step = 0; step < length; ++step) {
      double sum = bias.empty() ? 0 : bias[channel];
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        sum += weight[(channel * taps) + tap] * history[step + (tap * dilation)];
      }
      output.push_back(is_activated ? sum / (1 + std::exp(-sum)) : sum);
    }
    state.insert(state.end(), history.begin() + length, history.end());
  }
  write_all(call.output(0), output);
  write_all(call.output(1), state);
}

}  // namespace

void add_convolution_kernels(kit::Registry& registry) {
  registry.kernel("Conv", conv);
  registry.kernel("ConvInteger", conv_integer);
  registry.kernel("QLinearConv", qlinear_conv);
  registry.kernel("DeformConv", deform_conv);
  registry.kernel("ConvTranspose", conv_transpose);
  registry.kernel("Col2Im", col2im);
  registry.kernel({"", "CausalConvWithState", 2}, causal_conv_with_state);
}

}  // namespace tenon::reference::nn
