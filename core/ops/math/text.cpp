// Operators on strings.
#include "shape_inference/rules/math/text.hpp"

#include "core/ops/math/families.hpp"
#include "shape_inference/rules/math/elementwise.hpp"

namespace tenon::math {

void define_text(OpRegistry& registry) {
  registry.define("StringConcat", "X: string, Y: string -> Z: string", 20).rule(rules::elementwise);
  registry.define("RegexFullMatch", "X: string -> Y: bool", 20).attribute("pattern", "").rule(rules::elementwise);
  registry.define("StringSplit", "X: string -> Y: string, Z: int64", 20)
      .attribute("delimiter", "")
      .attribute("maxsplit", -1)
      .rule(rules::string_split)
      .data_dependent()
      .form("A negative `maxsplit` sets no limit.");
  registry.define("StringNormalizer", "X: string -> Y: string", 10)
      .choice("case_change_action", {"NONE", "LOWER", "UPPER"})
      .attribute("is_case_sensitive", 0)
      .attribute("locale", "")
      .optional("stopwords", TENON_ATTRIBUTE_STRINGS)
      .rule(rules::string_normalizer)
      .data_dependent();
  registry.define("TfIdfVectorizer", "X: string|int32|int64 -> Y: float32", 9)
      .choice("mode", {"TF", "IDF", "TFIDF"})
      .required("min_gram_length", TENON_ATTRIBUTE_INT)
      .required("max_gram_length", TENON_ATTRIBUTE_INT)
      .required("max_skip_count", TENON_ATTRIBUTE_INT)
      .required("ngram_counts", TENON_ATTRIBUTE_INTS)
      .required("ngram_indexes", TENON_ATTRIBUTE_INTS)
      .optional("pool_int64s", TENON_ATTRIBUTE_INTS)
      .optional("pool_strings", TENON_ATTRIBUTE_STRINGS)
      .optional("weights", TENON_ATTRIBUTE_FLOATS)
      .rule(rules::tf_idf)
      .form(
          "The pool that suits the input holds whole n-grams, one for each of `ngram_indexes`. "
          "`weights` follow the output's columns, as exporters write them.");
}

}  // namespace tenon::math
