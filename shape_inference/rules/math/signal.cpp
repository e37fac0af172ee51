// The shapes of spectra, and what is known of them before their lengths are.
#include "shape_inference/rules/math/signal.hpp"

#include <optional>

#include "shape_inference/rules/math/operands.hpp"

namespace tenon::rules {
namespace {

/// The bins that hold a real signal's whole spectrum.
Dim unique_bins(const Dim& length) { return floor_divide(length, 2) + 1; }

std::optional<Dim> known_at_least(Rule& rule, std::string_view what, std::size_t input, std::int64_t least) {
  std::optional<Dim> value = known_element(rule, what, input);
  if (value) {
    rule.require_at_least(what, *value, least);
  }
  return value;
}

void require_real_or_complex(Rule& rule, const Dim& parts) {
  rule.require(either(equal(parts, 1), equal(parts, 2)), "the last size must be 1 (real) or 2 (complex), got {}",
               {parts});
}

void set_output_datatype(Rule& rule) {
  const DType dtype = dtype_attribute(rule, "output_datatype");
  if (!is_arithmetic(dtype)) {
    invalid("output_datatype must be a number of 8 bits or more, got {}", dtype);
  }
  rule.set_dtype(0, dtype);
}

/// The axis to transform, if it is known yet.
std::optional<std::int64_t> signal_axis(Rule& rule) {
  const std::optional<Dim> given = rule.has_input(2) ? known_element(rule, "axis", 2) : Dim(-2);
  if (!given || !given->is_constant()) {
    return std::nullopt;
  }
  const std::int64_t axis = Rule::axis(given->constant(), rule.rank(0));
  if (axis == rule.rank(0) - 1) {
    invalid("axis must not be the last, which holds the real and imaginary parts, got {}", given->constant());
  }
  return axis;
}

/// The samples in a frame: as frame_length or the window says, and else the whole signal.
std::optional<Dim> frame_length(Rule& rule, const Dim& samples) {
  std::optional<Dim> given = rule.has_input(3) ? known_element(rule, "frame_length", 3) : samples;
  if (!rule.has_input(2)) {
    return given;
  }
  const Dim& window = rule.require_rank("window", 2, 1)[0];
  return rule.has_input(3) && given ? rule.require_equal("the window's size and frame_length", window, *given) : window;
}

}  // namespace

void dft(Rule& rule) {
  Shape shape = rule.require_rank_at_least("input", 0, 2);
  const bool is_onesided = rule.attributes().flag("onesided");
  const bool makes_reals = is_onesided && rule.attributes().flag("inverse");
  if (is_onesided) {
    const Dim parts = makes_reals ? 2 : 1;
    rule.require(equal(shape.back(), parts), "this one-sided transform needs a last size of {}, got {}",
                 {parts, shape.back()});
  } else {
    require_real_or_complex(rule, shape.back());
  }
  shape.back() = makes_reals ? 1 : 2;

  const std::optional<std::int64_t> axis = signal_axis(rule);
  if (!axis) {
    for (std::size_t index = 0; (is_onesided || rule.has_input(1)) && index + 1 < shape.size(); ++index) {
      shape[index] = rule.unknown();
    }
    leave_open(rule, std::move(shape));
  }
  Dim& size = shape[*axis];
  const Dim natural_length = makes_reals ? 2 * (size - 1) : size;
  const std::optional<Dim> length = rule.has_input(1) ? known_element(rule, "dft_length", 1) : natural_length;
  if (!length) {
    size = rule.unknown();
    leave_open(rule, std::move(shape));
  }
  rule.require_at_least("the length of the transform", *length, 1);
  size = is_onesided && !makes_reals ? unique_bins(*length) : *length;
  rule.set_shape(0, std::move(shape));
  rule.resolve("axis", *axis);
  rule.resolve("length", *length);
}

void stft(Rule& rule) {
  // PyTorch's exporter leaves out the last axis of a real signal.
  const Shape& signal = rule.rank(0) == 2 ? rule.shape(0) : rule.require_rank("signal", 0, 3);
  if (signal.size() == 3) {
    require_real_or_complex(rule, signal[2]);
  }
  const std::optional<Dim> step = known_at_least(rule, "frame_step", 1, 1);
  const std::optional<Dim> length = frame_length(rule, signal[1]);
  if (!length) {
    leave_open(rule, {signal[0], rule.unknown(), rule.unknown(), 2});
  }
  rule.require_at_least("the length of a frame", *length, 1);
  rule.require_at_least("the length of the signal", signal[1], *length);
  const Dim frames = step ? floor_divide(signal[1] - *length, *step) + 1 : rule.unknown();
  rule.set_shape(0, {signal[0], frames, rule.attributes().flag("onesided") ? unique_bins(*length) : *length, 2});
  rule.resolve("length", *length);
  rule.resolve("step", rule.values(1).front());
  if (rule.has_input(3) && !rule.has_values(3)) {
    throw CannotTell{};
  }
}

void cosine_window(Rule& rule) {
  set_output_datatype(rule);
  const std::optional<Dim> size = known_at_least(rule, "size", 0, 0);
  rule.set_shape(0, {size ? *size : rule.unknown()});
}

void mel_weights(Rule& rule) {
  set_output_datatype(rule);
  require_single(rule, 2, "sample_rate");
  require_single(rule, 3, "lower_edge_hertz");
  require_single(rule, 4, "upper_edge_hertz");
  const std::optional<Dim> mel_bins = known_at_least(rule, "num_mel_bins", 0, 0);
  const std::optional<Dim> length = known_at_least(rule, "dft_length", 1, 1);
  rule.set_shape(0, {length ? unique_bins(*length) : rule.unknown(), mel_bins ? *mel_bins : rule.unknown()});
}

}  // namespace tenon::rules
