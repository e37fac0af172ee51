// Weights that are whole numbers, packed several channels to a word for integer products.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <span>
#include <vector>

namespace tenon::cpu {

/// What each 32-bit term of a product holds, in the input and in the weights. Its value is the number of channels.
enum class Terms : std::uint8_t {
  floats = 1,
  pairs = 2,  ///< Two int16.
  quads = 4,  ///< Four uint8 in the input, and four int8 in the weights.
};

/// A processor's instruction for `Terms::quads`.
enum class Quads : std::uint8_t {
  absent,
  saturating,  ///< It adds each two products in 16 bits.
  exact,
};

/// Where two neighbouring weights are large enough to saturate, the second moves to a term of its own, so that sums
/// are always exact.
struct Spill {
  std::int64_t segment;
  std::int64_t term;
};

/// Times the largest input, a pair of weights with this sum still fits an int16.
inline constexpr int largest_pair = 128;

/// Counts the spills in a sample of a matrix's pairs.
class SpillSample {
 public:
  void add(int first, int second) {
    ++pairs_;
    spills_ += std::abs(first + second) > largest_pair ? 1 : 0;
  }

  /// Quads that saturate take three quarters of the time of pairs, so they are worth two spills for every five terms.
  bool suits(Quads quads, std::int64_t panel_width) const {
    return quads == Quads::saturating ? 5 * spills_ * 2 * panel_width <= 2 * pairs_ : quads == Quads::exact;
  }

 private:
  std::int64_t pairs_ = 0;
  std::int64_t spills_ = 0;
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
CodePanel tabulate_panel(Terms terms, Quads quads, std::span<float> panel, std::int64_t segment_terms,
                         std::int64_t width);

}  // namespace tenon::cpu
