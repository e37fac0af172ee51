// Parsing an Einsum equation, and the shape that it gives.
#include "shape_inference/rules/math/einsum.hpp"

#include <algorithm>
#include <map>
#include <string>

namespace tenon::rules {
namespace {

constexpr std::string_view ellipsis = "...";

/// One operand's part of an equation.
struct Subscripts {
  static Subscripts parse(std::string_view text) {
    Subscripts subscripts{std::string(text), text.find(ellipsis)};
    if (subscripts.has_ellipsis()) {
      subscripts.letters.erase(subscripts.ellipsis_at, ellipsis.size());
    }
    for (const char letter : subscripts.letters) {
      if ((letter < 'a' || letter > 'z') && (letter < 'A' || letter > 'Z')) {
        invalid("a term of the equation must be letters and at most one ellipsis, got \"{}\"", text);
      }
    }
    return subscripts;
  }

  bool has_ellipsis() const { return ellipsis_at != std::string::npos; }

  /// A name per axis: a letter's code, or for the ellipsis a number that counts up to -1, as broadcasting aligns.
  Integers names(std::int64_t ellipsis_rank) const {
    Integers axes(letters.begin(), letters.end());
    for (std::int64_t back = 1; has_ellipsis() && back <= ellipsis_rank; ++back) {
      axes.insert(axes.begin() + static_cast<std::ptrdiff_t>(ellipsis_at), -back);
    }
    return axes;
  }

  std::string letters;
  std::size_t ellipsis_at;
};

std::vector<Subscripts> parse_inputs(std::string_view text) {
  std::vector<Subscripts> terms;
  for (std::size_t first = 0; first <= text.size();) {
    const std::size_t end = std::min(text.find(',', first), text.size());
    terms.push_back(Subscripts::parse(text.substr(first, end - first)));
    first = end + 1;
  }
  return terms;
}

/// With no arrow, the output has the ellipsis and then the letters that occur once, in ASCII order.
Subscripts implicit_output(const std::map<std::int64_t, int>& occurrences) {
  Subscripts output{"", 0};
  for (const auto& [name, times] : occurrences) {
    if (name > 0 && times == 1) {
      output.letters += static_cast<char>(name);
    }
  }
  return output;
}

}  // namespace

EinsumLabels EinsumLabels::parse(std::string_view equation, std::span<const std::int64_t> ranks) {
  std::string text(equation);
  std::erase(text, ' ');
  const std::size_t arrow = text.find("->");
  const std::vector<Subscripts> terms = parse_inputs(text.substr(0, arrow));
  if (terms.size() != ranks.size()) {
    invalid("the equation \"{}\" has {} terms for {} inputs", equation, terms.size(), ranks.size());
  }

  EinsumLabels labels;
  std::map<std::int64_t, int> occurrences;
  std::int64_t ellipsis_rank = 0;
  for (std::size_t input = 0; input < terms.size(); ++input) {
    const std::int64_t spare = ranks[input] - std::ssize(terms[input].letters);
    if (spare < 0 || (spare > 0 && !terms[input].has_ellipsis())) {
      invalid("the equation \"{}\" names {} axes of input {}, which has rank {}", equation, terms[input].letters.size(),
              input, ranks[input]);
    }
    ellipsis_rank = std::max(ellipsis_rank, spare);
    for (const std::int64_t name : labels.inputs.emplace_back(terms[input].names(spare))) {
      ++occurrences[name];
    }
  }

  const Subscripts output =
      arrow == std::string::npos ? implicit_output(occurrences) : Subscripts::parse(text.substr(arrow + 2));
  std::map<std::int64_t, std::int64_t> numbers;
  for (const std::int64_t name : output.names(ellipsis_rank)) {
    if (!occurrences.contains(name) || !numbers.emplace(name, numbers.size()).second) {
      invalid("the output of \"{}\" must name axes of the inputs once each, but has {}", equation,
              static_cast<char>(name));
    }
  }
  labels.output_rank = std::ssize(numbers);
  for (Integers& axes : labels.inputs) {
    for (std::int64_t& axis : axes) {
      axis = numbers.emplace(axis, numbers.size()).first->second;
    }
  }
  labels.count = std::ssize(numbers);
  return labels;
}

void einsum(Rule& rule) {
  Integers ranks;
  for (std::size_t input = 0; input < rule.input_count(); ++input) {
    ranks.push_back(rule.rank(input));
  }
  const EinsumLabels labels = EinsumLabels::parse(rule.attributes().text("equation"), ranks);
  Shape sizes(labels.count, 1);
  Integers all_labels;
  for (std::size_t input = 0; input < rule.input_count(); ++input) {
    const Integers& axes = labels.inputs[input];
    const Shape& shape = rule.shape(input);
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      const auto first = std::find(axes.begin(), axes.end(), axes[axis]) - axes.begin();
      rule.require_equal("the sizes of a diagonal", shape[first], shape[axis]);
      sizes[axes[axis]] = rule.broadcast(sizes[axes[axis]], shape[axis]);
      all_labels.push_back(axes[axis]);
    }
  }
  rule.set_shape(0, {sizes.begin(), sizes.begin() + labels.output_rank});
  rule.resolve("labels", all_labels);
  rule.resolve("sizes", std::move(sizes));
}

}  // namespace tenon::rules
