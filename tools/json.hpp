// JSON for output.
#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tenon::tools {

/// A value, held as its text. Members keep their order.
class Json {
 public:
  using Members = std::vector<std::pair<std::string, Json>>;

  Json() : text_("null") {}
  Json(bool flag) : text_(flag ? "true" : "false") {}
  template <std::integral T>
  Json(T number) : text_(std::to_string(number)) {}
  /// One that is not finite is null.
  Json(double number);
  /// Bytes that are not UTF-8 become U+FFFD, and the text is all ASCII.
  Json(std::string_view string);
  Json(const std::string& string) : Json(std::string_view(string)) {}
  Json(const char* string) : Json(std::string_view(string)) {}

  static Json object(const Members& members);
  static Json array(const std::vector<Json>& items);
  static Json strings(const std::vector<std::string>& items) { return array({items.begin(), items.end()}); }

  /// With a line break at the end.
  std::string document() const { return text_ + '\n'; }

 private:
  static Json enclose(char open, const std::vector<std::string>& parts, char close);

  std::string text_;
};

}  // namespace tenon::tools
