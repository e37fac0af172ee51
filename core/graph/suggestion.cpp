// Finds the nearest name by edit distance.
#include "core/graph/suggestion.hpp"

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <vector>

namespace tenon {
namespace {

bool same_letter(char left, char right) {
  const auto lower = [](char letter) { return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter; };
  return lower(left) == lower(right);
}

/// The insertions, deletions, replacements and swaps of neighbours that turn one text into the other.
std::size_t edit_distance(std::string_view left, std::string_view right) {
  std::vector<std::size_t> row(right.size() + 1);
  std::iota(row.begin(), row.end(), std::size_t{0});
  std::vector<std::size_t> last = row;
  std::vector<std::size_t> before_last = row;
  for (std::size_t down = 1; down <= left.size(); ++down) {
    before_last.swap(last);
    last.swap(row);
    row[0] = down;
    for (std::size_t across = 1; across <= right.size(); ++across) {
      const std::size_t replacing = last[across - 1] + (same_letter(left[down - 1], right[across - 1]) ? 0 : 1);
      row[across] = std::min({last[across] + 1, row[across - 1] + 1, replacing});
      if (down > 1 && across > 1 && same_letter(left[down - 1], right[across - 2]) &&
          same_letter(left[down - 2], right[across - 1])) {
        row[across] = std::min(row[across], before_last[across - 2] + 1);
      }
    }
  }
  return row.back();
}

bool contains(std::string_view whole, std::string_view part) {
  return std::search(whole.begin(), whole.end(), part.begin(), part.end(), same_letter) != whole.end();
}

}  // namespace

std::string suggestion(std::string_view given, std::span<const std::string> candidates) {
  constexpr std::size_t longest_typed_name = 256;
  constexpr std::size_t shortest_telling_part = 3;
  if (given.size() > longest_typed_name) {
    return {};
  }
  const std::string* nearest = nullptr;
  std::size_t least = 0;
  for (const std::string& candidate : candidates) {
    const std::size_t distance = edit_distance(given, candidate);
    const bool is_near = distance <= (std::max(given.size(), candidate.size()) + 1) / 3 ||
                         (given.size() >= shortest_telling_part && contains(candidate, given));
    if (is_near && (nearest == nullptr || distance < least)) {
      nearest = &candidate;
      least = distance;
    }
  }
  return nearest == nullptr ? "" : "; did you mean \"" + *nearest + "\"?";
}

}  // namespace tenon
