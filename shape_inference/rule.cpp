// The vocabulary of shape rules: reading inputs, stating requirements and setting outputs.
#include "shape_inference/rule.hpp"

#include <algorithm>
#include <utility>

namespace tenon {
namespace {

/// A longer broadcast is left until the sizes are known, so that a node's cost is linear in the number of its inputs.
constexpr std::size_t longest_broadcast = 128;

/// The text may hold names from a model, so it is never given to a formatter.
template <typename Print>
std::string fill_in(std::string_view text, std::span<const Dim> sizes, const Print& print) {
  std::string message;
  for (const Dim& size : sizes) {
    const std::size_t gap = text.find("{}");
    if (gap == std::string_view::npos) {
      break;
    }
    message += text.substr(0, gap);
    message += print(size);
    text.remove_prefix(gap + 2);
  }
  return message += text;
}

bool is_one(const Dim& size) { return size.is_constant() && size.constant() == 1; }

/// Lower is simpler. Among equals the older symbols win, since the graph's inputs have the oldest.
std::pair<std::size_t, std::uint32_t> intricacy(const Dim& size) {
  std::uint32_t newest = 0;
  size.for_each_symbol([&newest](const Symbol& symbol) { newest = std::max(newest, symbol.id); });
  return {size.is_constant() ? 0 : size.complexity() + 1, newest};
}

Interval range_of(DType dtype) {
  if (dtype == DType::boolean) {
    return {0, 1};
  }
  const auto value_bits = static_cast<unsigned>(std::min(bits_of(dtype) - (is_signed(dtype) ? 1 : 0), 63));
  const auto high = static_cast<std::int64_t>((std::uint64_t{1} << value_bits) - 1);
  return {is_signed(dtype) ? -high - 1 : 0, high};
}

bool fits(Rule& rule, const Dim& element, DType dtype) {
  const Interval range = range_of(dtype);
  const Interval bounds = element.bounds();
  const bool may_assume = dtype == DType::int32;
  return (bounds.low >= range.low || (may_assume && rule.assume(at_least(element, range.low)))) &&
         (bounds.high <= range.high || (may_assume && rule.assume(at_most(element, range.high))));
}

void set_fact(std::vector<Fact>& facts, Fact fact) {
  std::erase_if(facts, [&fact](const Fact& old) { return old.name == fact.name; });
  facts.push_back(std::move(fact));
}

}  // namespace

std::string Requirement::message() const {
  return fill_in(text, sizes, [](const Dim& size) { return size.to_string(); });
}

std::string Requirement::message(Bindings bindings) const {
  return fill_in(text, sizes, [bindings](const Dim& size) { return std::to_string(size.evaluate(bindings)); });
}

const ValueType& Rule::type(std::size_t input) const {
  if (!has_input(input)) {
    invalid("input {} is missing", input);
  }
  return *inputs_[input];
}

const Shape& Rule::shape(std::size_t input) const {
  const std::optional<Shape>& known = type(input).shape;
  if (!known) {
    throw CannotTell{};
  }
  return *known;
}

bool Rule::has_values(std::size_t input) const {
  if (!has_input(input)) {
    return false;
  }
  const ValueType& known = type(input);
  return known.contents || (known.constant && has_integer_elements(*known.constant));
}

std::vector<Dim> Rule::values(std::size_t input) const {
  if (const ValueType& known = type(input); known.contents) {
    return *known.contents;
  }
  const Integers elements = integers(input);
  return {elements.begin(), elements.end()};
}

Integers Rule::integers(std::size_t input) const {
  const ValueType& known = type(input);
  if (known.contents) {
    if (std::optional<Integers> numbers = constants_of(*known.contents)) {
      return std::move(*numbers);
    }
  } else if (has_values(input)) {
    return known.constant->integers();
  }
  throw CannotTell{};
}

std::vector<double> Rule::doubles(std::size_t input) const {
  if (const ConstantPtr& constant = type(input).constant) {
    return constant->doubles();
  }
  const Integers elements = integers(input);
  return {elements.begin(), elements.end()};
}

std::int64_t Rule::number(const Dim& size) {
  if (!size.is_constant()) {
    throw CannotTell{};
  }
  return size.constant();
}

void Rule::require(const Condition& condition, std::string_view text, std::initializer_list<Dim> sizes) {
  const Truth truth = condition.decide();
  if (truth == Truth::yes) {
    return;
  }
  Requirement requirement{condition, std::string(text), sizes};
  if (truth == Truth::no) {
    invalid("{}", requirement.message());
  }
  result_.requirements.push_back(std::move(requirement));
}

Dim Rule::require_equal(std::string_view what, const Dim& left, const Dim& right) {
  if (left == right) {
    return left;
  }
  require(equal(left, right), std::string(what) + " must match, got {} and {}", {left, right});
  return intricacy(right) < intricacy(left) ? right : left;
}

void Rule::require_at_least(std::string_view what, const Dim& size, const Dim& least) {
  if (!size.is_constant() || !least.is_constant() || size.constant() < least.constant()) {
    require(at_least(size, least), std::string(what) + " must be at least {}, got {}", {least, size});
  }
}

void Rule::require_at_most(std::string_view what, const Dim& size, const Dim& most) {
  if (!size.is_constant() || !most.is_constant() || size.constant() > most.constant()) {
    require(at_most(size, most), std::string(what) + " must be at most {}, got {}", {most, size});
  }
}

const Shape& Rule::require_rank(std::string_view what, std::size_t input, std::int64_t rank) const {
  if (this->rank(input) != rank) {
    invalid("{} must have rank {}, got {}", what, rank, this->rank(input));
  }
  return shape(input);
}

const Shape& Rule::require_rank_at_least(std::string_view what, std::size_t input, std::int64_t rank) const {
  if (this->rank(input) < rank) {
    invalid("{} must have rank {} or more, got {}", what, rank, this->rank(input));
  }
  return shape(input);
}

bool Rule::assume(const Condition& condition) {
  const Truth truth = condition.decide();
  return truth == Truth::yes || (truth == Truth::cannot_tell && context_.may_assume(condition));
}

std::int64_t Rule::axis(std::int64_t axis, std::int64_t rank, std::string_view what) {
  if (axis < -rank || axis >= rank) {
    invalid("{} {} is out of range for rank {}", what, axis, rank);
  }
  return axis < 0 ? axis + rank : axis;
}

Integers Rule::axes(const Integers& axes, std::int64_t rank, std::string_view what) {
  Integers resolved;
  resolved.reserve(axes.size());
  for (const std::int64_t given : axes) {
    if (given < -rank || given >= rank) {
      invalid("{} has axis {}, which is out of range for rank {}", what, given, rank);
    }
    const std::int64_t position = axis(given, rank);
    if (std::find(resolved.begin(), resolved.end(), position) != resolved.end()) {
      invalid("{} has axis {} twice", what, position);
    }
    resolved.push_back(position);
  }
  return resolved;
}

Dim Rule::broadcast(const Dim& left, const Dim& right) {
  if (left == right || is_one(right)) {
    return left;
  }
  if (is_one(left)) {
    return right;
  }
  require(either(either(equal(left, right), equal(left, 1)), equal(right, 1)), "sizes {} and {} do not broadcast",
          {left, right});
  const Dim result = tenon::broadcast(left, right);
  return result.complexity() > longest_broadcast ? unknown(result) : result;
}

Shape Rule::broadcast(const Shape& left, const Shape& right) {
  Shape result = left.size() >= right.size() ? left : right;
  for (std::size_t from_end = std::min(left.size(), right.size()); from_end > 0; --from_end) {
    result[result.size() - from_end] = broadcast(left[left.size() - from_end], right[right.size() - from_end]);
  }
  return result;
}

void Rule::require_broadcast_to(std::string_view what, const Shape& shape, const Shape& target) {
  if (shape.size() > target.size()) {
    invalid("{} must have rank {} or less to broadcast, got {}", what, target.size(), shape.size());
  }
  for (std::size_t index = 0; index < shape.size(); ++index) {
    const Dim& size = shape[index];
    const Dim& wanted = target[target.size() - shape.size() + index];
    if (size != wanted && !is_one(size)) {
      require(either(equal(size, wanted), equal(size, 1)),
              std::string(what) + " has size {}, which does not broadcast to {}", {size, wanted});
    }
  }
}

Dim Rule::unknown(const std::optional<Dim>& upper_bound) {
  result_.is_open = true;
  const std::int64_t high = upper_bound ? upper_bound->bounds().high : largest_size;
  return context_.fresh_symbol({0, std::clamp<std::int64_t>(high, 0, largest_size)});
}

void Rule::set_shape(std::size_t output, Shape shape) {
  if (output < output_count()) {
    result_.outputs[output].shape = std::move(shape);
  }
}

void Rule::set_dtype(std::size_t output, DType dtype) {
  if (output < output_count()) {
    result_.outputs[output].dtype = dtype;
  }
}

void Rule::set_type(std::size_t output, ValueType type) {
  if (output < output_count()) {
    result_.outputs[output] = std::move(type);
  }
}

void Rule::set_contents(std::size_t output, std::vector<Dim> contents) {
  if (output >= output_count() || std::cmp_greater(contents.size(), most_carried_elements)) {
    return;
  }
  ValueType& result = result_.outputs[output];
  const bool has_place = result.is_tensor() && can_carry_contents(result.dtype) && result.shape &&
                         constants_of(*result.shape) &&
                         product(*result.shape) == Dim(static_cast<std::int64_t>(contents.size()));
  const auto fits_type = [&](const Dim& element) { return fits(*this, element, result.dtype); };
  if (has_place && std::all_of(contents.begin(), contents.end(), fits_type)) {
    result.contents = std::move(contents);
  }
}

void Rule::resolve(std::string_view name, const Dim& value) {
  set_fact(result_.facts, {std::string(name), {value}, false});
}

void Rule::resolve(std::string_view name, std::vector<Dim> values) {
  set_fact(result_.facts, {std::string(name), std::move(values), true});
}

void Rule::resolve(std::string_view name, const Integers& values) {
  resolve(name, std::vector<Dim>(values.begin(), values.end()));
}

}  // namespace tenon
