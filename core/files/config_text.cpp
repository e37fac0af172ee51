// Parses settings from text, and reads those of the environment.
#include "core/files/config_text.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <functional>

#include "core/graph/suggestion.hpp"
#include "shape_inference/dim.hpp"
#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

/// A variable that is empty counts as unset.
void if_set(const char* variable, const std::function<void(std::string_view)>& apply) {
  const char* value = std::getenv(variable);
  if (value == nullptr || trimmed(value).empty()) {
    return;
  }
  try {
    apply(value);
  } catch (const Error& fault) {
    throw located(variable, fault);
  }
}

bool parse_flag(std::string_view text) {
  const std::string word = lower_case(trimmed(text));
  if (word != "1" && word != "true" && word != "0" && word != "false") {
    invalid("expected 1, 0, true or false, got \"{}\"", text);
  }
  return word == "1" || word == "true";
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return lower;
}

std::vector<std::string> parse_names(std::string_view text) {
  std::vector<std::string> names;
  for (std::size_t first = 0; first <= text.size();) {
    const std::size_t end = std::min(text.find(',', first), text.size());
    if (names.emplace_back(trimmed(text.substr(first, end - first))).empty()) {
      invalid("expected names with commas between them, got \"{}\"", text);
    }
    first = end + 1;
  }
  return names;
}

std::int64_t parse_integer(std::string_view text, std::int64_t low, std::int64_t high) {
  const std::string_view digits = trimmed(text);
  std::int64_t number = 0;
  const auto [end, fault] = std::from_chars(digits.begin(), digits.end(), number);
  if (fault != std::errc() || end != digits.end() || number < low || number > high) {
    const bool is_near_top = fault == std::errc::result_out_of_range || number > high;
    invalid("expected a whole number {}, got \"{}\"",
            is_near_top ? fmt::format("from {} to {}", low, high) : fmt::format("of at least {}", low), text);
  }
  return number;
}

LogLevel parse_log_level(std::string_view text) {
  const std::vector<std::string> names(log_level_names.begin(), log_level_names.end());
  const auto found = std::ranges::find(names, lower_case(trimmed(text)));
  if (found == names.end()) {
    invalid("expected one of {}, got \"{}\"{}", fmt::join(names, ", "), text, suggestion(text, names));
  }
  return static_cast<LogLevel>(found - names.begin());
}

DimRange DimRange::parse(std::string_view text) {
  const std::size_t dots = text.find("..");
  DimRange range;
  try {
    range.low = parse_integer(text.substr(0, dots), 0, largest_size);
    range.high = dots == std::string_view::npos ? range.low : parse_integer(text.substr(dots + 2), 0, largest_size);
  } catch (const Error&) {
    invalid("expected a size such as 8 or a range such as 1..512, got \"{}\"", text);
  }
  if (range.low > range.high) {
    invalid("the range {} is empty; write the lower end first", text);
  }
  return range;
}

void Config::apply_environment() {
  if_set("TENON_BACKENDS", [&](std::string_view text) { backends = parse_names(text); });
  if_set("TENON_ISOLATE", [&](std::string_view text) { isolate = parse_names(text); });
  if_set("TENON_PLUGINS", [&](std::string_view text) { plugins = parse_names(text); });
  if_set("TENON_THREADS",
         [&](std::string_view text) { threads = static_cast<int>(parse_integer(text, 0, most_threads)); });
  if_set("TENON_LOG", [&](std::string_view text) { log_level = parse_log_level(text); });
  if_set("TENON_SYNCHRONOUS", [&](std::string_view text) { synchronous = parse_flag(text); });
}

}  // namespace tenon
