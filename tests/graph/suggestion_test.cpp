// Suggestions for misspelt names.
#include "core/graph/suggestion.hpp"

#include <doctest/doctest.h>

#include <string>
#include <vector>

namespace tenon {

TEST_CASE("the nearest name is suggested, if one is near") {
  const std::vector<std::string> names = {"threads", "backends", "cpu-onednn", "Relu", "Selu", "Softmax"};
  const struct {
    const char* given;
    std::string nearest;
  } rows[] = {
      {"thread", "threads"},
      {"BACKENDS", "backends"},
      {"Sfotmxa", "Softmax"},
      {"onednn", "cpu-onednn"},
      {"selu", "Selu"},
      {"Gather", ""},
      {"", ""},
  };
  for (const auto& row : rows) {
    CHECK_EQ(suggestion(row.given, names), row.nearest.empty() ? "" : "; did you mean \"" + row.nearest + "\"?");
  }
}

}  // namespace tenon
