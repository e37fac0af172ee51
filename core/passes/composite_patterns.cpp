#include "core/passes/composite_patterns.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace tenon {
namespace {

/// The composites compute in float32, which would lose the precision of a float64 formula.
bool is_raisable(const ValueType& type) {
  return type.shape && (type.dtype == DType::float32 || type.dtype == DType::float16);
}

/// Coefficients, from the constant term up.
using Cubic = std::array<double, 4>;

std::optional<Cubic> multiplied(const Cubic& left, const Cubic& right) {
  Cubic result{};
  for (std::size_t first = 0; first < left.size(); ++first) {
    for (std::size_t second = 0; second < right.size(); ++second) {
      if (first + second < result.size()) {
        result[first + second] += left[first] * right[second];
      } else if (left[first] != 0 && right[second] != 0) {
        return std::nullopt;
      }
    }
  }
  return result;
}

/// Gelu needs no other numbers, and terms that cancel, overflow or underflow could make the nodes differ from their
/// polynomial by more than rounding: (x + 1e8) - 1e8 is not x.
bool is_moderate(double number) { return number >= 0x1p-10 && number <= 0x1p10; }

/// A value as a polynomial in `x`.
std::optional<Cubic> as_cubic(FormulaReader& reader, ValueId value, ValueId x, int depth = 0) {
  constexpr int deepest = 6;
  double factor = 1;
  if (value == x) {
    return Cubic{0, 1};
  }
  if (const std::optional<double> number = reader.scalar(value)) {
    return is_moderate(*number) ? std::optional(Cubic{*number}) : std::nullopt;
  }
  if (depth == deepest) {
    return std::nullopt;
  }
  if (reader.unscale(value, factor)) {
    const std::optional<Cubic> inner = as_cubic(reader, value, x, depth + 1);
    return inner && is_moderate(factor) ? multiplied(*inner, {factor}) : std::nullopt;
  }
  if (const Node* power = reader.producer(value, "Pow")) {
    const bool is_cube = reader.scalar(power->input(1)) == 3.0;
    const bool fits = power->input(0) == x && (is_cube || reader.scalar(power->input(1)) == 2.0);
    return fits ? std::optional(is_cube ? Cubic{0, 0, 0, 1} : Cubic{0, 0, 1}) : std::nullopt;
  }
  const Node* sum = reader.producer(value, "Add");
  const Node* node = sum != nullptr ? sum : reader.producer(value, "Mul");
  std::optional<Cubic> left = node != nullptr ? as_cubic(reader, node->input(0), x, depth + 1) : std::nullopt;
  const std::optional<Cubic> right = left ? as_cubic(reader, node->input(1), x, depth + 1) : std::nullopt;
  if (!left || !right) {
    return std::nullopt;
  }
  if (sum == nullptr) {
    return multiplied(*left, *right);
  }
  std::ranges::transform(*left, *right, left->begin(), std::plus());
  return left;
}

bool is_gelu_argument(FormulaReader& reader, ValueId argument, ValueId x, bool is_tanh) {
  const double root = std::sqrt(2 / std::numbers::pi);
  const Cubic wanted = is_tanh ? Cubic{0, root, 0, 0.044715 * root} : Cubic{0, 1 / std::numbers::sqrt2};
  const std::optional<Cubic> given = as_cubic(reader, argument, x);
  return given && std::ranges::equal(*given, wanted, [&](double left, double right) {
           return FormulaReader::is_near(left, right, reader.type(x).dtype);
         });
}

/// The first axis of a mean that keeps its dimensions and spans the last ones.
std::optional<std::int64_t> trailing_mean_axis(const FormulaReader& reader, const Node* mean) {
  if (mean == nullptr || !mean->attributes.flag("keepdims")) {
    return std::nullopt;
  }
  const auto fact = std::ranges::find(mean->facts, "axes", &Fact::name);
  const std::optional<Integers> axes = fact != mean->facts.end() ? constants_of(fact->values) : std::nullopt;
  const std::int64_t rank = std::ssize(reader.type(mean->input(0)).shape.value());
  const bool is_trailing = axes && !axes->empty() && axes->front() == rank - std::ssize(*axes);
  return is_trailing ? std::optional(axes->front()) : std::nullopt;
}

/// The x of x * x or x ** 2.
ValueId squared_value(FormulaReader& reader, ValueId square) {
  if (const Node* power = reader.producer(square, "Pow")) {
    return reader.scalar(power->input(1)) == 2.0 ? power->input(0) : no_value;
  }
  const Node* product = reader.producer(square, "Mul");
  return product != nullptr && product->input(0) == product->input(1) ? product->input(0) : no_value;
}

/// The x / root, however it is written.
ValueId quotient_of(FormulaReader& reader, ValueId x, ValueId root) {
  const Node* inverse = reader.sole_consumer(root, "Reciprocal");
  if (const Node* division = reader.sole_consumer(root, "Div"); division != nullptr && division->input(1) == root) {
    if (division->input(0) == x) {
      return division->output();
    }
    inverse = reader.scalar(division->input(0)) == 1.0 ? division : nullptr;
  }
  const Node* product = inverse != nullptr ? reader.sole_consumer(inverse->output(), "Mul") : nullptr;
  return product != nullptr && FormulaReader::other_input(*product, inverse->output()) == x ? product->output()
                                                                                            : no_value;
}

/// Steps forward over a Mul or an Add with a constant of the normalised shape, and returns that constant.
ValueId take_weight(FormulaReader& reader, ValueId& value, std::string_view op, const Shape& normalised) {
  FormulaReader attempt = reader;
  const Node* node = attempt.sole_consumer(value, op);
  const ValueId weight = node != nullptr ? FormulaReader::other_input(*node, value) : no_value;
  if (weight == no_value || !reader.type(weight).constant || reader.type(weight).shape != normalised) {
    return no_value;
  }
  reader = std::move(attempt);
  value = node->output();
  return weight;
}

}  // namespace

std::optional<Recognised> recognise_gelu(FormulaReader reader, std::size_t number) {
  const Node* tanh = reader.claim(number, "Tanh");
  const Node* heart = tanh != nullptr ? tanh : reader.claim(number, "Erf");
  const Node* shifted = heart != nullptr ? reader.sole_consumer(heart->output(), "Add") : nullptr;
  if (shifted == nullptr || reader.scalar(FormulaReader::other_input(*shifted, heart->output())) != 1.0) {
    return std::nullopt;
  }
  // What follows has to multiply by x and by a half, in one step or two.
  ValueId result = shifted->output();
  ValueId x = no_value;
  double factor = 1;
  for (int step = 0; step < 2; ++step) {
    const Node* product = reader.sole_consumer(result, "Mul");
    if (product == nullptr) {
      return std::nullopt;
    }
    const ValueId operand = FormulaReader::other_input(*product, result);
    const std::optional<double> scalar = reader.scalar(operand);
    if (!scalar && x != no_value) {
      return std::nullopt;
    }
    factor *= scalar.value_or(1);
    x = scalar ? x : operand;
    result = product->output();
    FormulaReader attempt = reader;
    ValueId input = x;
    double whole = factor;
    const bool is_halved = x != no_value && (whole == 0.5 || (attempt.unscale(input, whole) && whole == 0.5));
    if (is_halved && is_raisable(reader.type(input)) &&
        is_gelu_argument(attempt, heart->input(0), input, tanh != nullptr)) {
      return Recognised{attempt.members(), result, [input, form = tanh != nullptr ? "tanh" : "none"](Builder& builder) {
                          return builder.op("Gelu", {input}, {{"approximate", form}});
                        }};
    }
  }
  return std::nullopt;
}

std::optional<Recognised> recognise_normalization(FormulaReader reader, std::size_t number) {
  const Node* root = reader.claim(number, "Sqrt");
  const Node* padded = root != nullptr ? reader.producer(root->input(0), "Add") : nullptr;
  if (padded == nullptr) {
    return std::nullopt;
  }
  const std::size_t side = reader.scalar(padded->input(0)) ? 0 : 1;
  const std::optional<double> epsilon = reader.scalar(padded->input(side));
  const Node* variance = reader.producer(padded->input(1 - side), "ReduceMean");
  const std::optional<std::int64_t> axis = trailing_mean_axis(reader, variance);
  ValueId x = epsilon && axis ? squared_value(reader, variance->input(0)) : no_value;
  ValueId result = x != no_value && is_raisable(reader.type(x)) ? quotient_of(reader, x, root->output()) : no_value;
  if (result == no_value || !axis || !epsilon) {
    return std::nullopt;
  }
  const Shape& shape = reader.type(x).shape.value();
  if (reader.type(variance->input(0)).shape != shape) {
    return std::nullopt;  // The exponent has added axes.
  }
  const Shape normalised(shape.begin() + *axis, shape.end());
  const std::optional<Integers> sizes = constants_of(normalised);
  const ValueId scale = take_weight(reader, result, "Mul", normalised);
  constexpr std::int64_t most_ones = 1 << 16;
  if (!sizes || (scale == no_value && checked_count(*sizes) > most_ones)) {
    return std::nullopt;
  }

  FormulaReader centred = reader;
  const Node* difference = centred.producer(x, "Sub");
  const Node* mean = difference != nullptr ? centred.producer(difference->input(1), "ReduceMean") : nullptr;
  const bool is_layer =
      mean != nullptr && mean->input(0) == difference->input(0) && trailing_mean_axis(reader, mean) == axis;
  ValueId bias = no_value;
  if (is_layer) {
    reader = std::move(centred);
    x = mean->input(0);
    bias = take_weight(reader, result, "Add", normalised);
  }
  const Attributes attributes{{"axis", *axis}, {"epsilon", static_cast<float>(*epsilon)}};
  return Recognised{
      reader.members(), result, [=, sizes = *sizes](Builder& builder) {
        const std::vector<double> ones(scale == no_value ? checked_count(sizes) : 0, 1);
        const ValueId weight =
            scale != no_value ? scale : builder.constant(Constant::from_doubles(builder.dtype(x), sizes, ones));
        return builder.op(is_layer ? "LayerNormalization" : "RMSNormalization", {x, weight, bias}, attributes);
      }};
}

}  // namespace tenon
