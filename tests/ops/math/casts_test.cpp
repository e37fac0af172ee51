// Casts among numbers, and to and from text.
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

TEST_CASE("numbers are truncated, wrapped or rounded once") {
  check_runs({
      {"y = Cast<to = 6>(x)", {"float[3] {2.9, -2.9, nan}"}, {"int32[3] {2, -2, 0}"}},
      {"y = Cast<to = 7>(x)",
       {"float[3] {inf, 1e19, -inf}"},
       {"int64[3] {9223372036854775807, 9223372036854775807, -9223372036854775808}"}},
      {"y = Cast<to = 13>(x)", {"double[2] {inf, 1e19}"}, {"uint64[2] {18446744073709551615, 10000000000000000000}"}},
      {"y = Cast<to = 3>(x)", {"int16[1] {200}"}, {"int8[1] {-56}"}},
      {"y = Cast<to = 13>(x)", {"int8[1] {-1}"}, {"uint64[1] {18446744073709551615}"}},
      {"y = Cast<to = 9>(x)", {"float[4] {0, -0.0, 0.25, nan}"}, {"bool[4] {0, 0, 1, 1}"}},
      {"y = Cast<to = 9>(x)", {"int64[2] {256, 0}"}, {"bool[2] {1, 0}"}},
      {"y = Cast<to = 22>(x)", {"float[3] {-9, 7, 8}"}, {"int4[3] {7, 7, -8}"}},
      {"y = Cast<to = 1>(x)", {"int2[5] {-2, -1, 0, 1, -2}"}, {"float[5] {-2, -1, 0, 1, -2}"}},
      {R"(y = Cast<to = "DOUBLE">(x))", {"float[1] {1.5}"}, {"double[1] {1.5}"}, 1},
      {"y = CastLike(x, like)", {"float[1] {1.5}", "int8[0] {}"}, {"int8[1] {1}"}},
  });
  // Each lies just above a tie, and would fall onto it on the way through a float or a double.
  check_runs({
      {"y = Cast<to = 10>(x)", {"double[1] {2049.0000001}"}, {"float16[1] {2050}"}, newest_opset, Tolerance{}},
      {"y = Cast<to = 1>(x)",
       {"int64[1] {1152921573326323713}"},
       {"float[1] {1152921642045800448}"},
       newest_opset,
       Tolerance{}},
      {"y = Cast<to = 16>(x)",
       {"int64[1] {1157425104234217473}"},
       {"bfloat16[1] {1161928703861587968}"},
       newest_opset,
       Tolerance{}},
  });
  check_faults({{"y = Cast<to = 99>(x)", {"float[1]"}, "99"},
                {"y = Cast<to = 14>(x)", {"float[1]"}, "no cast from float32 to complex64"}});
}

TEST_CASE("the small floats saturate and round as asked") {
  check_runs({
      {"y = Cast<to = 17>(x)", {"float[3] {1000, -inf, 17}"}, {"float8e4m3fn[3] {448, -448, 16}"}},
      {"y = Cast<to = 17, saturate = 0>(x)", {"int32[2] {464, 465}"}, {"float8e4m3fn[2] {448, nan}"}},
      {"y = Cast<to = 19, saturate = 0>(x)", {"float[1] {-1e6}"}, {"float8e5m2[1] {-inf}"}},
      {"y = Cast<to = 23>(x)", {"float[3] {0.25, 5, 100}"}, {"float4e2m1[3] {0, 4, 6}"}},
      {"y = Cast<to = 24>(x)", {"float[2] {1.1, 4}"}, {"float8e8m0[2] {2, 4}"}},
      {R"(y = Cast<to = 24, round_mode = "down">(x))", {"float[1] {1.9}"}, {"float8e8m0[1] {1}"}},
      {R"(y = Cast<to = 24, round_mode = "nearest", saturate = 0>(x))",
       {"float[3] {1.4, 1.5, 0}"},
       {"float8e8m0[3] {1, 2, nan}"}},
  });
}

TEST_CASE("text is read and written exactly") {
  check_runs({
      {"y = Cast<to = 8>(x)", {"float[4] {0.1, -inf, nan, 1e5}"}, {R"(string[4] {"0.1", "-INF", "NaN", "100000"})"}},
      {"y = Cast<to = 8>(x)", {"int64[2] {-9007199254740993, 0}"}, {R"(string[2] {"-9007199254740993", "0"})"}},
      {"y = Cast<to = 1>(x)",
       {R"(string[5] {"1E2", "+INF", "nan", " -2.5", "1e999"})"},
       {"float[5] {100, inf, nan, -2.5, inf}"}},
      {"y = Cast<to = 7>(x)", {R"(string[2] {"9007199254740993", "100.5"})"}, {"int64[2] {9007199254740993, 100}"}},
  });
  check_refusals({{"y = Cast<to = 1>(x)", {R"(string[1] {"12 monkeys"})"}, R"(cannot read "12 monkeys" as float32)"}});
}

}  // namespace
}  // namespace tenon::testing
