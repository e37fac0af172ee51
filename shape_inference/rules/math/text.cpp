// The shapes of split, filtered and counted strings.
#include "shape_inference/rules/math/text.hpp"

#include <algorithm>

namespace tenon::rules {
namespace {

const Shape& require_list_or_rows(const Rule& rule) {
  if (rule.rank(0) != 1 && rule.rank(0) != 2) {
    invalid("X must have rank 1 or 2, got {}", rule.rank(0));
  }
  return rule.shape(0);
}

/// The n-grams in the pool, which `ngram_counts` cuts into the 1-grams, the 2-grams and so on.
std::int64_t pooled_count(const Rule& rule) {
  const Attributes& attributes = rule.attributes();
  const bool is_text = rule.dtype(0) == DType::string;
  const char* pool = is_text ? "pool_strings" : "pool_int64s";
  if (!attributes.has(pool)) {
    invalid("{} must be set for a {} input", pool, rule.dtype(0));
  }
  Integers starts = attributes.integers("ngram_counts");
  starts.push_back(is_text ? std::ssize(attributes.texts(pool)) : std::ssize(attributes.integers(pool)));
  std::int64_t count = 0;
  for (std::int64_t length = 1; length < std::ssize(starts); ++length) {
    const std::int64_t first = starts[length - 1];
    const std::int64_t end = starts[length];
    if (first < 0 || end < first || (end - first) % length != 0) {
      invalid("ngram_counts must cut {} into whole n-grams, but the {}-grams span {} to {}", pool, length, first, end);
    }
    count += (end - first) / length;
  }
  return count;
}

}  // namespace

void string_split(Rule& rule) {
  Shape shape = rule.shape(0);
  rule.set_shape(1, shape);
  shape.push_back(product(shape) == 0 ? Dim(0) : rule.unknown());
  rule.set_shape(0, std::move(shape));
}

void string_normalizer(Rule& rule) {
  Shape shape = require_list_or_rows(rule);
  if (shape.size() == 2) {
    shape[0] = rule.require_equal("the number of rows and 1", shape[0], 1);
  }
  // If no word is left, the result is one empty string.
  const Dim most = max(shape.back(), 1);
  const bool drops_words = rule.attributes().has("stopwords") && !rule.attributes().texts("stopwords").empty();
  shape.back() = drops_words ? rule.unknown(most) : most;
  rule.set_shape(0, std::move(shape));
}

void tf_idf(Rule& rule) {
  const Attributes& attributes = rule.attributes();
  rule.require_at_least("min_gram_length", attributes.integer("min_gram_length"), 1);
  rule.require_at_least("max_gram_length", attributes.integer("max_gram_length"),
                        attributes.integer("min_gram_length"));
  rule.require_at_least("max_skip_count", attributes.integer("max_skip_count"), 0);
  const Integers& columns = attributes.integers("ngram_indexes");
  rule.require_at_least("the length of ngram_indexes", std::ssize(columns), 1);
  rule.require_equal("the numbers of pooled n-grams and of ngram_indexes", pooled_count(rule), std::ssize(columns));
  const auto [lowest, highest] = std::minmax_element(columns.begin(), columns.end());
  rule.require_at_least("each of ngram_indexes", *lowest, 0);
  if (attributes.has("weights")) {
    rule.require_at_least("the number of weights", std::ssize(attributes.floats("weights")), Dim(*highest) + 1);
  }
  Shape shape = require_list_or_rows(rule);
  shape.back() = Dim(*highest) + 1;
  rule.set_shape(0, std::move(shape));
}

}  // namespace tenon::rules
