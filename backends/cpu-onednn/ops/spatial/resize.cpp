// Resize of the spatial axes, in either layout: blends rows of the input, and then stretches the blend.
#include <algorithm>
#include <array>

#include "base/scratch.hpp"
#include "layouts/image_operands.hpp"
#include "ops/spatial/kernels.hpp"
#include "ops/spatial/resize_taps.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/spatial/resize.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/channel_vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::spatial::HWY_NAMESPACE {

using namespace cpu::HWY_NAMESPACE::channel_vectors;  // NOLINT(google-build-using-namespace)

/// Writes `outputs` runs of `length` floats, each the weighted sum of the runs of `source` that its taps name. A tap
/// of no weight is not read, so that it does not spread an infinity.
void blend_runs(const float* source, const Tap* taps, std::int64_t per_output, std::int64_t outputs,
                std::int64_t length, float* target) {
  for (std::int64_t output = 0; output < outputs; ++output) {
    const std::span own(taps + output * per_output, per_output);
    if (length == 1) {
      float sum = -0.0F;
      for (const Tap& tap : own) {
        sum += tap.weight != 0 ? tap.weight * source[tap.position] : -0.0F;
      }
      target[output] = sum;
      continue;
    }
    for_each_span<4>(length, [&]<int Vectors, bool Whole>(std::int64_t first) HWY_ATTR {
      Vector sums[Vectors];
      TENON_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) {
        sums[vector] = hn::Set(Floats(), -0.0F);
      }
      for (const Tap& tap : own) {
        if (tap.weight == 0) {
          continue;
        }
        TENON_UNROLL
        for (int vector = 0; vector < Vectors; ++vector) {
          const Vector x = load<Whole>(source + tap.position * length + first + vector * lanes, length - first);
          sums[vector] = hn::MulAdd(x, hn::Set(Floats(), tap.weight), sums[vector]);
        }
      }
      TENON_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) {
        store<Whole>(sums[vector], target + output * length + first + vector * lanes, length - first);
      }
    });
  }
}

}  // namespace tenon::cpu::spatial::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu::spatial {
namespace {

HWY_EXPORT(blend_runs);

constexpr std::int64_t floats_per_thread = 16384;
/// Cubic interpolation in depth and height.
constexpr std::size_t most_source_rows = 16;

class Resize final : public kit::Prepared {
 public:
  explicit Resize(const kit::Preparation& preparation) {
    const kit::Tensor input = preparation.input(0);
    if (input.count() == 0 || !keeps_axis(preparation, 0) || !keeps_axis(preparation, 1)) {
      kit::unsupported("resizes only the spatial axes of images that are not empty");
    }
    const std::array axes{&width_, &height_, &depth_};
    for (std::int64_t axis = 2; axis < input.rank(); ++axis) {
      *axes.at(input.rank() - 1 - axis) = resize_taps(preparation, axis);
    }
    const bool has_channels_last = image_arrives_channels_last(preparation, 0) || !layouts_differ(input.shape());
    pixel_floats_ = has_channels_last ? input.size(1) : 1;
    images_ = input.size(0) * input.size(1) / pixel_floats_;
    want_image(preparation, 0, has_channels_last);
    make_image(preparation, has_channels_last);
    ScratchPlan scratch;
    blend_ = scratch.add(width_.input * pixel_floats_, preparation.host().thread_count());
    scratch.request(preparation);
  }

  void run(const kit::Call& call) const override {
    const std::int64_t row_floats = width_.output * pixel_floats_;
    const auto resize_rows = [&](std::int64_t begin, std::int64_t end, int worker) {
      for (std::int64_t row = begin; row < end; ++row) {
        const float* blend = blend_rows(call.input(0).data<float>(), row, blend_.in(call, worker));
        HWY_DYNAMIC_DISPATCH(blend_runs)(blend, width_.taps.data(), width_.per_output, width_.output, pixel_floats_,
                                         call.output().data<float>() + row * row_floats);
      }
    };
    call.host().parallel_ranges(images_ * depth_.output * height_.output, divide_up(floats_per_thread, row_floats),
                                resize_rows);
  }

 private:
  /// Gives an output row before its width is resized: `blend`, or a row of the input if that is all it takes.
  const float* blend_rows(const float* input, std::int64_t row, float* blend) const {
    const std::int64_t image = row / height_.output / depth_.output;
    const Tap* planes = &depth_.taps[row / height_.output % depth_.output * depth_.per_output];
    const Tap* lines = &height_.taps[row % height_.output * height_.per_output];
    std::array<Tap, most_source_rows> taps{};
    std::int64_t count = 0;
    for (const Tap& plane : std::span(planes, depth_.per_output)) {
      for (const Tap& line : std::span(lines, height_.per_output)) {
        taps[count++] = {(image * depth_.input + plane.position) * height_.input + line.position,
                         plane.weight * line.weight};
      }
    }
    const std::int64_t length = width_.input * pixel_floats_;
    if (count == 1) {
      return input + taps[0].position * length;
    }
    HWY_DYNAMIC_DISPATCH(blend_runs)(input, taps.data(), count, 1, length, blend);
    return blend;
  }

  AxisTaps depth_;
  AxisTaps height_;
  AxisTaps width_;
  /// In the dense layout each channel is an image of its own.
  std::int64_t images_ = 0;
  std::int64_t pixel_floats_ = 0;
  ScratchArray<float> blend_;
};

kit::Refusal supports(kit::Node node) {
  const kit::Refusal refusal = refuse_unless_images(node);
  return refusal.empty() ? refuse_resize_modes(node) : refusal;
}

}  // namespace

void add_resize_kernel(kit::Registry& registry) {
  registry.kernel({"", "Resize", 2}, {.supports = supports, .prepare = [](const kit::Preparation& node) {
                                        return std::make_unique<Resize>(node);
                                      }});
}

}  // namespace tenon::cpu::spatial
#endif
