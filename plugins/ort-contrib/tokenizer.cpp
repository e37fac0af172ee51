// Tokenizer: cuts each string into tokens, by an expression for the tokens or by some for what lies between them.
#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

#include "operators.hpp"
#include "tenon/kit/regex.hpp"

namespace tenon::ort_contrib {
namespace {

using Tokens = std::vector<std::string_view>;

/// Both ways to ask for it take newlines too.
bool cuts_into_characters(kit::Node node) {
  return node.has("separators") ? node.texts("separators") == Tokens{""} : node.text("tokenexp") == ".";
}

void validate_tokenizer(kit::Node node) {
  if (node.has("separators") ? node.texts("separators").empty()
                             : !node.has("tokenexp") || node.text("tokenexp").empty()) {
    kit::invalid("separators or tokenexp must be set, and not be empty");
  }
  const std::int64_t shortest = node.integer("mincharnum");
  if (shortest < 1 || (shortest > 1 && cuts_into_characters(node))) {
    kit::invalid("mincharnum must be at least 1, and just 1 where each character is a token, got ", shortest);
  }
}

void infer_tokens(const kit::Rule& rule) {
  kit::Shape shape = rule.shape(0);
  if (shape.size() != 1 && shape.size() != 2) {
    kit::invalid("X must have rank 1 or 2, got ", shape.size());
  }
  shape.push_back(rule.unknown());
  rule.set_shape(0, shape);
}

class Tokenizer final : public kit::Kernel {
 public:
  explicit Tokenizer(kit::Node node)
      : padding_(node.text("pad_value")), shortest_(node.integer("mincharnum")), marks_(node.flag("mark")) {
    if (cuts_into_characters(node)) {
      expressions_.emplace_back(R"([\x{0}-\x{10FFFF}])");
    } else if (node.has("separators")) {
      separates_ = true;
      for (const std::string_view separator : node.texts("separators")) {
        expressions_.emplace_back(separator);
      }
    } else {
      expressions_.emplace_back(node.text("tokenexp"));
    }
  }

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& /*node*/) override {
    return kit::prepared([this](const kit::Call& call) { run(call); });
  }

 private:
  void run(const kit::Call& call) const {
    std::vector<kit::RegexSearch> searches(expressions_.begin(), expressions_.end());
    Tokens tokens;
    std::vector<std::size_t> starts{0};
    std::size_t most = 0;
    for (const tenon_string& text : call.input(0).elements<const tenon_string>()) {
      if (separates_) {
        add_parts(searches, {text.data, text.length}, tokens);
      } else {
        add_matches(searches.front(), {text.data, text.length}, tokens);
      }
      most = std::max(most, tokens.size() - starts.back());
      starts.push_back(tokens.size());
    }

    // With no token at all, there are no marks either.
    const std::size_t width = most > 0 && marks_ ? most + 2 : most;
    std::vector<std::int64_t> shape(call.input(0).shape().begin(), call.input(0).shape().end());
    shape.push_back(static_cast<std::int64_t>(width));
    auto* const output = call.size_output(0, shape).data<tenon_string>();
    for (std::size_t row = 0; width > 0 && row + 1 < starts.size(); ++row) {
      write_row(std::span(tokens).subspan(starts[row], starts[row + 1] - starts[row]), {output + (row * width), width});
    }
  }

  void add_matches(kit::RegexSearch& search, std::string_view text, Tokens& tokens) const {
    for (std::size_t from = 0; from < text.size();) {
      const std::optional<std::string_view> match = search.find(text, from);
      if (!match || match->begin() == text.end()) {
        return;
      }
      const bool is_kept = keep_if_long(*match, tokens);
      from = (match->begin() - text.begin()) + (is_kept ? match->size() : kit::character_bytes(*match->data()));
    }
  }

  /// Each separator cuts the parts that those before it have left.
  void add_parts(std::span<kit::RegexSearch> separators, std::string_view text, Tokens& tokens) const {
    const auto add = [&](std::string_view part) {
      if (keep_if_long(part, tokens) && separators.size() > 1) {
        tokens.pop_back();
        add_parts(separators.subspan(1), part, tokens);
      }
    };
    for (std::size_t from = 0; from < text.size();) {
      const std::string_view gap = separators.front().find(text, from).value_or(text.substr(text.size()));
      const std::size_t end = gap.begin() - text.begin();
      add(text.substr(from, end - from));
      from = end + (gap.empty() && end < text.size() ? kit::character_bytes(text[end]) : gap.size());
    }
  }

  bool keep_if_long(std::string_view token, Tokens& tokens) const {
    std::int64_t characters = 0;
    for (std::size_t position = 0; position < token.size() && characters < shortest_; ++characters) {
      position += kit::character_bytes(token[position]);
    }
    if (characters == shortest_) {
      tokens.push_back(token);
    }
    return characters == shortest_;
  }

  void write_row(std::span<const std::string_view> tokens, std::span<tenon_string> row) const {
    constexpr tenon_string start_of_text{"\x02", 1};
    constexpr tenon_string end_of_text{"\x03", 1};
    std::ranges::fill(row, tenon_string{padding_.data(), padding_.size()});
    std::ranges::transform(tokens, row.begin() + (marks_ ? 1 : 0),
                           [](std::string_view token) { return tenon_string{token.data(), token.size()}; });
    if (marks_) {
      row.front() = start_of_text;
      row[tokens.size() + 1] = end_of_text;
    }
  }

  std::vector<kit::Regex> expressions_;
  std::string padding_;
  std::int64_t shortest_;
  bool marks_;
  bool separates_ = false;
};

}  // namespace

void add_tokenizer(kit::Registry& registry) {
  registry.add(kit::Definition(domain, "Tokenizer", "X: string -> Y: string")
                   .required("mark", TENON_ATTRIBUTE_INT)
                   .required("mincharnum", TENON_ATTRIBUTE_INT)
                   .required("pad_value", TENON_ATTRIBUTE_STRING)
                   .optional("separators", TENON_ATTRIBUTE_STRINGS)
                   .optional("tokenexp", TENON_ATTRIBUTE_STRING)
                   .validator(validate_tokenizer)
                   .rule(infer_tokens)
                   .data_dependent());
  registry.kernel({domain, "Tokenizer"},
                  {.create = [](kit::Node node, void* /*backend*/) { return std::make_unique<Tokenizer>(node); }});
}

}  // namespace tenon::ort_contrib
