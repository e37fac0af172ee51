// Which inputs each output of a Resize reads along one axis, and with what weights.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "tenon/kit/interpolation.hpp"

namespace tenon::kit {

/// The scale is kept as a fraction, and each coordinate takes one division, so that a point that lies on an element, or
/// halfway between two, is found there exactly.
class ResizedAxis {
 public:
  /// An axis that a tensor lacks.
  ResizedAxis() = default;

  /// The one at `index` among the node's `axes`. Its sizes are known.
  ResizedAxis(Node node, std::size_t index)
      : input_size_(node.input(0).size(node.integers("axes")[index])),
        output_size_(node.output().size(node.integers("axes")[index])),
        numerator_(static_cast<double>(node.integers("scale_numerators")[index])),
        denominator_(static_cast<double>(node.integers("scale_denominators")[index])),
        width_(node.flag("antialias") ? std::max(denominator_ / numerator_, 1.0) : 1),
        filter_{node.text("mode") == "cubic", node.real("cubic_coeff_a")},
        transform_(choice<Transform>(node.text("coordinate_transformation_mode"),
                                     {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                      "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
        rounding_(
            choice<Rounding>(node.text("nearest_mode"), {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        is_nearest_(node.text("mode") == "nearest"),
        excludes_outside_(node.flag("exclude_outside")) {}

  /// Whether the input `roi` counts. Then `crop` must be given its two values for this axis.
  TENON_HOST_DEVICE bool is_cropped() const { return transform_ == Transform::crop_and_resize; }
  TENON_HOST_DEVICE void crop(double start, double end) {
    roi_start_ = start;
    roi_end_ = end;
  }

  /// Whether each output is the input at the same position.
  TENON_HOST_DEVICE bool is_kept() const { return numerator_ == denominator_ && roi_start_ == 0 && roi_end_ == 1; }

  /// No output has more taps.
  std::int64_t most_taps() const {
    return is_nearest_ ? 1 : static_cast<std::int64_t>(std::ceil(2 * filter_.radius() * width_));
  }

  /// Calls `visit(element, weight)` for each input that an output reads. There is none where it takes the extrapolation
  /// value.
  template <typename Visit>
  TENON_HOST_DEVICE void for_each_tap(std::int64_t output, const Visit& visit) const {
    if (is_kept()) {
      return visit(output, 1.0);
    }
    const double point = source_point(static_cast<double>(output));
    if (is_cropped() && (std::isnan(point) || point < 0 || point > static_cast<double>(input_size_ - 1))) {
      return;
    }
    const auto clamped = [&](std::int64_t element) { return std::clamp<std::int64_t>(element, 0, input_size_ - 1); };
    if (is_nearest_) {
      return visit(clamped(nearest_element(point)), 1.0);
    }
    const double radius = filter_.radius() * width_;
    const auto first = static_cast<std::int64_t>(std::floor(point - radius)) + 1;
    const std::int64_t end = first + static_cast<std::int64_t>(std::ceil(2 * radius));
    const auto weight = [&](std::int64_t element) {
      const bool is_excluded = excludes_outside_ && element != clamped(element);
      return is_excluded ? 0 : filter_.weight((static_cast<double>(element) - point) / width_);
    };
    double total = 0;
    for (std::int64_t element = first; element < end; ++element) {
      total += weight(element);
    }
    for (std::int64_t element = first; element < end; ++element) {
      visit(clamped(element), weight(element) / total);
    }
  }

 private:
  enum class Transform : std::uint8_t {
    half_pixel,
    half_pixel_symmetric,
    pytorch_half_pixel,
    align_corners,
    asymmetric,
    half_pixel_for_nn,
    crop_and_resize
  };
  enum class Rounding : std::uint8_t { prefer_floor, prefer_ceil, floor, ceil };

  template <typename Enumeration>
  static Enumeration choice(std::string_view name, std::initializer_list<std::string_view> names) {
    return static_cast<Enumeration>(std::ranges::find(names, name) - names.begin());
  }

  /// The point of the input that an element of the output stands for.
  TENON_HOST_DEVICE double source_point(double target) const {
    const auto size = static_cast<double>(input_size_);
    const bool is_single = output_size_ == 1;
    if (transform_ == Transform::asymmetric || transform_ == Transform::half_pixel_for_nn) {
      return (transform_ == Transform::asymmetric ? target : target + 0.5) * denominator_ / numerator_;
    }
    if (transform_ == Transform::align_corners || is_cropped()) {
      const double single = is_cropped() ? (size - 1) / 2 : 0;
      const double along = is_single ? single : target * (size - 1) / static_cast<double>(output_size_ - 1);
      return (roi_start_ * (size - 1)) + (along * (roi_end_ - roi_start_));
    }
    if (transform_ == Transform::pytorch_half_pixel && is_single) {
      return 0;
    }
    double doubled = (((2 * target) + 1) * denominator_) - numerator_;
    if (transform_ == Transform::half_pixel_symmetric) {
      doubled += (size * numerator_) - (static_cast<double>(output_size_) * denominator_);
    }
    return doubled / (2 * numerator_);
  }

  TENON_HOST_DEVICE std::int64_t nearest_element(double point) const {
    if (rounding_ == Rounding::floor || rounding_ == Rounding::prefer_ceil) {
      return static_cast<std::int64_t>(std::floor(rounding_ == Rounding::floor ? point : point + 0.5));
    }
    return static_cast<std::int64_t>(std::ceil(rounding_ == Rounding::ceil ? point : point - 0.5));
  }

  std::int64_t input_size_ = 1;
  std::int64_t output_size_ = 1;
  double numerator_ = 1;
  double denominator_ = 1;
  double roi_start_ = 0;
  double roi_end_ = 1;
  /// Antialiasing widens the filter by as much as the axis shrinks.
  double width_ = 1;
  Filter filter_;
  Transform transform_ = Transform::half_pixel;
  Rounding rounding_ = Rounding::floor;
  bool is_nearest_ = true;
  bool excludes_outside_ = false;
};

}  // namespace tenon::kit
