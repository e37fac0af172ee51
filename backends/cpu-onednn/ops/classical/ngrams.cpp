// TfIdfVectorizer. Its pool is a trie, so one walk from a token finds the n-grams of every length that start there.
#include <algorithm>
#include <vector>

#include "base/scratch.hpp"
#include "ops/classical/kernels.hpp"
#include "ops/classical/vocabulary.hpp"

namespace tenon::cpu {
namespace {

/// The trie's first nodes are the tokens themselves, and the others are numbered by their edges.
class NgramCounter final : public kit::Kernel {
 public:
  explicit NgramCounter(kit::Node node)
      : shortest_(node.integer("min_gram_length")),
        longest_(std::min(node.integer("max_gram_length"), std::ssize(node.integers("ngram_counts")))),
        most_skips_(longest_ > 1 ? node.integer("max_skip_count") : 0),
        counts_(node.text("mode") != "IDF") {
    const std::vector<std::int64_t> pool = number_pool(node);
    const kit::Sizes starts = node.integers("ngram_counts");
    const kit::Sizes columns = node.integers("ngram_indexes");
    const bool is_weighted = node.text("mode") != "TF" && node.has("weights");
    const std::span<const float> weights = is_weighted ? node.reals("weights") : std::span<const float>();
    grams_.resize(tokens_.size());
    auto column = columns.begin();
    for (std::int64_t length = 1; length <= longest_; ++length) {
      const std::int64_t end = length < std::ssize(starts) ? starts[length] : std::ssize(pool);
      for (std::int64_t first = starts[length - 1]; first < end; first += length, ++column) {
        // Of equal n-grams, the first counts.
        if (Gram& gram = add_gram(std::span(pool).subspan(first, length)); gram.column < 0 && length >= shortest_) {
          gram = {*column, is_weighted ? weights[*column] : 1};
        }
      }
    }
  }

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node) override {
    ScratchPlan scratch;
    const auto numbered = scratch.add<std::int64_t>(node.input(0).size(-1), node.host().thread_count());
    scratch.request(node);
    return kit::prepared([this, numbered](const kit::Call& call) { run(call, numbered); });
  }

 private:
  struct Gram {
    std::int64_t column = -1;
    float weight = 0;
  };

  std::vector<std::int64_t> number_pool(kit::Node node) {
    std::vector<std::int64_t> pool;
    const auto number = [&](auto token) { pool.push_back(tokens_.add(token)); };
    if (node.input(0).dtype() == DType::string) {
      std::ranges::for_each(node.texts("pool_strings"), number);
    } else {
      std::ranges::for_each(node.integers("pool_int64s"), number);
    }
    return pool;
  }

  std::int64_t edge(std::int64_t parent, std::int64_t token) const { return parent * tokens_.size() + token; }

  Gram& add_gram(kit::Sizes tokens) {
    std::int64_t node = tokens.front();
    for (const std::int64_t token : tokens.subspan(1)) {
      node = tokens_.size() + edges_.add(edge(node, token));
    }
    grams_.resize(tokens_.size() + edges_.size());
    return grams_[node];
  }

  std::int64_t child(std::int64_t parent, std::int64_t token) const {
    const std::int64_t found = token != Vocabulary::absent ? edges_.find(edge(parent, token)) : Vocabulary::absent;
    return found != Vocabulary::absent ? tokens_.size() + found : Vocabulary::absent;
  }

  void run(const kit::Call& call, ScratchArray<std::int64_t> numbered) const {
    constexpr std::int64_t tokens_per_thread = 512;
    constexpr std::int64_t zeros_per_token = 128;
    const std::int64_t length = call.input(0).size(-1);
    const std::int64_t width = call.output().size(-1);
    const auto run_rows = [&](std::int64_t begin, std::int64_t end, int worker) {
      std::int64_t* const tokens = numbered.in(call, worker);
      for (std::int64_t row = begin; row < end; ++row) {
        Vocabulary::for_each_key(call.input(0), row * length, (row + 1) * length, [&](std::int64_t position, auto key) {
          tokens[position - row * length] = tokens_.find(key);
        });
        float* const results = call.output().data<float>() + row * width;
        std::fill_n(results, width, 0.0F);
        count_grams({tokens, tokens + length}, results);
      }
    };
    const std::int64_t grain = tokens_per_thread / (length + divide_up(width, zeros_per_token));
    call.host().parallel_ranges(call.output().count() / width, grain, run_rows);
  }

  void count_grams(kit::Sizes tokens, float* results) const {
    const auto count = [&](std::int64_t node) {
      if (node != Vocabulary::absent && grams_[node].column >= 0) {
        float& result = results[grams_[node].column];
        result = grams_[node].weight + (counts_ ? result : 0);
      }
    };
    const std::int64_t size = std::ssize(tokens);
    for (std::int64_t first = 0; first < size; ++first) {
      count(tokens[first]);
      for (std::int64_t stride = 1; stride - 1 <= most_skips_ && first + stride < size; ++stride) {
        std::int64_t node = tokens[first];
        for (std::int64_t step = 1; node != Vocabulary::absent && step < longest_ && first + step * stride < size;
             ++step) {
          node = child(node, tokens[first + step * stride]);
          count(node);
        }
      }
    }
  }

  std::int64_t shortest_;
  std::int64_t longest_;
  std::int64_t most_skips_;
  bool counts_;
  Vocabulary tokens_;
  Vocabulary edges_;
  std::vector<Gram> grams_;
};

}  // namespace

void add_ngram_kernel(kit::Registry& registry) {
  registry.kernel("TfIdfVectorizer",
                  {.create = [](kit::Node node, void* /*backend*/) { return std::make_unique<NgramCounter>(node); }});
}

}  // namespace tenon::cpu
