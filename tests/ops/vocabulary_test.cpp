// What every rule is written in: constants, attributes and the Rule itself.
#include <doctest/doctest.h>

#include <array>
#include <cmath>
#include <cstring>

#include "shape_inference/rule.hpp"
#include "tests/support/errors.hpp"

namespace tenon {
namespace {

/// A rule with no inputs and one output, over the symbol N.
struct Bench : RuleContext {
  Dim fresh_symbol(Interval range) override { return Dim(Symbol{1, "fresh", range}); }
  bool may_assume(const Condition& /*condition*/) override { return allows_assumptions; }

  bool keeps(DType dtype, const Dim& element) {
    rule.set_type(0, ValueType::tensor(dtype, Shape{}));
    rule.set_contents(0, {element});
    return result.outputs[0].contents.has_value();
  }

  bool allows_assumptions = false;
  Dim n{Symbol{0, "N"}};
  Attributes attributes;
  RuleResult result{.outputs = {ValueType{}}};
  Rule rule{{}, attributes, *this, result};
};

}  // namespace

TEST_CASE("a count is checked, even that of an empty tensor") {
  CHECK_EQ(checked_count(Integers{}), 1);
  CHECK_EQ(checked_count(Integers{3, 0}), 0);
  CHECK_ERROR("shape [2, -1] has a negative size", checked_count(Integers{2, -1}));
  CHECK_ERROR("is too large", checked_count(Integers{0, largest_size, largest_size}));
}

TEST_CASE("constants convert numbers, and compare by their bits") {
  const std::vector<double> reals = {-1e30, NAN, 2.9, 1e30};
  CHECK((Constant::from_doubles(DType::int8, {4}, reals)->integers() == Integers{-128, 0, 2, 127}));
  CHECK_EQ(Constant::from_integers(DType::float16, {}, Integers{2049})->doubles()[0], 2048);
  const ConstantPtr floats = Constant::from_doubles(DType::float32, {4}, reals);
  CHECK(floats->same_as(*Constant::from_doubles(DType::float32, {4}, reals)));
  CHECK_FALSE(floats->same_as(*floats->reshaped({2, 2})));
  CHECK_ERROR("cannot take the shape [3]", floats->reshaped({3}));
  CHECK_FALSE(ValueType::of(Constant::from_integers(DType::uint64, {}, Integers{-1})).contents);
}

TEST_CASE("a constant aligns its elements on demand, and owns the text of its strings") {
  alignas(8) std::array<std::byte, 16> bytes{};
  const std::int64_t number = 42;
  std::memcpy(&bytes[1], &number, sizeof number);
  const Constant unaligned(DType::int64, {}, &bytes[1], nullptr);
  CHECK_EQ(reinterpret_cast<std::uintptr_t>(unaligned.data()) % 8, 0);
  CHECK_EQ(*static_cast<const std::int64_t*>(unaligned.data()), 42);

  std::string text = "word";
  const tenon_string element{text.data(), text.size()};
  const ConstantPtr before = Constant::copy_of(DType::string, {}, &element);
  CHECK(before->same_as(*Constant::copy_of(DType::string, {}, &element)));
  text[0] = 'c';
  CHECK_FALSE(before->same_as(*Constant::copy_of(DType::string, {}, &element)));
}

TEST_CASE("attributes are read by name and kind") {
  const Attributes attributes{{"pads", Integers{1, 2}}, {"alpha", NAN}};
  CHECK((attributes == Attributes{{"alpha", NAN}, {"pads", Integers{1, 2}}}));
  CHECK_EQ(attributes.find("pads")->to_string(), "[1, 2]");
  CHECK_ERROR(R"("pads" must be an integer, got a list of integers)", attributes.integer("pads"));
  CHECK_ERROR(R"("beta" is missing)", attributes.number("beta"));
}

TEST_CASE_FIXTURE(Bench, "a broadcast pins no symbol, and keeps what it cannot prove") {
  CHECK_EQ(to_string(rule.broadcast(Shape{n, n}, Shape{2, 3, 1})), "[2, 3, N]");
  REQUIRE_EQ(result.requirements.size(), 1);
  for (const std::int64_t size : {0, 1, 2, 3}) {
    CHECK_EQ(result.requirements[0].condition.holds({&size, 1}), size == 1 || size == 3);
  }
  CHECK_EQ(result.requirements[0].message(Integers{2}), "sizes 2 and 3 do not broadcast");
  CHECK_ERROR("sizes 2 and 3 do not broadcast", rule.broadcast(Dim(2), Dim(3)));
}

TEST_CASE_FIXTURE(Bench, "an unknown size is bounded, and leaves the rule open") {
  CHECK((rule.unknown(min(n, 7)).bounds() == Interval{0, 7}));
  CHECK(result.is_open);
}

TEST_CASE_FIXTURE(Bench, "contents are kept only where they are sure to fit") {
  CHECK(keeps(DType::int64, n));
  CHECK(keeps(DType::uint8, 255));
  CHECK_FALSE(keeps(DType::uint8, 256));
  CHECK_FALSE(keeps(DType::uint64, n - 1));
  CHECK_FALSE(keeps(DType::float32, 1));
  CHECK_FALSE(keeps(DType::int32, n));
  allows_assumptions = true;
  CHECK(keeps(DType::int32, n));
  CHECK_FALSE(keeps(DType::int16, n));
}

}  // namespace tenon
