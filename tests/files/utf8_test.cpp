// UTF-8, and text that is safe to show.
#include "core/files/utf8.hpp"

#include <doctest/doctest.h>

#include <string>
#include <utility>
#include <vector>

namespace tenon {
namespace {

TEST_CASE("characters of each length encode and decode") {
  const std::vector<std::pair<char32_t, std::string>> cases{
      {U'a', "a"}, {U'\u00e9', "\xc3\xa9"}, {U'\u20ac', "\xe2\x82\xac"}, {U'\U0010ffff', "\xf4\x8f\xbf\xbf"}};
  for (const auto& [character, bytes] : cases) {
    std::string encoded;
    CHECK(append_character(encoded, character));
    CHECK(encoded == bytes);
    std::string_view rest = bytes;
    CHECK((take_character(rest) == character && rest.empty()));
  }
}

TEST_CASE("what a terminal would obey, and what is not UTF-8, is escaped") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"caf\xc3\xa9", "caf\xc3\xa9"},    {"\x1b[2J\n", R"(\x1b[2J\x0a)"},     {"\xc2\x9b", R"(\xc2\x9b)"},
      {"\xc0\xaf", R"(\xc0\xaf)"},       {"\xed\xa0\x80", R"(\xed\xa0\x80)"}, {"\xe2\x82", R"(\xe2\x82)"},
      {"\xff-------", R"(\xff-------)"},
  };
  for (const auto& [text, shown] : cases) {
    CHECK(printable(text) == shown);
  }
  CHECK(printable_lines("a\r\nb") == "a\\x0d\nb");
}

}  // namespace
}  // namespace tenon
