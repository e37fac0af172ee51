// Changes of element type, to and from text too.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>

#include "math/elementwise.hpp"
#include "math/parts.hpp"
#include "math/rounding.hpp"
#include "math/strings.hpp"

namespace tenon::reference::math {
namespace {

/// The fewest digits that read back as the same number, with an exponent only where Python would write one.
template <typename Float>
std::string printed(Float value) {
  const bool is_plain = value == 0 || (std::abs(value) >= static_cast<Float>(1e-4) && std::abs(value) < 1e16);
  const std::chars_format format = is_plain ? std::chars_format::fixed : std::chars_format::scientific;
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value, format).ptr};
}

std::string printed_element(kit::Tensor numbers, std::int64_t position) {
  const auto value = read_one<double>(numbers, position);
  if (!is_float(numbers.dtype())) {
    return value < 0 ? std::to_string(read_one<std::int64_t>(numbers, position))
                     : std::to_string(read_one<std::uint64_t>(numbers, position));
  }
  if (std::isnan(value)) {
    return "NaN";
  }
  if (std::isinf(value)) {
    return value < 0 ? "-INF" : "INF";
  }
  return numbers.dtype() == DType::float64 ? printed(value) : printed(static_cast<float>(value));
}

/// The number, if it is the whole text and T can hold it.
template <typename T>
std::optional<T> parsed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  if (text.starts_with('+') && !text.starts_with("+-")) {
    text.remove_prefix(1);
  }
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

/// Parses in the narrowest type that holds the number, so that it is rounded once.
double parsed_float(std::string_view text, DType target) {
  if (const std::optional<float> single = target == DType::float32 ? parsed<float>(text) : std::nullopt) {
    return *single;
  }
  if (const std::optional<double> number = parsed<double>(text)) {
    return *number;
  }
  if (const std::optional<long double> extreme = parsed<long double>(text)) {
    return static_cast<double>(*extreme);
  }
  kit::invalid("cannot read \"", text.substr(0, 100), "\" as ", target);
}

void parse_element(const kit::Call& call, std::int64_t position) {
  const std::string_view text = text_at(call.input(0), position);
  const kit::Tensor output = call.output();
  if (const auto integer = parsed<std::int64_t>(text); integer && is_integer(output.dtype())) {
    write<std::int64_t>(output, position, std::array{*integer});
  } else if (const auto natural = parsed<std::uint64_t>(text); natural && is_integer(output.dtype())) {
    write<std::uint64_t>(output, position, std::array{*natural});
  } else {
    write_rounded(call, position, std::array{parsed_float(text, output.dtype())});
  }
}

void cast(const kit::Call& call) {
  const kit::Tensor input = call.input(0);
  const kit::Tensor output = call.output();
  if (input.dtype() == output.dtype()) {
    std::copy_n(input.data(), output.byte_size(), output.data());
  } else if (input.dtype() == DType::string) {
    for (std::int64_t position = 0; position < input.count(); ++position) {
      parse_element(call, position);
    }
  } else if (output.dtype() == DType::string) {
    for (std::int64_t position = 0; position < input.count(); ++position) {
      output.data<tenon_string>()[position] = call.store(printed_element(input, position));
    }
  } else if (is_float(input.dtype()) || (is_float(output.dtype()) && bits_of(output.dtype()) == 8)) {
    for_each_chunk(call, [&](Chunk chunk) {
      write_rounded(call, chunk.first, read_range<double>(input, chunk.first, chunk.count));
    });
  } else {
    map_any(call, [](auto x) { return x; });
  }
}

}  // namespace

void add_casts(kit::Registry& registry) { registry.kernel({"", "Cast", 2}, cast); }

}  // namespace tenon::reference::math
