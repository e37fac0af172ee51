// Joining, splitting, matching and normalising strings.
#include <algorithm>
#include <set>
#include <string>

#include "elements.hpp"
#include "math/parts.hpp"
#include "math/strings.hpp"
#include "tenon/kit/broadcast.hpp"
#include "tenon/kit/regex.hpp"

namespace tenon::reference::math {
namespace {

using Words = std::vector<std::string_view>;

void concatenate(const kit::Call& call) {
  const kit::Broadcast<2> walk(call.output().shape(), {call.input(0).shape(), call.input(1).shape()});
  for (std::int64_t position = 0; position < walk.count(); ++position) {
    const auto [left, right] = walk.offsets(position);
    const std::string joined = std::string(text_at(call.input(0), left)).append(text_at(call.input(1), right));
    call.output().data<tenon_string>()[position] = call.store(joined);
  }
}

std::unique_ptr<kit::Prepared> prepare_match(const kit::Preparation& node) {
  return kit::prepared([pattern = kit::Regex(node.text("pattern"))](const kit::Call& call) {
    kit::RegexSearch search(pattern);
    for (std::int64_t position = 0; position < call.input(0).count(); ++position) {
      call.output().data<bool>()[position] = search.matches_whole(text_at(call.input(0), position));
    }
  });
}

/// Runs of ASCII white space separate words, and count for nothing at either end.
Words split_at_spaces(std::string_view text, std::int64_t most_splits) {
  constexpr std::string_view spaces = " \t\n\v\f\r";
  text = text.substr(0, text.find_last_not_of(spaces) + 1);
  Words words;
  for (std::size_t first = text.find_first_not_of(spaces); first != std::string_view::npos;) {
    const std::size_t end = std::ssize(words) == most_splits ? text.size() : text.find_first_of(spaces, first);
    words.push_back(text.substr(first, end - first));
    first = text.find_first_not_of(spaces, end);
  }
  return words;
}

Words split_at(std::string_view delimiter, std::string_view text, std::int64_t most_splits) {
  Words words;
  for (std::size_t end = text.find(delimiter); end != std::string_view::npos && std::ssize(words) != most_splits;
       end = text.find(delimiter)) {
    words.push_back(text.substr(0, end));
    text.remove_prefix(end + delimiter.size());
  }
  words.push_back(text);
  return words;
}

/// Sizes the first output as the input with this last size, and fills it with empty strings.
std::span<tenon_string> size_strings(const kit::Call& call, kit::Sizes leading, std::int64_t last) {
  Integers shape(leading.begin(), leading.end());
  shape.push_back(last);
  const std::span<tenon_string> elements = call.size_output(0, shape).elements<tenon_string>();
  std::fill(elements.begin(), elements.end(), tenon_string{"", 0});
  return elements;
}

void split(const kit::Call& call) {
  const kit::Tensor input = call.input(0);
  const std::string_view delimiter = call.node().text("delimiter");
  const std::int64_t most_splits = call.node().integer("maxsplit");
  std::vector<Words> rows;
  Integers counts;
  for (std::int64_t position = 0; position < input.count(); ++position) {
    const std::string_view text = text_at(input, position);
    rows.push_back(delimiter.empty() ? split_at_spaces(text, most_splits) : split_at(delimiter, text, most_splits));
    counts.push_back(std::ssize(rows.back()));
  }
  write_all(call.output(1), counts);
  if (!call.output(0)) {
    return;
  }
  const std::int64_t width = counts.empty() ? 0 : *std::max_element(counts.begin(), counts.end());
  const std::span<tenon_string> elements = size_strings(call, input.shape(), width);
  for (std::size_t row = 0; row < rows.size(); ++row) {
    for (std::size_t column = 0; column < rows[row].size(); ++column) {
      elements[(row * width) + column] = {rows[row][column].data(), rows[row][column].size()};
    }
  }
}

void normalize(const kit::Call& call) {
  const kit::Node node = call.node();
  const kit::Tensor input = call.input(0);
  const bool is_case_sensitive = node.flag("is_case_sensitive");
  const kit::CaseMapping fold_case(kit::LetterCase::lower);
  const auto key_of = [&](std::string_view word) { return is_case_sensitive ? std::string(word) : fold_case(word); };
  std::set<std::string> stop_words;
  for (const std::string_view word : node.has("stopwords") ? node.texts("stopwords") : Words()) {
    stop_words.insert(key_of(word));
  }
  Words kept;
  for (std::int64_t position = 0; position < input.count(); ++position) {
    if (!stop_words.contains(key_of(text_at(input, position)))) {
      kept.push_back(text_at(input, position));
    }
  }
  const std::string_view action = node.text("case_change_action");
  const kit::CaseMapping change_case(action == "LOWER" ? kit::LetterCase::lower : kit::LetterCase::upper);
  const std::span<tenon_string> elements =
      size_strings(call, input.shape().first(input.rank() - 1), std::max<std::int64_t>(std::ssize(kept), 1));
  for (std::size_t index = 0; index < kept.size(); ++index) {
    elements[index] = call.store(action == "NONE" ? std::string(kept[index]) : change_case(kept[index]));
  }
}

kit::Refusal supports_locale(kit::Node node) {
  const std::string_view locale = node.text("locale");
  return kit::CaseMapping::differs_in(locale) ? kit::message("letter case in the locale ", locale, " is not supported")
                                              : "";
}

}  // namespace

void add_text(kit::Registry& registry) {
  registry.kernel("StringConcat", concatenate);
  registry.kernel("RegexFullMatch", {.prepare = prepare_match});
  registry.kernel("StringSplit", split);
  registry.kernel("StringNormalizer", {.supports = supports_locale, .run = normalize});
}

}  // namespace tenon::reference::math
