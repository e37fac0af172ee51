#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

constexpr std::string_view detail_separator = "\n  ";

}  // namespace

std::string printable(std::string_view text) {
  const std::string literal = fmt::format("{:?}", text);
  std::string result;
  for (std::size_t index = 1; index + 1 < literal.size(); ++index) {
    // Quotes and backslashes lose their escape, so that a second pass changes nothing.
    if (literal[index] == '\\' && (literal[index + 1] == '\\' || literal[index + 1] == '"')) {
      ++index;
    }
    result += literal[index];
  }
  return result;
}

std::string one_line(std::string_view message) {
  std::string line;
  for (std::size_t end = 0; (end = message.find(detail_separator)) != std::string_view::npos;) {
    line += printable(message.substr(0, end)) + "; ";
    message.remove_prefix(end + detail_separator.size());
  }
  return line + printable(message);
}

void throw_error(Status status, fmt::string_view text, fmt::format_args args) {
  throw Error(status, one_line(fmt::vformat(text, args)));
}

Error located(std::string_view place, const Error& fault) {
  return {fault.status(), fmt::format("{}: {}", printable(place), fault.what())};
}

Error with_detail(const Error& fault, std::string_view line) {
  return {fault.status(), fmt::format("{}{}{}", fault.what(), detail_separator, one_line(line))};
}

}  // namespace tenon
