// Operators on strings, against Python's.
#include <string>

#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

TEST_CASE("strings are joined and split") {
  check_runs({
      {"y = StringConcat(a, b)", {R"(string[2] {"a", ""})", R"(string {"é"})"}, {R"(string[2] {"aé", "é"})"}},
      {"y, n = StringSplit(x)",
       {R"(string[2] {" a  b ", " "})"},
       {R"(string[2, 2] {"a", "b", "", ""})", "int64[2] {2, 0}"}},
      {"y, n = StringSplit<maxsplit = 1>(x)", {R"(string {" a  b c "})"}, {R"(string[2] {"a", "b c"})", "int64 {2}"}},
      {R"(y, n = StringSplit<delimiter = "--">(x))",
       {R"(string[1] {"--a---b"})"},
       {R"(string[1, 3] {"", "a", "-b"})", "int64[1] {3}"}},
      {"y, n = StringSplit(x)", {"string[0] {}"}, {"string[0, 0] {}", "int64[0] {}"}},
  });
}

TEST_CASE("StringNormalizer knows the case of letters beyond ASCII") {
  check_runs({
      {R"(y = StringNormalizer<stopwords = ["ÉTÉ"], case_change_action = "UPPER">(x))",
       {R"(string[1, 3] {"été", "зима", ""})"},
       {R"(string[1, 2] {"ЗИМА", ""})"}},
      {R"(y = StringNormalizer<stopwords = ["A"], is_case_sensitive = 1>(x))",
       {R"(string[2] {"a", "A"})"},
       {R"(string[1] {"a"})"}},
      {R"(y = StringNormalizer<stopwords = ["a"]>(x))", {R"(string[2] {"a", "A"})"}, {R"(string[1] {""})"}},
  });
  check_refusals({{R"(y = StringNormalizer<locale = "tr_TR">(x))", {R"(string[1] {"i"})"}, "the locale tr_TR"}});
}

std::string match(const std::string& pattern) { return "y = RegexFullMatch<pattern = \"" + pattern + "\">(x)"; }

TEST_CASE("RegexFullMatch matches whole strings of UTF-8, in bounded time") {
  const std::string long_text = "string[1] {\"" + std::string(50000, 'a') + "\"}";
  const std::string short_text = "string[1] {\"" + std::string(100, 'a') + "\"}";
  check_runs({
      {match("a|ab"), {R"(string[4] {"a", "ab", "abc", ""})"}, {"bool[4] {1, 1, 0, 0}"}},
      {match("(?i)é.[[:digit:]]+?"), {R"(string[2] {"Éß12", "e.1"})"}, {"bool[2] {1, 0}"}},
      {match("a{,2}|b{1,2}|\\\\s|\\\\w"),
       {"string[5] {\"a{,2}\", \"aa\", \"bb\", \"\v\", \"é\"}"},
       {"bool[5] {1, 0, 1, 0, 0}"}},
      {match(R"([\\w-.\\s]+\\x{41}\\Q[\\s\\E)"), {R"(string[1] {"a-. A[\\s"})"}, {"bool[1] {1}"}},
      {match(R"(a|ab\\B)"), {R"(string[1] {"ab"})"}, {"bool[1] {0}"}},
      {match("(a|b)*"), {long_text.c_str()}, {"bool[1] {1}"}},
      {match("(a|aa)+b"), {short_text.c_str()}, {"bool[1] {0}"}},
  });
  check_refusals({
      {match("a("), {R"(string[1] {"a"})"}, "is malformed at offset 2"},
      {match("(?P<x>a)(?P=x)"), {R"(string[1] {"aa"})"}, "refers back to a group"},
  });
}

TEST_CASE("TfIdfVectorizer counts n-grams with skips") {
  const auto vectorizer = [](const std::string& attributes) {
    return "y = TfIdfVectorizer<min_gram_length = 1, max_gram_length = 2, ngram_indexes = [2, 0], " + attributes +
           ">(x)";
  };
  check_runs({
      {vectorizer(R"(mode = "TF", max_skip_count = 1, ngram_counts = [0, 1], pool_int64s = [1, 1, 2])"),
       {"int32[2, 3] {1, 1, 2, 2, 1, 3}"},
       {"float[2, 3] {2, 0, 2, 0, 0, 1}"}},
      {vectorizer(
           R"(mode = "IDF", max_skip_count = 0, ngram_counts = [0, 1], pool_strings = ["a", "a", "b"], weights = [3.0, 1.0, 0.5])"),
       {R"(string[4] {"a", "c", "a", "b"})"},
       {"float[3] {3, 0, 0.5}"}},
  });
  check_faults({{vectorizer("max_skip_count = 0, ngram_counts = [0, 2], pool_int64s = [1, 1, 2]"),
                 {"int64[3]"},
                 "into whole n-grams"}});
}

}  // namespace
}  // namespace tenon::testing
