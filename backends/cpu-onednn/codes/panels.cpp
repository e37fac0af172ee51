// Packs whole numbers into words, and finds the sums and spills of a panel.
#include "codes/panels.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace tenon::cpu {
namespace {

using Quad = std::array<std::int8_t, 4>;

template <typename Code>
void pack_codes(const float* weights, std::int64_t taps, std::span<float> words) {
  constexpr std::int64_t channels = sizeof(float) / sizeof(Code);
  const auto word_at = [](const float* first, std::int64_t step) {
    std::uint32_t word = 0;
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      word |= std::uint32_t{static_cast<Code>(static_cast<int>(first[channel * step]))} << (8 * sizeof(Code) * channel);
    }
    return std::bit_cast<float>(word);
  };
  // The compiler vectorises both loops.
  for (std::int64_t word = 0; taps == 1 && word < std::ssize(words); ++word) {
    words[word] = word_at(weights + word * channels, 1);
  }
  for (std::int64_t start = 0; taps > 1 && start < std::ssize(words); start += taps) {
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      words[start + tap] = word_at(weights + start * channels + tap, taps);
    }
  }
}

/// Adds a row of words to the sums of their columns, and tells whether any of them could saturate.
bool add_row(Terms terms, const float* row, std::span<std::int32_t> sums) {
  int largest = 0;
  for (std::size_t column = 0; terms == Terms::pairs && column < sums.size(); ++column) {
    const auto word = std::bit_cast<std::int32_t>(row[column]);
    sums[column] += (word << 16 >> 16) + (word >> 16);
  }
  for (std::size_t column = 0; terms == Terms::quads && column < sums.size(); ++column) {
    const auto word = std::bit_cast<std::int32_t>(row[column]);
    const int low = (word << 24 >> 24) + (word << 16 >> 24);
    const int high = (word << 8 >> 24) + (word >> 24);
    sums[column] += low + high;
    largest = std::max(largest, std::max(std::abs(low), std::abs(high)));
  }
  return largest > largest_pair;
}

/// Takes the weights that spill out of a word, and gives them as another.
float take_spills(float& word) {
  auto kept = std::bit_cast<Quad>(word);
  Quad spilled{};
  for (const std::size_t second : {1, 3}) {
    if (std::abs(kept[second - 1] + kept[second]) > largest_pair) {
      std::swap(kept[second], spilled[second]);
    }
  }
  word = std::bit_cast<float>(kept);
  return std::bit_cast<float>(spilled);
}

}  // namespace

void pack_words(Terms terms, std::span<const float> weights, std::int64_t taps, std::span<float> words) {
  if (terms == Terms::quads) {
    pack_codes<std::uint8_t>(weights.data(), taps, words);
  } else {
    pack_codes<std::uint16_t>(weights.data(), taps, words);
  }
}

CodePanel tabulate_panel(Terms terms, Quads quads, std::span<float> panel, std::int64_t segment_terms,
                         std::int64_t width) {
  CodePanel tables{.sums = std::vector<std::int32_t>(width)};
  for (std::int64_t term = 0; term * width < std::ssize(panel); ++term) {
    const std::span<float> row = panel.subspan(term * width, width);
    if (add_row(terms, row.data(), tables.sums) && quads == Quads::saturating) {
      tables.spills.push_back({term / segment_terms, term % segment_terms});
      for (float& word : row) {
        tables.spilled_words.push_back(take_spills(word));
      }
    }
  }
  return tables;
}

}  // namespace tenon::cpu
