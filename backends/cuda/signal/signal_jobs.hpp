// What the front ends and vocoders of speech models need: short Fourier transforms, and the rarer trigonometry.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

#include "kernels/divisor.hpp"
#include "kernels/indexer.hpp"

namespace tenon::cuda {

/// STFT and DFT, by the definition's sums. A team takes some bins of one frame, with the frame and the roots of unity
/// in shared memory.
struct FourierJob {
  static constexpr const char* name = "the Fourier kernel";
  static constexpr int most_lanes = 256;
  static constexpr int floats_per_point = 4;

  std::int64_t count;
  Divisor teams_per_frame;
  int length;
  int given;  ///< The points of a frame that the input holds.
  int bins;
  bool is_inverse;
  bool is_half_spectrum;  ///< The upper points mirror the lower.
  bool has_complex_input;
  bool has_complex_result;
  Indexer input_start;  ///< Of each frame.
  Indexer result_start;
  std::int64_t input_stride;
  std::int64_t result_stride;
  Source input;
  Source window;
  Target result;

  template <typename Team>
  TENON_HOST_DEVICE void operator()(std::int64_t item, const Team& team) const {
    const Divisor::Split place = teams_per_frame.split(item);
    float* const reals = team.shared;
    float* const imaginaries = reals + length;
    float* const cosines = imaginaries + length;
    float* const sines = cosines + length;
    team.each([&](int lane) {
      for (int point = lane; point < length; point += team.lanes) {
        const bool is_mirrored = is_half_spectrum && point > length / 2;
        const int source = is_mirrored ? length - point : point;
        const std::int64_t at = input_start(place.quotient) + source * input_stride;
        const float weight = window.data != nullptr ? window.as_float(point) : 1;
        reals[point] = source < given ? input.as_float(at) * weight : 0;
        imaginaries[point] =
            source < given && has_complex_input ? input.as_float(at + 1) * (is_mirrored ? -weight : weight) : 0;
        root_of_unity(point, cosines[point], sines[point]);
      }
    });
    team.each([&](int lane) {
      const auto bin = static_cast<int>(place.remainder * team.lanes + lane);
      if (bin >= bins) {
        return;
      }
      float real = 0;
      float imaginary = 0;
      for (int point = 0, turn = 0; point < length; ++point, turn += turn + bin < length ? bin : bin - length) {
        real += reals[point] * cosines[turn] - imaginaries[point] * sines[turn];
        imaginary += reals[point] * sines[turn] + imaginaries[point] * cosines[turn];
      }
      const float divisor = is_inverse ? static_cast<float>(length) : 1;
      const std::int64_t at = result_start(place.quotient) + bin * result_stride;
      result.set_float(at, real / divisor);
      if (has_complex_result) {
        result.set_float(at + 1, imaginary / divisor);
      }
    });
  }

  /// Whole quarter turns are taken out first, so that they are exact, and a real signal's middle bin is real.
  TENON_HOST_DEVICE void root_of_unity(int point, float& cosine, float& sine) const {
    const int quarter = 4 * point / length;
    const float angle =
        std::numbers::pi_v<float> / 2 * static_cast<float>(4 * point - quarter * length) / static_cast<float>(length);
    const float along = std::cos(angle);
    const float across = std::sin(angle);
    cosine = (quarter % 2 == 0 ? along : across) * (quarter == 1 || quarter == 2 ? -1.0F : 1.0F);
    sine = (quarter % 2 == 0 ? across : along) * ((quarter < 2) == is_inverse ? 1.0F : -1.0F);
  }
};

/// The functions that are too rare to weigh down every element-wise chain.
struct TrigonometryJob {
  static constexpr const char* name = "the trigonometry kernel";

  enum class Function : std::uint8_t { tan, asin, acos, atan, sinh, cosh, asinh, acosh, atanh, expm1, log1p };

  std::int64_t count;
  Function function;
  Source input;
  Target result;

  TENON_HOST_DEVICE void operator()(std::int64_t position) const {
    result.set_float(position, of(input.as_float(position)));
  }

  TENON_HOST_DEVICE float of(float x) const {
    switch (function) {
      case Function::tan: return std::tan(x);
      case Function::asin: return std::asin(x);
      case Function::acos: return std::acos(x);
      case Function::atan: return std::atan(x);
      case Function::sinh: return std::sinh(x);
      case Function::cosh: return std::cosh(x);
      case Function::asinh: return std::asinh(x);
      case Function::acosh: return std::acosh(x);
      case Function::atanh: return std::atanh(x);
      case Function::expm1: return std::expm1(x);
      case Function::log1p: return std::log1p(x);
    }
    return x;
  }
};

}  // namespace tenon::cuda
