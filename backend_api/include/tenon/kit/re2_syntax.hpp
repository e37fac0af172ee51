// Reads regular expressions in RE2's syntax, which is that of ONNX.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tenon::kit::re2 {
namespace detail {

inline constexpr std::string_view digits = "0123456789";

/// The text up to the end of `last`, or all of it.
inline std::string_view through(std::string_view text, std::string_view last) {
  const std::size_t found = text.find(last);
  return found == std::string_view::npos ? text : text.substr(0, found + last.size());
}

/// A quotation, an escape, the opening of a set, a named class within one, or a single byte.
inline std::string_view first_token(std::string_view text, bool is_in_set) {
  if (text.starts_with("\\Q")) {
    return through(text, "\\E");
  }
  if (text.starts_with("\\p{") || text.starts_with("\\P{") || text.starts_with("\\x{")) {
    return through(text, "}");
  }
  if (is_in_set && text.starts_with("[:") && text.find(":]") != std::string_view::npos) {
    return through(text, ":]");
  }
  if (!is_in_set && text.starts_with('[')) {
    const std::size_t opening = text.starts_with("[^") ? 2 : 1;
    return text.substr(0, text.substr(opening).starts_with(']') ? opening + 1 : opening);
  }
  return text.substr(0, text.starts_with('\\') ? 2 : 1);
}

/// Whether the text after a brace is "n}", "n,}" or "n,m}". RE2 takes any other brace literally.
inline bool is_repeat_count(std::string_view text) {
  std::size_t end = text.find_first_not_of(digits);
  if (end == 0 || end == std::string_view::npos) {
    return false;
  }
  end = text[end] == ',' ? text.find_first_not_of(digits, end + 1) : end;
  return end != std::string_view::npos && text[end] == '}';
}

inline bool is_class(std::string_view token) {
  const bool is_escape = token.size() > 1 && token[0] == '\\';
  return token.starts_with("[:") ||
         (is_escape && std::string_view("dDsSwWpP").find(token[1]) != std::string_view::npos);
}

/// RE2's white space leaves out the vertical tab, and its \v is that one character.
inline std::string respelled(std::string_view token, bool is_in_set) {
  if (token == "\\s" || token == "\\S") {
    const std::string members = token == "\\s" ? R"(\t\n\f\r )" : R"(\S\x0B)";
    return is_in_set ? members : "[" + members + "]";
  }
  return std::string(token == "\\v" ? "\\x0B" : token);
}

}  // namespace detail

/// The two syntaxes part at the vertical tab, literal braces, and a hyphen after a class.
inline std::string as_pcre2(std::string_view expression) {
  std::string result;
  std::string_view previous;
  bool is_in_set = false;
  while (!expression.empty()) {
    const std::string_view token = detail::first_token(expression, is_in_set);
    expression.remove_prefix(token.size());
    if (is_in_set ? token == "-" && detail::is_class(previous) : token == "{" && !detail::is_repeat_count(expression)) {
      result += '\\';
    }
    result += detail::respelled(token, is_in_set);
    is_in_set = is_in_set ? token != "]" : token.starts_with('[');
    previous = token;
  }
  return result;
}

/// Whether an expression matches just one character of a set, as `[a-z]` does, or a run of them, as `\w+` does.
enum class SetForm : std::uint8_t { none, single, run };

inline SetForm set_form(std::string_view expression) {
  constexpr std::string_view operators = R"(\^$|?*+()[{)";
  if (expression.empty()) {
    return SetForm::none;
  }
  std::string_view token = detail::first_token(expression, false);
  expression.remove_prefix(token.size());
  if (token.starts_with('[')) {
    while (token != "]" && !expression.empty()) {
      token = detail::first_token(expression, true);
      expression.remove_prefix(token.size());
    }
  } else if (!detail::is_class(token) && operators.find(token.front()) != std::string_view::npos) {
    return SetForm::none;
  }
  return expression.empty() ? SetForm::single : expression == "+" ? SetForm::run : SetForm::none;
}

}  // namespace tenon::kit::re2
