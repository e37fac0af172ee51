// The forms that the algebra gives, what it can decide, and what it deduces.
#include <doctest/doctest.h>
#include <fmt/format.h>

#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "shape_inference/condition.hpp"
#include "tests/support/errors.hpp"

namespace tenon::testing {
namespace {

constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t least = std::numeric_limits<std::int64_t>::min();

struct Symbols {
  Dim a{Symbol{0, "a"}};
  Dim b{Symbol{1, "b"}};
  Dim n{Symbol{2, "n"}};
  Dim positive{Symbol{3, "p", {1, largest_size}}};
};

Dim convolved(const Dim& size, std::int64_t kernel) { return floor_divide(size + (kernel - 1) - kernel, 2) + 1; }

Condition broadcasts(const Dim& left, const Dim& right) {
  return either(either(equal(left, right), equal(left, 1)), equal(right, 1));
}

std::string deduced(const Condition& condition) {
  std::string text;
  for (const auto& [symbol, range, value] : deduce(condition)) {
    text += text.empty() ? "" : ", ";
    text += value ? fmt::format("{} = {}", symbol.name, *value)
                  : fmt::format("{} in {}..{}", symbol.name, range.low,
                                range.high == largest_size ? "" : std::to_string(range.high));
  }
  return text;
}

}  // namespace

TEST_CASE_FIXTURE(Symbols, "sizes simplify and print as Python") {
  const std::vector<std::pair<Dim, std::string>> rows{
      {(a + b) * (a - b), "a*a - b*b"},
      {5 - n, "5 - n"},
      {-n - 1, "-n - 1"},
      {(2 * n) + 1 - n - n, "1"},
      {floor_divide(768 * a * b, 64 * b * a), "12"},
      {floor_divide(768 * a * b, 64 * b * n), "(12*a) // n"},
      {floor_divide((a * n) + (b * n), a + b), "n"},
      {floor_divide(3 * n * (a + b), 2 * (a + b)), "(3*n) // 2"},
      {floor_divide((2 * n) + 3, 2), "n + 1"},
      {floor_divide((4 * n) + 3, 8), "n // 2"},
      {floor_divide(n, -2), "(-n) // 2"},
      {floor_divide(n, n + 1), "0"},
      {convolved(convolved(convolved(n, 7), 3), 3), "(n + 7) // 8"},
      {ceil_divide(n, 2), "(n + 1) // 2"},
      {-floor_divide(n, 2), "-(n // 2)"},
      {3 * floor_divide(n, 2), "3*(n // 2)"},
      {a - modulo(n, 2), "a - n % 2"},
      {modulo((6 * n) + 5, 3), "2"},
      {modulo((4 * n) + 1, 8), "4*(n % 2) + 1"},
      {modulo(modulo(n, 8), 4), "n % 4"},
      {modulo(a * b, b), "0"},
      {modulo(min(n, 3), 4), "min(n, 3)"},
      {min(n, most), "n"},
      {min(a * b, most), "a*b"},
      {max(n - 5, least), "n - 5"},
      {min(n, n + 1), "n"},
      {min(min(b, a), a), "min(a, b)"},
      {max(min(a, b), a), "a"},
      {min(min(n, 512), 256), "min(n, 256)"},
      {min(floor_divide(n + 1, 2), n), "(n + 1) // 2"},
      {max(a * positive, a), "a*p"},
      {broadcast(broadcast(b, a), broadcast(a, 1)), "broadcast(a, b)"},
      {broadcast(broadcast(a, b), 3), "3"},
      {broadcast(a, n + 2), "n + 2"},
      {is_equal(n, -1), "0"},
      {is_equal(2 * n, (4 * a) + 1), "0"},
      {is_less(n, n + positive), "1"},
      {is_equal(n, 0), "1 - min(n, 1)"},
      {select(is_equal(n, -1), 1, n), "n"},
      {select(is_less(a, b), a, b), "min(a, b)"},
      {select(is_less(a, b), b, a), "max(a, b)"},
  };
  for (const auto& [size, text] : rows) {
    CHECK_EQ(size.to_string(), text);
  }
}

TEST_CASE_FIXTURE(Symbols, "overflow and division by zero are errors") {
  CHECK_ERROR("overflows 64 bits: 9223372036854775807 + 1", Dim(most) + 1);
  CHECK_ERROR("overflows", -Dim(least));
  CHECK_ERROR("overflows", floor_divide(least, -1));
  CHECK_ERROR("overflows", n * most * 2);
  CHECK_ERROR("overflows", (a * b).evaluate(std::vector{largest_size, largest_size}));
  CHECK_ERROR("divided by zero", floor_divide(n, 0));
  CHECK_ERROR("divided by zero", modulo(a, b).evaluate(std::vector<std::int64_t>{3, 0}));
  CHECK_ERROR("n has no value", n.evaluate({}));
  CHECK_EQ(modulo(least, -1).constant(), 0);
  CHECK_EQ(ceil_divide(most, 2).constant(), std::int64_t{1} << 62);
  CHECK_EQ(product(Shape{most, most, 0}).constant(), 0);
  CHECK_EQ((a * b * n).bounds().high, most);
}

TEST_CASE_FIXTURE(Symbols, "conditions are proved, refuted or left open") {
  const std::vector<std::pair<Condition, Truth>> rows{
      {at_most(min(a, b), a), Truth::yes},
      {at_most(min(a, 1024), min(a + b, 1024)), Truth::yes},
      {at_most(2 * floor_divide(n, 2), n), Truth::yes},
      {at_most(modulo(a, positive), positive - 1), Truth::yes},
      {equal(n - min(n, 1), max(n - 1, 0)), Truth::yes},
      {at_most(n - 5, most), Truth::yes},
      {broadcasts(a, broadcast(a, b)), Truth::yes},
      {at_most(n + 1, n), Truth::no},
      {equal(2 * n, 7), Truth::no},
      {broadcasts(n + 4, 3), Truth::no},
      {equal(a, b), Truth::cannot_tell},
      {at_least(a * b, a), Truth::cannot_tell},
      {equal(broadcast(a, b), max(a, b)), Truth::cannot_tell},
      {equal(2 * floor_divide(n, 2), n), Truth::cannot_tell},
  };
  for (const auto& [condition, truth] : rows) {
    CHECK_MESSAGE(condition.decide() == truth, condition.to_string());
  }
  CHECK_EQ(broadcasts(n, 3).to_string(), "n == 3 or n == 1");
  CHECK_EQ(at_most(1, n).to_string(), "n >= 1");
}

TEST_CASE_FIXTURE(Symbols, "conditions tell of single symbols") {
  const std::vector<std::pair<Condition, std::string>> rows{
      {equal(n, 768), "n = 768"},
      {equal(6 * n, 24), "n = 4"},
      {equal(a, b + n), "a = b + n"},
      {equal(b, a), "b = a"},
      {equal(2 * a, 4 * b), "a = 2*b"},
      {at_least(a * b, 1), "a in 1.., b in 1.."},
      {at_least(floor_divide(n + 1, 2), 3), "n in 5.."},
      {broadcasts(n, min(n, 512)), "n in 0..512"},
      {broadcasts(n, 3), "n in 1..3"},
      {broadcasts(a, b), ""},
      {equal(a * n, a * 768), ""},
      {equal(modulo(n, 2), 0), ""},
  };
  for (const auto& [condition, text] : rows) {
    CHECK_EQ(deduced(condition), text);
  }
}

}  // namespace tenon::testing
