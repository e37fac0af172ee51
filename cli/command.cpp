// Keeps the list of commands, and reads the values of their options.
#include "cli/command.hpp"

#include <algorithm>
#include <charconv>

#include "core/files/config_text.hpp"
#include "shape_inference/fail.hpp"

namespace tenon::cli {

std::vector<std::string> Arguments::all(std::string_view name) const {
  const auto found = values_.find(name);
  return found != values_.end() ? found->second : std::vector<std::string>();
}

std::string Arguments::text(std::string_view name) const { return has(name) ? all(name).back() : ""; }

void Arguments::for_each(std::string_view name, const std::function<void(const std::string&)>& parse) const {
  for (const std::string& value : all(name)) {
    try {
      parse(value);
    } catch (const Error& fault) {
      throw UsageError(fmt::format("{}: {}", name, fault.what()));
    }
  }
}

std::optional<std::int64_t> Arguments::integer(std::string_view name, std::int64_t low, std::int64_t high) const {
  std::optional<std::int64_t> number;
  for_each(name, [&](const std::string& digits) { number = parse_integer(digits, low, high); });
  return number;
}

std::optional<double> Arguments::number(std::string_view name, double low, double high) const {
  std::optional<double> result;
  for_each(name, [&](std::string_view digits) {
    double number = 0;
    const auto [end, fault] = std::from_chars(digits.begin(), digits.end(), number);
    const bool is_in_range = number >= low && number <= high;
    if (fault != std::errc() || end != digits.end() || !is_in_range) {
      invalid("expected a number from {} to {}, got \"{}\"", low, high, digits);
    }
    result = number;
  });
  return result;
}

}  // namespace tenon::cli
