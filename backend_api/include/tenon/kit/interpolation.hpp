// Which elements of an image stand around a point, and with what weights: for GridSample, RoiAlign and their like.
// Each function serves one axis, and calls `visit(element, weight)` for each of its taps.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "tenon/kit/host_device.hpp"
#include "tenon/kit/node.hpp"

namespace tenon::kit {

/// The weight of an element by its distance from a point.
struct Filter {
  bool is_cubic = false;
  double coefficient = -0.75;  ///< Of Keys's cubic kernel.

  /// From this distance on, the weight is 0.
  TENON_HOST_DEVICE int radius() const { return is_cubic ? 2 : 1; }

  TENON_HOST_DEVICE double weight(double distance) const {
    const double length = std::abs(distance);
    if (!is_cubic) {
      return std::max(1 - length, 0.0);
    }
    if (length <= 1) {
      return ((((coefficient + 2) * length) - (coefficient + 3)) * length * length) + 1;
    }
    return length < 2 ? coefficient * (length - 1) * (length - 2) * (length - 2) : 0;
  }

  /// The two or four elements around a point, which may lie outside the image. A point that is not finite, or too far
  /// out for any image, has none.
  template <typename Visit>
  TENON_HOST_DEVICE void for_each_tap(double point, const Visit& visit) const {
    if (std::abs(point) < 0x1p60) {
      const auto before = static_cast<std::int64_t>(std::floor(point));
      for (std::int64_t element = before + 1 - radius(); element <= before + radius(); ++element) {
        visit(element, weight(point - static_cast<double>(element)));
      }
    }
  }
};

/// What -1 and 1 of a grid stand for along an axis: the centres of its outermost elements, or their outer edges.
struct GridSpan {
  TENON_HOST_DEVICE GridSpan(std::int64_t size, bool aligns_corners)
      : start(aligns_corners ? 0 : -0.5), length(static_cast<double>(aligns_corners ? size - 1 : size)) {}

  TENON_HOST_DEVICE double to_point(double normalized) const { return start + ((normalized + 1) * length / 2); }
  TENON_HOST_DEVICE double to_normalized(double point) const {
    return length == 0 ? 0 : (2 * (point - start) / length) - 1;
  }
  TENON_HOST_DEVICE double reflect(double point) const {
    return length == 0 ? start : start + std::abs(std::remainder(point - start, 2 * length));
  }

  double start;
  double length;
};

/// The attributes of a GridSample.
class GridSampler {
 public:
  static constexpr int most_taps = 4;

  explicit GridSampler(Node node)
      : filter_{.is_cubic = node.text("mode") == "cubic"},
        is_nearest_(node.text("mode") == "nearest"),
        is_padded_(node.text("padding_mode") != "zeros"),
        reflects_(node.text("padding_mode") == "reflection"),
        aligns_corners_(node.flag("align_corners")) {}

  /// Leaves out the taps that read as zero.
  template <typename Visit>
  TENON_HOST_DEVICE void for_each_tap(double normalized, std::int64_t size, const Visit& visit) const {
    const GridSpan span(size, aligns_corners_);
    const auto padded = [&](double point) {
      return is_padded_ && size > 0
                 ? std::clamp(reflects_ ? span.reflect(point) : point, 0.0, static_cast<double>(size - 1))
                 : point;
    };
    // A cubic filter has each of its taps padded, and the others their point.
    const double point = filter_.is_cubic ? span.to_point(normalized) : padded(span.to_point(normalized));
    filter_.for_each_tap(is_nearest_ ? std::nearbyint(point) : point, [&](std::int64_t element, double weight) {
      element = filter_.is_cubic ? static_cast<std::int64_t>(padded(static_cast<double>(element))) : element;
      if (element >= 0 && element < size) {
        visit(element, weight);
      }
    });
  }

 private:
  Filter filter_;
  bool is_nearest_;
  bool is_padded_;
  bool reflects_;
  bool aligns_corners_;
};

/// One bin of a RoiAlign's region.
struct RoiBin {
  /// Far outside any image, yet safe to convert to an integer.
  static constexpr double farthest_corner = 0x1p40;
  /// A bin that needs more samples over both its axes is a fault in the data, and would take hours.
  static constexpr double most_samples = 0x1p24;

  double start;
  double length;
  double samples;

  /// A sample has two taps, or none if it is over an element outside the image.
  template <typename Visit>
  TENON_HOST_DEVICE void for_each_tap(std::int64_t sample, std::int64_t size, const Visit& visit) const {
    const auto extent = static_cast<double>(size);
    const double point = start + ((static_cast<double>(sample) + 0.5) * length / samples);
    if (size > 0 && point >= -1 && point <= extent) {
      Filter().for_each_tap(std::clamp(point, 0.0, extent - 1),
                            [&](std::int64_t element, double weight) { visit(std::min(element, size - 1), weight); });
    }
  }
};

/// The attributes of a RoiAlign.
struct RoiSampler {
  explicit RoiSampler(Node node)
      : scale(node.real("spatial_scale")),
        sampling_ratio(static_cast<double>(node.integer("sampling_ratio"))),
        is_half_pixel(node.text("coordinate_transformation_mode") == "half_pixel") {}

  /// One of `count` bins between two corners, which have been multiplied by `scale`.
  TENON_HOST_DEVICE RoiBin bin(double first, double last, std::int64_t index, std::int64_t count) const {
    const double step = (is_half_pixel ? last - first : std::max(last - first, 1.0)) / static_cast<double>(count);
    // Rounded as float32 first, so that a bin of 2.0000001 elements gets two samples here as everywhere else.
    const double samples =
        sampling_ratio > 0 ? sampling_ratio : std::max<double>(std::ceil(static_cast<float>(step)), 0);
    return {first - (is_half_pixel ? 0.5 : 0) + (static_cast<double>(index) * step), step, samples};
  }

  double scale;
  double sampling_ratio;
  bool is_half_pixel;
};

}  // namespace tenon::kit
