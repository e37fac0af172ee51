// The operators of ort-contrib that scikit-learn's converter writes. Tokens and hashes are those of ONNX Runtime.
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

Config with_converter_operators() {
  Config config = config_for();
  config.plugins = {"ort-contrib"};
  return config;
}

std::string tokenizer(const std::string& attributes, int shortest = 1, int marks = 0) {
  return R"(y = com.microsoft.Tokenizer<pad_value = "#", mincharnum = )" + std::to_string(shortest) +
         ", mark = " + std::to_string(marks) + ", " + attributes + ">(x)";
}

TEST_CASE("Tokenizer takes the longest of the first matches") {
  check_runs(
      {
          {tokenizer(R"(tokenexp = "[a-z]+")", 2),
           {R"(string[2] {"a bc, déf gh", ""})"},
           {R"(string[2, 2] {"bc", "gh", "#", "#"})"}},
          {tokenizer(R"(tokenexp = "a|ab|abc")", 1, 1),
           {R"(string[2, 1] {"abcab", "xa"})"},
           {"string[2, 1, 4] {\"\x02\", abc, ab, \"\x03\", \"\x02\", a, \"\x03\", \"#\"}"}},
          {tokenizer(R"(tokenexp = "[^ ]+")", 2), {R"(string[1] {"é éé"})"}, {R"(string[1, 1] {"éé"})"}},
          {tokenizer(R"(tokenexp = "ab|b+")", 3), {"string[1] {abbb}"}, {"string[1, 1] {bbb}"}},
          {tokenizer(R"(tokenexp = "x*")"), {"string[1] {axxb}"}, {"string[1, 1] {xx}"}},
          {tokenizer(R"(tokenexp = ".")"), {"string[1] {\"é\n\"}"}, {"string[1, 2] {\"é\", \"\n\"}"}},
      },
      with_converter_operators());
}

TEST_CASE("Tokenizer cuts at each separator in turn") {
  check_runs(
      {
          {tokenizer(R"(separators = ["; *", " "])", 2),
           {R"(string[1] {"ab;  c de;;fg h"})"},
           {"string[1, 3] {ab, de, fg}"}},
          {tokenizer(R"(separators = [""])"), {R"(string[2] {"é", ab})"}, {R"(string[2, 2] {"é", "#", a, b})"}},
          {tokenizer(R"(separators = [" "])", 1, 1), {R"(string[2] {" ", ""})"}, {"string[2, 0] {}"}},
      },
      with_converter_operators());
}

TEST_CASE("Tokenizer refuses bad settings, and text that is not UTF-8") {
  const char* word = "string[1] {a}";
  check_refusals(
      {
          {tokenizer(R"(tokenexp = "")"), {word}, "separators or tokenexp must be set"},
          {tokenizer(R"(tokenexp = ".")", 2), {word}, "mincharnum must be"},
          {tokenizer(R"(tokenexp = "[a")"), {word}, "is malformed"},
          {tokenizer(R"(tokenexp = "a")"), {"string {a}"}, "must have rank 1 or 2"},
          {tokenizer(R"(tokenexp = "[a-z]+")"), {"string[1] {\"a\xC3\"}"}, "UTF-8"},
          {tokenizer(R"(tokenexp = "a|b")"), {"string[1] {\"a\xFF\"}"}, "UTF-8"},
      },
      with_converter_operators());
}

TEST_CASE("MurmurHash3 hashes the bytes of each element") {
  const std::string hash = "y = com.microsoft.MurmurHash3";
  check_runs(
      {
          {hash + "(x)",
           {R"(string[4] {"", a, abcd, "hello, é"})"},
           {"uint32[4] {0, 1009084850, 1139631978, 156463417}"}},
          {hash + "<positive = 0, seed = 42>(x)", {"int32[2] {3, -4}"}, {"int32[2] {-1823081949, -1304961289}"}},
          {hash + "(x)", {"int64[1] {3}"}, {"uint32[1] {2738575283}"}},
          {hash + "(x)", {"float[1] {3}"}, {"uint32[1] {6814352}"}},
      },
      with_converter_operators());
}

TEST_CASE("CDist measures from each row to each row") {
  check_runs(
      {
          {"y = com.microsoft.CDist(a, b)",
           {"float[1, 2] {1, 1}", "float[2, 2] {4, 5, 1, 1}"},
           {"float[1, 2] {25, 0}"}},
          {R"(y = com.microsoft.CDist<metric = "euclidean">(a, b))",
           {"double[1, 2] {1, 1}", "double[1, 2] {4, 5}"},
           {"double[1, 1] {5}"}},
      },
      with_converter_operators());
  check_refusals({{R"(y = com.microsoft.CDist<metric = "cosine">(a, a))", {"float[1, 1] {1}"}, "got cosine"}},
                 with_converter_operators());
}

}  // namespace
}  // namespace tenon::testing
