// The narrow floats and packed elements of the kit, over every code.
#include <doctest/doctest.h>

#include <array>
#include <cmath>
#include <functional>
#include <limits>

#include "tenon/kit/half.hpp"
#include "tenon/kit/packed.hpp"
#include "tenon/kit/small_float.hpp"

namespace tenon::kit {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// The first code below `largest` around which rounding is not to the nearest, with ties to even; else -1.
int first_misrounded(int largest, const std::function<double(int)>& decode, const std::function<int(double)>& encode) {
  for (int code = 0; code < largest; ++code) {
    const double tie = (decode(code) + decode(code + 1)) / 2;
    if (encode(decode(code)) != code || encode(std::nextafter(tie, 0)) != code ||
        encode(std::nextafter(tie, infinity)) != code + 1 || encode(tie) != code + (code % 2)) {
      return code;
    }
  }
  return -1;
}

template <typename Half>
double decoded(int code) {
  Half half{};
  half.bits = static_cast<std::uint16_t>(code);
  return half;
}

TEST_CASE("16-bit floats round to nearest, and ties to even") {
  CHECK(first_misrounded(0x7BFF, decoded<Float16>, [](double x) { return Float16(x).bits; }) == -1);
  CHECK(first_misrounded(0x7F7F, decoded<BFloat16>, [](double x) { return BFloat16(x).bits; }) == -1);
  CHECK(decoded<Float16>(0x0001) == 0x1p-24);
  CHECK(decoded<Float16>(0xFBFF) == -65504);
  CHECK(decoded<BFloat16>(0x3F81) == 1 + 0x1p-7);
}

TEST_CASE("16-bit floats keep infinities, NaN and the sign of zero") {
  CHECK(Float16(65519.0F).bits == 0x7BFF);
  CHECK(Float16(65520.0F).bits == 0x7C00);
  CHECK(Float16(-1e300).bits == 0xFC00);
  CHECK(Float16(-1e-300).bits == 0x8000);
  CHECK(BFloat16(1e300).bits == 0x7F80);
  CHECK(decoded<Float16>(0x7C00) == infinity);
  const auto barely_nan = std::bit_cast<float>(0x7F800001U);
  CHECK(std::isnan(static_cast<float>(Float16(barely_nan))));
  CHECK(std::isnan(static_cast<float>(BFloat16(barely_nan))));
}

TEST_CASE("small floats have their published ranges, and round to nearest") {
  struct Row {
    DType dtype;
    int largest_code;
    double largest;
    double smallest;
    int overflow_code;
  };
  for (const Row& row : std::array<Row, 5>{{
           {DType::float8_e4m3fn, 0x7E, 448, 0x1p-9, 0x7F},
           {DType::float8_e4m3fnuz, 0x7F, 240, 0x1p-10, 0x80},
           {DType::float8_e5m2, 0x7B, 57344, 0x1p-16, 0x7C},
           {DType::float8_e5m2fnuz, 0x7F, 57344, 0x1p-17, 0x80},
           {DType::float4_e2m1, 0x7, 6, 0.5, 0x7},
       }}) {
    CAPTURE(row.largest_code);
    const SmallFloat format = SmallFloat::of(row.dtype);
    const auto decode = [&](int code) { return format.decode(static_cast<std::uint8_t>(code)); };
    CHECK(decode(row.largest_code) == row.largest);
    CHECK(decode(1) == row.smallest);
    CHECK(decode(format.encode(-infinity, true)) == -row.largest);
    CHECK(decode(format.encode(-1e-30, true)) == 0);
    CHECK(format.encode(1e9, false) == row.overflow_code);
    CHECK(first_misrounded(row.largest_code, decode, [&](double x) { return format.encode(x, false); }) == -1);
  }
}

TEST_CASE("packed elements start at the lowest bits, and leave their neighbours alone") {
  std::array<std::byte, 2> bytes{std::byte{0xFF}, std::byte{0x00}};
  store_packed(bytes.data(), 1, 2, 0);
  store_packed(bytes.data(), 3, 4, static_cast<unsigned>(-3));
  CHECK(std::to_integer<int>(bytes[0]) == 0xF3);
  CHECK(std::to_integer<int>(bytes[1]) == 0xD0);
  CHECK(load_packed(bytes.data(), 3, 4) == 13);
  CHECK(load_packed_signed(bytes.data(), 3, 4) == -3);
}

}  // namespace
}  // namespace tenon::kit
