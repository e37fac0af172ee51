// Weights that are whole numbers, packed several channels to a word for integer products.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "convolution/filter.hpp"

namespace tenon::cpu::convolution {

/// What each 32-bit term of a product holds, in the input and in the weights. Its value is the number of channels.
enum class Terms : std::uint8_t {
  floats = 1,
  pairs = 2,  ///< Two int16.
  quads = 4,  ///< Four uint8 in the input, and four int8 in the weights.
};

/// Quads are multiplied by an instruction that adds two products in 16 bits, and saturates. Where two neighbouring
/// weights are large enough for that, the second moves to a term of its own, so that sums are always exact.
struct Spill {
  std::int64_t segment;
  std::int64_t term;
};

/// What a product needs beside the words of one panel.
struct CodePanel {
  /// Of each column's weights. Inputs are not centred, so their zero point times this is taken off each sum.
  std::vector<std::int32_t> sums;
  std::vector<Spill> spills;
  std::vector<float> spilled_words;  ///< A row of the panel for each spill.
};

/// Turns [channels][taps] whole numbers into [channels / terms][taps] words.
void pack_words(Terms terms, std::span<const float> weights, std::int64_t taps, std::span<float> words);

/// For a panel of [segments][segment_terms][width] words, from which it removes the weights that spill.
CodePanel tabulate_panel(Terms terms, std::span<float> panel, std::int64_t segment_terms, std::int64_t width);

/// Whether so few of these int8 weights spill that quads are faster than pairs. It reads a sample.
bool spills_rarely(const Filter& filter, kit::Sizes shape, std::int64_t panel_width);

}  // namespace tenon::cpu::convolution
