// No name can add a line to a message, or command a terminal.
#include <string>
#include <utility>
#include <vector>

#include "core/graph/graph.hpp"
#include "shape_inference/fail.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

TEST_CASE("what a terminal would obey, and what is not UTF-8, is escaped once") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"caf\xc3\xa9", "caf\xc3\xa9"}, {R"("a\b\)", R"("a\b\)"},      {"\x1b[2J\n", R"(\x1b[2J\n)"},
      {"\xc2\x9b", R"(\x9b)"},        {"\xe2\x80\xa8", R"(\u2028)"}, {"\xff-------", R"(\xff-------)"},
  };
  for (const auto& [text, shown] : cases) {
    CHECK(printable(text) == shown);
    CHECK(printable(shown) == shown);
  }
}

TEST_CASE("only a detail adds a line to a message") {
  CHECK(error_of([] { invalid("input \"{}\" is missing", "a\nb"); }) == R"(input "a\nb" is missing)");
  CHECK(heading({}, {.name = "a\nb", .op = "Neg"}) == R"(node "a\nb" (Neg))");
  const Error fault = with_detail(located("a\nb", {Status::failed, "wrong"}), "c\nd");
  CHECK(std::string(fault.what()) == "a\\nb: wrong\n  c\\nd");
  CHECK(one_line(fault.what()) == R"(a\nb: wrong; c\nd)");
}

}  // namespace
}  // namespace tenon::testing
