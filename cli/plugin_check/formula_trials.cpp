// Turns a formula into trials. What they vary follows from its text:
//
//   $(a|b|c)     a choice, whose options meet those of each other choice in some trial; choices that share a letter,
//                as in $g(a|b), take the same option
//   n, h, w, k   sizes that are odd, large, 1 and 0
//   p, q, r      sizes that sweep through every remainder
//   l            a size that is long
//
// A formula with no choice and no sweep is tried in each floating type, and any other in the first that is taken.
#include <algorithm>
#include <limits>

#include "cli/plugin_check/formula_parser.hpp"
#include "cli/plugin_check/pairwise.hpp"

namespace tenon::cli {
namespace {

class Choices {
 public:
  explicit Choices(std::string_view text) : text_(text) {
    for (std::size_t at = text.find('$'); at != std::string_view::npos; at = text.find('$', at + 1)) {
      const Choice choice = choice_at(text.substr(at));
      if (factors_.try_emplace(choice.key, counts_.size()).second) {
        counts_.push_back(choice.options.size());
      }
    }
  }

  const Levels& counts() const { return counts_; }
  std::string text_for(const Levels& row) const {
    std::string text = expand(text_, row);
    // Empty options leave their spaces behind.
    const auto is_idle = [](char kept, char next) { return next == ' ' && (kept == ' ' || kept == '<'); };
    text.erase(std::unique(text.begin(), text.end(), is_idle), text.end());
    return text;
  }

 private:
  struct Choice {
    /// Its letter, or where it stands in the text.
    std::string key;
    std::vector<std::string_view> options;
    std::size_t length = 0;
  };

  Choice choice_at(std::string_view rest) const {
    const std::size_t open = rest.find('(');
    Choice choice{open > 1 ? std::string(rest.substr(1, open - 1)) : std::to_string(rest.data() - text_.data())};
    std::size_t start = open + 1;
    int depth = 1;
    for (choice.length = start; depth > 0; ++choice.length) {
      const char letter = rest.at(choice.length);
      depth += letter == '(' ? 1 : (letter == ')' ? -1 : 0);
      if (depth == 0 || (depth == 1 && letter == '|')) {
        choice.options.push_back(rest.substr(start, choice.length - start));
        start = choice.length + 1;
      }
    }
    return choice;
  }

  std::string expand(std::string_view part, const Levels& row) const {
    const std::size_t at = part.find('$');
    if (at == std::string_view::npos) {
      return std::string(part);
    }
    const Choice choice = choice_at(part.substr(at));
    return std::string(part.substr(0, at)) + expand(choice.options.at(row[factors_.at(choice.key)]), row) +
           expand(part.substr(at + choice.length), row);
  }

  std::string_view text_;
  std::map<std::string, std::size_t> factors_;
  Levels counts_;
};

NamedSizes named(std::int64_t n, std::int64_t h, std::int64_t w, std::int64_t k) {
  return {{'n', n}, {'h', h}, {'w', w}, {'k', k}, {'p', 1}, {'q', 1}, {'r', 1}, {'l', 1}};
}

bool has_choices(const Formula& formula) { return formula.text.find('$') != std::string::npos; }

bool is_sweep(const ParsedFormula& parsed) { return parsed.size_names.find_first_of("pqrl") != std::string::npos; }

std::vector<NamedSizes> size_sets_for(const ParsedFormula& parsed, bool is_varied) {
  std::vector<NamedSizes> sets;
  if (parsed.size_names.find('l') != std::string::npos) {
    for (const std::int64_t size : long_sizes) {
      sets.emplace_back(named(1, 1, 1, 1))['l'] = size;
    }
  } else if (is_sweep(parsed)) {
    // The three are out of step, so that no two are equal and all are seldom large.
    const std::span<const std::int64_t> sizes = swept_sizes();
    for (std::size_t turn = 0; turn < sizes.size(); ++turn) {
      NamedSizes& set = sets.emplace_back(named(1, 1, 1, 1));
      for (std::size_t lag = 0; lag < 3; ++lag) {
        set["pqr"[lag]] = sizes[(turn + lag * (sizes.size() / 3)) % sizes.size()];
      }
    }
  } else if (is_varied) {
    sets = {named(2, 7, 6, 13), named(1, 6, 11, 35)};
  } else {
    sets = {named(3, 7, 5, 13), named(2, 19, 33, 67), named(1, 1, 1, 1), named(0, 7, 5, 13), named(1, 8, 16, 0)};
  }
  return sets;
}

Feed feed_for(const ParsedFormula& parsed, const NamedSizes& sizes, Random& random) {
  Feed feed;
  for (const ValueId input : parsed.graph.inputs) {
    const DeclaredType& declared = *parsed.graph.values[input].declared;
    Integers shape;
    for (const DeclaredSize& size : declared.shape.value_or(std::vector<DeclaredSize>())) {
      shape.push_back(size.number ? *size.number : sizes.at(size.label[0]));
    }
    Distribution distribution = parsed.distributions[feed.size()];
    distribution.marks_row_ends = is_sweep(parsed);
    feed.emplace_back(as_tensor(random_elements(declared.dtype, shape, random, distribution)));
  }
  return feed;
}

class FormulaTrials {
 public:
  FormulaTrials(const Formula& formula, Effort effort, const Examine& examine)
      : formula_(formula), choices_(formula.text), effort_(effort), examine_(examine) {}

  void run() {
    for (const DType floating : {DType::float32, DType::float16, DType::bfloat16, DType::float64}) {
      const bool is_taken = cover_pairs(choices_.counts(), std::numeric_limits<std::size_t>::max(),
                                        [&](const Levels& row) { return try_text(choices_.text_for(row), floating); });
      if (!has_floating_type_ || (is_taken && (has_choices(formula_) || is_sweep_ || effort_ == Effort::light))) {
        return;
      }
    }
  }

 private:
  bool try_text(const std::string& text, DType floating) {
    const ParsedFormula parsed = parse_formula(text, floating, named(1, 1, 1, 1));
    has_floating_type_ = has_floating_type_ || parsed.has_floating_type;
    is_sweep_ = is_sweep(parsed);
    const std::vector<NamedSizes> sets = size_sets_for(parsed, has_choices(formula_));
    if (!parsed.has_fixed_sizes) {
      return try_sizes(text, parsed, sets);
    }
    // Each set of sizes is a model of its own.
    const std::size_t step = effort_ == Effort::light && is_sweep_ ? 7 : 1;
    bool is_taken = false;
    for (std::size_t index = 0; index < sets.size(); index += step) {
      is_taken = try_sizes(text, parse_formula(text, floating, sets[index]), {&sets[index], 1}) || is_taken;
    }
    return is_taken;
  }

  bool try_sizes(const std::string& text, const ParsedFormula& parsed, std::span<const NamedSizes> sets) {
    Trial trial{.title = text,
                .graph = parsed.graph,
                .kind = is_sweep_ ? Trial::Kind::sweep
                                  : (has_choices(formula_) ? Trial::Kind::variation : Trial::Kind::ordinary),
                .needs_pass = is_fusion(formula_.group) || effort_ == Effort::light};
    for (const NamedSizes& sizes : sets) {
      trial.feeds.push_back(feed_for(parsed, sizes, random_));
    }
    return examine_(trial);
  }

  const Formula& formula_;
  Choices choices_;
  Effort effort_;
  const Examine& examine_;
  Random random_{2};
  bool has_floating_type_ = false;
  bool is_sweep_ = false;
};

}  // namespace

bool makes_many_trials(const Formula& formula) {
  return has_choices(formula) || is_sweep(parse_formula(formula.text, DType::float32, named(1, 1, 1, 1)));
}

void try_formula(const Formula& formula, Effort effort, const Examine& examine) {
  FormulaTrials(formula, effort, examine).run();
}

}  // namespace tenon::cli
