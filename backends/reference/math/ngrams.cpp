// TfIdfVectorizer: counting the n-grams of a pool in rows of tokens.
#include <algorithm>
#include <map>
#include <span>

#include "elements.hpp"
#include "math/parts.hpp"
#include "math/strings.hpp"

namespace tenon::reference::math {
namespace {

/// The pool, with a number for each token, so that strings and integers are counted alike.
class Pool {
 public:
  explicit Pool(kit::Node node) {
    Integers tokens;
    if (node.input(0).dtype() == DType::string) {
      for (const std::string_view word : node.texts("pool_strings")) {
        tokens.push_back(numbers_.emplace(word, numbers_.size()).first->second);
      }
    } else {
      tokens.assign(node.integers("pool_int64s").begin(), node.integers("pool_int64s").end());
    }
    const kit::Sizes starts = node.integers("ngram_counts");
    std::size_t index = 0;
    for (std::int64_t length = 1; length <= std::ssize(starts); ++length) {
      const std::int64_t end = length < std::ssize(starts) ? starts[length] : std::ssize(tokens);
      for (std::int64_t first = starts[length - 1]; first < end; first += length) {
        grams_.emplace(Integers(tokens.begin() + first, tokens.begin() + first + length), index++);
      }
    }
    shortest_ = node.integer("min_gram_length");
    longest_ = std::min<std::int64_t>(node.integer("max_gram_length"), std::ssize(starts));
    most_skips_ = node.integer("max_skip_count");
  }

  /// A word that is not in the pool gets -1.
  Integers tokens_of(kit::Tensor input) const {
    if (input.dtype() != DType::string) {
      return read_integers(input);
    }
    Integers tokens;
    for (std::int64_t position = 0; position < input.count(); ++position) {
      const auto found = numbers_.find(text_at(input, position));
      tokens.push_back(found != numbers_.end() ? found->second : -1);
    }
    return tokens;
  }

  /// How often each n-gram that occurs in the row does, by its index in the pool.
  std::map<std::size_t, double> count(std::span<const std::int64_t> row) const {
    std::map<std::size_t, double> counts;
    for (std::int64_t length = shortest_; length <= longest_; ++length) {
      const std::int64_t skips = length == 1 ? 0 : std::min<std::int64_t>(most_skips_, std::ssize(row));
      Integers gram(length);
      for (std::int64_t stride = 1; stride <= skips + 1; ++stride) {
        for (std::int64_t first = 0; first + ((length - 1) * stride) < std::ssize(row); ++first) {
          for (std::int64_t step = 0; step < length; ++step) {
            gram[step] = row[first + (step * stride)];
          }
          if (const auto found = grams_.find(gram); found != grams_.end()) {
            ++counts[found->second];
          }
        }
      }
    }
    return counts;
  }

 private:
  std::map<std::string_view, std::int64_t> numbers_;
  std::map<Integers, std::size_t> grams_;
  std::int64_t shortest_;
  std::int64_t longest_;
  std::int64_t most_skips_;
};

void vectorize(const kit::Call& call, const Pool& pool) {
  const kit::Node node = call.node();
  const std::string_view mode = node.text("mode");
  const kit::Sizes columns = node.integers("ngram_indexes");
  const Integers tokens = pool.tokens_of(call.input(0));
  const std::int64_t row_length = call.input(0).size(-1);
  const std::int64_t width = call.output().size(-1);
  Doubles results(call.output().count());
  for (std::int64_t row = 0; row * width < std::ssize(results); ++row) {
    for (const auto& [gram, count] : pool.count(std::span(tokens).subspan(row * row_length, row_length))) {
      const double weight = mode != "TF" && node.has("weights") ? node.reals("weights")[columns[gram]] : 1;
      double& result = results[(row * width) + columns[gram]];
      result = mode == "IDF" ? weight : result + (count * weight);
    }
  }
  write_all(call.output(), results);
}

std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node) {
  return kit::prepared([pool = Pool(node)](const kit::Call& call) { vectorize(call, pool); });
}

}  // namespace

void add_ngrams(kit::Registry& registry) { registry.kernel("TfIdfVectorizer", {.prepare = prepare}); }

}  // namespace tenon::reference::math
