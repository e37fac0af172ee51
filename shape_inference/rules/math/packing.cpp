// How many storage words hold a number of packed elements.
#include "shape_inference/rules/math/packing.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "shape_inference/rules/math/operands.hpp"

namespace tenon::rules {
namespace {

struct BlockFormat {
  std::string_view name;
  std::int64_t elements;
  std::int64_t bytes;
};

constexpr auto block_formats = std::to_array<BlockFormat>({
    {"gguf:q4_0", 32, 18},     {"gguf:q4_1", 32, 20},    {"gguf:q5_0", 32, 22},     {"gguf:q5_1", 32, 24},
    {"gguf:q8_0", 32, 34},     {"gguf:q8_1", 32, 36},    {"gguf:q2_k", 256, 84},    {"gguf:q3_k", 256, 110},
    {"gguf:q4_k", 256, 144},   {"gguf:q5_k", 256, 176},  {"gguf:q6_k", 256, 210},   {"gguf:q8_k", 256, 292},
    {"gguf:iq2_xxs", 256, 66}, {"gguf:iq2_xs", 256, 74}, {"gguf:iq3_xxs", 256, 98}, {"gguf:iq1_s", 256, 50},
    {"gguf:iq4_nl", 32, 18},   {"gguf:iq3_s", 256, 110}, {"gguf:iq2_s", 256, 82},   {"gguf:iq4_xs", 256, 136},
    {"gguf:iq1_m", 256, 56},   {"gguf:tq1_0", 256, 54},  {"gguf:tq2_0", 256, 66},   {"gguf:mxfp4", 32, 17},
    {"gguf:nvfp4", 64, 36},    {"gguf:q1_0", 128, 18},   {"gguf:q2_0", 64, 18},
});

/// Each run of `size` elements is stored as one number of `bits` bits, whose digits they are.
struct DigitGroups {
  std::int64_t size;
  std::int64_t bits;

  Dim words_for(const Dim& count, DType word) const {
    return ceil_divide(ceil_divide(count, size) * bits, bits_of(word));
  }
};

std::int64_t attribute_between(const Rule& rule, std::string_view name, std::int64_t least, std::int64_t most) {
  const std::int64_t value = rule.attributes().integer(name);
  if (value < least || value > most) {
    invalid("{} must be from {} to {}, got {}", name, least, most, value);
  }
  return value;
}

DigitGroups resolve_digit_groups(Rule& rule) {
  const bool has_bits = rule.attributes().has("bits");
  if (has_bits == rule.attributes().has("radix") || has_bits == rule.attributes().has("group_size")) {
    invalid("either bits, or both radix and group_size, must be given");
  }
  const std::int64_t radix =
      has_bits ? std::int64_t{1} << attribute_between(rule, "bits", 1, 8) : attribute_between(rule, "radix", 2, 256);
  const std::int64_t size = has_bits ? 1 : attribute_between(rule, "group_size", 1, 62);
  std::int64_t combinations = 1;
  for (std::int64_t digit = 0; digit < size; ++digit) {
    if (combinations > std::numeric_limits<std::int64_t>::max() / radix) {
      invalid("radix to the power of group_size must fit in int64, got {} and {}", radix, size);
    }
    combinations *= radix;
  }
  const auto bits = static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(combinations - 1)));
  rule.resolve("radix", radix);
  rule.resolve("group_size", size);
  rule.resolve("group_bits", bits);
  return {size, bits};
}

}  // namespace

void pack(Rule& rule) {
  const DType word = dtype_attribute(rule, "output_type");
  if (word != DType::uint8 && word != DType::uint32) {
    invalid("output_type must be uint8 or uint32, got {}", word);
  }
  rule.set_dtype(0, word);
  const DigitGroups groups = resolve_digit_groups(rule);
  Shape shape = rule.require_rank_at_least("X", 0, 1);
  Dim& size = shape[resolve_axis(rule, rule.rank(0))];
  size = groups.words_for(size, word);
  rule.set_shape(0, std::move(shape));
}

void unpack(Rule& rule) {
  const DigitGroups groups = resolve_digit_groups(rule);
  Shape shape = rule.require_rank_at_least("X", 0, 1);
  Dim& size = shape[resolve_axis(rule, rule.rank(0))];
  const std::optional<Dim> count = known_element(rule, "count", 1);
  if (count) {
    rule.require_at_least("count", *count, 0);
    const Dim words = groups.words_for(*count, rule.dtype(0));
    rule.require(equal(size, words), "{} elements take {} words, got {}", {*count, words, size});
  }
  size = count ? *count : rule.unknown();
  rule.set_shape(0, std::move(shape));
}

void dequantize_packed(Rule& rule) {
  const DType target = dtype_attribute(rule, "output_dtype");
  if (!is_arithmetic_float(target)) {
    invalid("output_dtype must be a float of 16 bits or more, got {}", target);
  }
  rule.set_dtype(0, target);
  const std::string& name = rule.attributes().text("format");
  const auto* format = std::ranges::find(block_formats, name, &BlockFormat::name);
  if (format == block_formats.end()) {
    invalid("format must name a GGUF block format, such as gguf:q4_0, got \"{}\"", name);
  }
  const Integers& shape = rule.attributes().integers("shape");
  const std::int64_t count = checked_count(shape);
  if (shape.empty() || shape.back() % format->elements != 0) {
    invalid("shape must end in a multiple of {}, the block size of {}", format->elements, name);
  }
  rule.set_shape(0, {shape.begin(), shape.end()});
  rule.resolve("block_size", format->elements);
  rule.require_equal("the bytes of x and of the blocks that shape needs", rule.require_rank("x", 0, 1)[0],
                     count / format->elements * format->bytes);
}

}  // namespace tenon::rules
