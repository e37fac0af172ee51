// The algebra against plain integer arithmetic, on random formulas at every point of their symbols' ranges.
#include <doctest/doctest.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "shape_inference/condition.hpp"
#include "tests/shape_inference/property.hpp"

namespace tenon::testing {
namespace {

constexpr std::size_t symbol_count = 3;
using Point = std::array<std::int64_t, symbol_count>;
using Number = std::optional<std::int64_t>;

std::int64_t rounded_down(std::int64_t left, std::int64_t right) {
  return std::llround(std::floor(static_cast<double>(left) / static_cast<double>(right)));
}

struct Operation {
  const char* name;
  Dim (*symbolic)(const Dim&, const Dim&);
  /// Empty where the operation has no value.
  Number (*plain)(std::int64_t, std::int64_t);
};

constexpr std::array<Operation, 12> operations{{
    {"add", [](const Dim& a, const Dim& b) { return a + b; }, [](auto a, auto b) -> Number { return a + b; }},
    {"subtract", [](const Dim& a, const Dim& b) { return a - b; }, [](auto a, auto b) -> Number { return a - b; }},
    {"multiply", [](const Dim& a, const Dim& b) { return a * b; }, [](auto a, auto b) -> Number { return a * b; }},
    {"floor_divide", floor_divide, [](auto a, auto b) { return b == 0 ? Number() : rounded_down(a, b); }},
    {"ceil_divide", ceil_divide, [](auto a, auto b) { return b == 0 ? Number() : -rounded_down(-a, b); }},
    {"modulo", modulo, [](auto a, auto b) { return b == 0 ? Number() : a - (b * rounded_down(a, b)); }},
    {"min", min, [](auto a, auto b) -> Number { return std::min(a, b); }},
    {"max", max, [](auto a, auto b) -> Number { return std::max(a, b); }},
    {"broadcast", broadcast, [](auto a, auto b) { return a == b || a == 1 || b == 1 ? (a == 1 ? b : a) : Number(); }},
    {"is_less", is_less, [](auto a, auto b) -> Number { return a < b ? 1 : 0; }},
    {"is_equal", is_equal, [](auto a, auto b) -> Number { return a == b ? 1 : 0; }},
    {"select_less", [](const Dim& a, const Dim& b) { return select(is_less(a, 2), a, b); },
     [](auto a, auto b) -> Number { return a < 2 ? a : b; }},
}};

/// A size, and beside it what plain arithmetic gives at each point.
struct Formula {
  Dim size;
  std::vector<Number> values;
  std::string text;
};

/// Symbols with small ranges, and formulas that are each made of two earlier ones, so that they share parts.
class World {
 public:
  World() {
    points_.emplace_back();
    for (std::uint32_t id = 0; id < symbol_count; ++id) {
      const std::int64_t low = draw(0, 3) == 3 ? -draw(1, 3) : draw(0, 2);
      const Interval range{low, low + draw(1, 4)};
      symbols_.push_back({id, std::string(1, static_cast<char>('a' + id)), range});
      std::vector<Point> points;
      for (Point point : points_) {
        for (point[id] = range.low; point[id] <= range.high; ++point[id]) {
          points.push_back(point);
        }
      }
      points_ = points;
      // Half of the symbols are told only their lower bound, as most real ones are.
      symbols_.back().range.high = draw(0, 1) == 0 ? range.high : largest_size;
    }
    for (const Symbol& symbol : symbols_) {
      Formula& formula = formulas_.emplace_back(Formula{Dim(symbol), {}, symbol.name});
      for (const Point& point : points_) {
        formula.values.emplace_back(point[symbol.id]);
      }
    }
    for (std::int64_t steps = draw(1, 7); steps > 0; --steps) {
      grow();
    }
  }

  const std::vector<Point>& points() const { return points_; }
  const std::vector<Formula>& formulas() const { return formulas_; }

  /// A number, or a formula, more likely a late one.
  Formula pick() const {
    if (draw(0, 3) == 0) {
      const std::int64_t number = draw(0, 4) == 4 ? -draw(1, 4) : draw(0, 6);
      return {number, std::vector<Number>(points_.size(), number), std::to_string(number)};
    }
    return formulas_[std::max(draw(0, std::ssize(formulas_) - 1), draw(0, std::ssize(formulas_) - 1))];
  }

  std::string place(std::size_t index) const {
    std::string text;
    for (const Symbol& symbol : symbols_) {
      text += fmt::format("; {} = {} in {}..{}", symbol.name, points_[index][symbol.id], symbol.range.low,
                          symbol.range.high);
    }
    return text;
  }

 private:
  /// Leaves out a formula that has a value nowhere, or a huge one anywhere.
  void grow() {
    const Operation& operation = operations[draw(0, operations.size() - 1)];
    const Formula left = pick();
    const Formula right = pick();
    std::vector<Number> values(points_.size());
    for (std::size_t index = 0; index < values.size(); ++index) {
      if (left.values[index] && right.values[index]) {
        values[index] = operation.plain(*left.values[index], *right.values[index]);
      }
    }
    const auto is_huge = [](const Number& value) { return std::abs(value.value_or(0)) > 10'000; };
    if (std::ranges::any_of(values, &Number::has_value) && std::ranges::none_of(values, is_huge)) {
      formulas_.push_back({operation.symbolic(left.size, right.size), values,
                           fmt::format("{}({}, {})", operation.name, left.text, right.text)});
    }
  }

  std::vector<Symbol> symbols_;
  std::vector<Point> points_;
  std::vector<Formula> formulas_;
};

/// A condition of up to three comparisons, and whether it holds at each point where its sides have values.
struct Claim {
  Condition condition;
  std::vector<std::optional<bool>> truths;

  explicit Claim(const World& world) : truths(world.points().size(), false) {
    for (std::int64_t count = std::max<std::int64_t>(draw(-1, 3), 1); count > 0; --count) {
      const Formula left = world.pick();
      const Formula right = world.pick();
      const bool is_equation = draw(0, 1) == 0;
      condition = either(condition, is_equation ? equal(left.size, right.size) : at_most(left.size, right.size));
      for (std::size_t index = 0; index < truths.size(); ++index) {
        const Number& first = left.values[index];
        const Number& second = right.values[index];
        if (truths[index] && first && second) {
          truths[index] = *truths[index] || (is_equation ? first == second : first <= second);
        } else {
          truths[index].reset();
        }
      }
    }
  }
};

bool contains(Interval range, std::int64_t value) { return range.low <= value && value <= range.high; }

}  // namespace

TEST_CASE("a simplified size has the plain value, within its bounds, however its symbols are replaced") {
  check_property(2000, [] {
    const World world;
    const Formula& formula = world.formulas().back();
    for (std::size_t index = 0; index < world.points().size(); ++index) {
      const Point& point = world.points()[index];
      const Number& value = formula.values[index];
      const auto pin_first = [&](const Symbol& symbol) {
        return symbol.id == 0 ? std::optional<Dim>(point[0]) : std::nullopt;
      };
      if (value && (formula.size.evaluate(point) != value || !contains(formula.size.bounds(), *value) ||
                    formula.size.substitute(pin_first).evaluate(point) != value)) {
        return fmt::format("{} is {}, but became {}{}", formula.text, *value, formula.size, world.place(index));
      }
    }
    return std::string();
  });
}

TEST_CASE("sums and products have one form") {
  check_property(500, [] {
    const World world;
    const Dim a = world.pick().size;
    const Dim b = world.pick().size;
    const Dim c = world.pick().size;
    const bool is_same = a + b == b + a && a * b == b * a && (a + b) - b == a && (a + b) + c == a + (b + c) &&
                         (a * b).hash() == (b * a).hash();
    return is_same ? "" : fmt::format("{}; {}; {}", a, b, c);
  });
}

TEST_CASE("what is decided or deduced from a condition is true") {
  check_property(2000, [] {
    const World world;
    const Claim claim(world);
    const Truth truth = claim.condition.decide();
    const std::vector<Deduction> deductions = deduce(claim.condition);
    for (std::size_t index = 0; index < world.points().size(); ++index) {
      const Point& point = world.points()[index];
      const std::optional<bool>& holds = claim.truths[index];
      const auto is_true = [&](const Deduction& deduction) {
        const std::int64_t value = point[deduction.symbol.id];
        return contains(deduction.range, value) && (!deduction.value || deduction.value->evaluate(point) == value);
      };
      if (holds && (claim.condition.holds(point) != holds || truth == (*holds ? Truth::no : Truth::yes) ||
                    (*holds && !std::ranges::all_of(deductions, is_true)))) {
        return fmt::format("{} is {}{}", claim.condition.to_string(), *holds, world.place(index));
      }
    }
    return std::string();
  });
}

}  // namespace tenon::testing
