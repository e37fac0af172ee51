// Contents through element-wise operators and reductions.
#include "shape_inference/rules/math/contents.hpp"

#include <utility>
#include <vector>

#include "tenon/kit/broadcast.hpp"

namespace tenon::rules {
namespace {

/// The sizes, if a tensor of this shape is small enough to have contents.
std::optional<Integers> carried_sizes(const Shape& shape) {
  std::optional<Integers> sizes = constants_of(shape);
  return sizes && checked_count(*sizes) <= most_carried_elements ? sizes : std::nullopt;
}

std::optional<std::vector<Dim>> map_contents(const Rule& rule, const Shape& shape, const ElementFormula& formula) {
  std::vector<std::pair<const std::vector<Dim>*, kit::Broadcast<1>>> inputs;
  for (std::size_t input = 0; input < rule.input_count(); ++input) {
    if (!rule.has_input(input)) {
      continue;
    }
    const std::optional<std::vector<Dim>>& contents = rule.type(input).contents;
    if (!contents) {
      return std::nullopt;
    }
    const std::optional<Integers> sizes = carried_sizes(rule.shape(input));
    const std::optional<Integers> result_sizes = carried_sizes(shape);
    if (!sizes || !result_sizes) {
      return std::nullopt;
    }
    inputs.emplace_back(&*contents, kit::Broadcast<1>(*result_sizes, {*sizes}));
  }
  std::vector<Dim> results;
  for (std::int64_t position = 0; position < inputs.front().second.count(); ++position) {
    std::vector<Dim> operands;
    operands.reserve(inputs.size());
    for (const auto& [contents, walk] : inputs) {
      operands.push_back((*contents)[walk.offsets(position)[0]]);
    }
    std::optional<Dim> result = formula(operands);
    if (!result) {
      return std::nullopt;
    }
    results.push_back(std::move(*result));
  }
  return results;
}

std::optional<std::vector<Dim>> fold_contents(const Rule& rule, const Shape& kept,
                                              Dim (*fold)(const Dim&, const Dim&)) {
  const std::optional<std::vector<Dim>>& contents = rule.type(0).contents;
  if (!contents || contents->empty()) {
    return std::nullopt;
  }
  const std::optional<Integers> sizes = carried_sizes(rule.shape(0));
  const std::optional<Integers> kept_sizes = carried_sizes(kept);
  if (!sizes || !kept_sizes) {
    return std::nullopt;
  }
  // In row-major order, the results are first reached in their own order.
  const kit::Broadcast<1> walk(*sizes, {*kept_sizes});
  std::vector<Dim> results;
  for (std::int64_t position = 0; position < walk.count(); ++position) {
    const std::int64_t target = walk.offsets(position)[0];
    if (target == std::ssize(results)) {
      results.push_back((*contents)[position]);
    } else {
      results[target] = fold(results[target], (*contents)[position]);
    }
  }
  return results;
}

template <typename Compute>
void carry(Rule& rule, const Compute& compute) {
  std::optional<std::vector<Dim>> contents;
  try {
    contents = compute();
  } catch (const Error&) {
    return;
  }
  if (contents) {
    rule.set_contents(0, std::move(*contents));
  }
}

}  // namespace

void carry_elementwise(Rule& rule, const Shape& shape, const ElementFormula& formula) {
  carry(rule, [&] { return map_contents(rule, shape, formula); });
}

void carry_reduced(Rule& rule, const Shape& kept, Dim (*fold)(const Dim&, const Dim&)) {
  carry(rule, [&] { return fold_contents(rule, kept, fold); });
}

std::optional<Dim> truncated_quotient(Rule& rule, const Dim& dividend, const Dim& divisor) {
  const bool is_negative = divisor.bounds().high < 0;
  if (!is_negative && (divisor.bounds().low < 0 || !rule.assume(at_least(divisor, 1)))) {
    return std::nullopt;
  }
  const Dim magnitude = is_negative ? -divisor : divisor;
  const Dim quotient = floor_divide(max(dividend, 0), magnitude) - floor_divide(max(-dividend, 0), magnitude);
  return is_negative ? -quotient : quotient;
}

}  // namespace tenon::rules
