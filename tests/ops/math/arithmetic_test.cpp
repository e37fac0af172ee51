// Element-wise arithmetic, comparisons and logic, at the edges of their types.
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

TEST_CASE("operands broadcast") {
  check_runs({
      {"y = Add(a, b)", {"float[2, 1] {1, 2}", "float[3] {10, 20, 30}"}, {"float[2, 3] {11, 21, 31, 12, 22, 32}"}},
      {"y = Sub(a, b)", {"double {1}", "double[2] {3, 0.5}"}, {"double[2] {-2, 0.5}"}},
      {"y = Mul(a, b)", {"float[0, 2] {}", "float[1, 2] {1, 2}"}, {"float[0, 2] {}"}},
      {"y = Div(a, b)", {"float[3] {1, -1, 0}", "float {0}"}, {"float[3] {inf, -inf, nan}"}},
      {"y = Sum(a, b, c)", {"float[2] {1, 2}", "float {3}", "float[2, 1] {0, 10}"}, {"float[2, 2] {4, 5, 14, 15}"}},
      {"y = Mean(a, b)", {"float16[1] {60000}", "float16[1] {60000}"}, {"float16[1] {60000}"}},
      {"y = Add(a, b)", {"float[3, 1, 4099] {1}", "float[2, 1] {2}"}, {"float[3, 2, 4099] {3}"}},
      {"y = Where(c, a, b)",
       {"bool[2] {1, 0}", R"(string {"a"})", R"(string[2, 1] {"b", "c"})"},
       {R"(string[2, 2] {"a", "b", "a", "c"})"}},
  });
  check_refusals({{"y = Add(a, b)", {"float[2] {0}", "float[3] {0}"}, "sizes 2 and 3 do not broadcast"}});
}

TEST_CASE("integers are exact, wrap, and never trap") {
  check_runs({
      {"y = Add(a, b)", {"int8[2] {127, -128}", "int8[2] {1, -1}"}, {"int8[2] {-128, 127}"}},
      {"y = Add(a, b)",
       {"int64[2] {9223372036854775807, 9007199254740992}", "int64 {1}"},
       {"int64[2] {-9223372036854775808, 9007199254740993}"}},
      {"y = Sub(a, b)", {"uint64[1] {0}", "uint64 {1}"}, {"uint64[1] {18446744073709551615}"}},
      {"y = Mul(a, b)", {"int32[1] {65536}", "int32 {65537}"}, {"int32[1] {65536}"}},
      {"y = Div(a, b)", {"int32[4] {7, -7, 7, -7}", "int32[4] {2, 2, -2, -2}"}, {"int32[4] {3, -3, -3, 3}"}},
      {"y = Div(a, b)", {"int64 {-9223372036854775808}", "int64 {-1}"}, {"int64 {-9223372036854775808}"}},
      {"y = Div(a, b)", {"int32 {-2147483648}", "int32 {-1}"}, {"int32 {-2147483648}"}},
      {"y = Div(a, b)", {"uint64 {5}", "uint64 {18446744073709551615}"}, {"uint64 {0}"}},
      {"y = Mod(a, b)", {"int32[4] {7, -7, 7, -7}", "int32[4] {3, 3, -3, -3}"}, {"int32[4] {1, 2, -2, -1}"}},
      {"y = Mod<fmod = 1>(a, b)", {"int32[4] {7, -7, 7, -7}", "int32[4] {3, 3, -3, -3}"}, {"int32[4] {1, -1, 1, -1}"}},
      {"y = Mod(a, b)", {"int64 {-9223372036854775808}", "int64 {-1}"}, {"int64 {0}"}},
      {"y = Abs(a)", {"int8[2] {-128, -3}"}, {"int8[2] {-128, 3}"}},
      {"y = Neg(a)", {"int64[1] {-9223372036854775808}"}, {"int64[1] {-9223372036854775808}"}},
      {"y = Pow(a, b)",
       {"int64[4] {3, 2, -1, 0}", "int64[4] {39, -1, -3, 0}"},
       {"int64[4] {4052555153018976267, 0, -1, 1}"}},
      {"y = Pow(a, b)", {"int32[1] {9}", "float {0.5}"}, {"int32[1] {3}"}},
      {"y = Less(a, b)", {"uint64[1] {9223372036854775808}", "uint64 {1}"}, {"bool[1] {0}"}},
      {"y = Equal(a, b)", {"int64[1] {9007199254740993}", "int64 {9007199254740992}"}, {"bool[1] {0}"}},
      {R"(y = BitShift<direction = "LEFT">(a, b))", {"uint8 {129}", "uint8[3] {1, 8, 64}"}, {"uint8[3] {2, 0, 0}"}},
      {R"(y = BitShift<direction = "RIGHT">(a, b))", {"uint64 {8}", "uint64[2] {2, 65}"}, {"uint64[2] {2, 0}"}},
      {"y = BitwiseNot(a)", {"int8[2] {0, -128}"}, {"int8[2] {-1, 127}"}},
      {"y = BitwiseXor(a, b)", {"int16[1] {-1}", "int16 {5}"}, {"int16[1] {-6}"}},
  });
  check_refusals({
      {"y = Div(a, b)", {"int64[2] {1, 7}", "int64[2] {1, 0}"}, "integer division of 7 by zero"},
      {"y = Mod(a, b)", {"uint8 {7}", "uint8 {0}"}, "by zero"},
      {"y = Pow(a, b)", {"int32 {0}", "int32 {-1}"}, "by zero"},
      {R"(y = BitShift<direction = "UP">(a, b))", {"uint8 {1}", "uint8 {1}"}, "must be LEFT or RIGHT"},
  });
}

TEST_CASE("NaN propagates as in NumPy") {
  check_runs({
      {"y = Max(a, b)", {"float[3] {nan, 1, 3}", "float[3] {1, nan, 2}"}, {"float[3] {nan, nan, 3}"}},
      {"y = Min(a, b)", {"float[3] {nan, 1, 3}", "float[3] {1, nan, 2}"}, {"float[3] {nan, nan, 2}"}},
      {"y = Sign(a)", {"float[4] {nan, -2, 0, inf}"}, {"float[4] {nan, -1, 0, 1}"}},
      {"y = GreaterOrEqual(a, b)", {"float[2] {nan, 1}", "float {1}"}, {"bool[2] {0, 1}"}},
      {"y = Equal(a, a)", {"float[2] {nan, inf}"}, {"bool[2] {0, 1}"}},
      {"y = IsNaN(a)", {"float8e4m3fnuz[2] {nan, 0}"}, {"bool[2] {1, 0}"}},
      {"y = IsInf<detect_negative = 0>(a)", {"float16[3] {inf, -inf, nan}"}, {"bool[3] {1, 0, 0}"}},
      {"y = Round(a)", {"float[4] {0.5, 1.5, -2.5, nan}"}, {"float[4] {0, 2, -2, nan}"}},
  });
}

TEST_CASE("old opsets broadcast along an axis") {
  check_runs({
      {"y = Add<broadcast = 1, axis = 0>(a, b)",
       {"float[2, 2] {0}", "float[2] {1, 2}"},
       {"float[2, 2] {1, 1, 2, 2}"},
       6},
      {"y = Add<broadcast = 1>(a, b)", {"float[2, 2] {0}", "float[2] {1, 2}"}, {"float[2, 2] {1, 2, 1, 2}"}, 6},
      {"y = Sqrt<consumed_inputs = [0]>(a)", {"float[1] {4}"}, {"float[1] {2}"}, 1},
  });
  check_faults(
      {{"y = Mul<broadcast = 1, axis = 1>(a, b)", {"float[2, 2]", "float[2, 2]"}, "does not fit at axis 1", 6}});
}

TEST_CASE("shape arithmetic is carried through inference") {
  check_types({
      {"s = Shape(x) y = Mul(s, k)", {"float[N, M]", "int64 {2}"}, {"int64[2] {2*N, 2*M}"}},
      {"s = Shape(x) y = Div(s, k)", {"float[N, 7]", "int64[2] {2, -2}"}, {"int64[2] {N // 2, -3}"}},
      {"s = Shape(x) n = Neg(s) y = Abs(n)", {"float[N]"}, {"int64[1] {N}"}},
      {"s = Shape(x) y = ReduceProd(s)", {"float[N, 3]"}, {"int64[1] {3*N}"}},
      {"s = Shape(x) c = Equal(s, k) y = Where(c, k, s)", {"float[N, 3]", "int64 {-1}"}, {"int64[2] {N, 3}"}},
      {"s = Shape(x) t = Cast<to = 6>(s) y = Cast<to = 7>(t)", {"float[N]"}, {"int64[1] {N}"}},
      {"y = Cast<to = 7>(x)", {"float[2] {2.5, -1.5}"}, {"int64[2] {2, -1}"}},
      {"y = Div(a, b)", {"int64[1] {1}", "int64[1] {0}"}, {"int64[1]"}},
  });
}

TEST_CASE("carried arithmetic agrees with the kernels whatever the sizes") {
  const char* model = R"(g (float[N, M] x) => (int64[1] quotient, int64[1] remainder) <int64[1] five = {5}> {
    n = Shape<end = 1>(x)
    m = Shape<start = 1>(x)
    difference = Sub(n, five)
    quotient = Div(difference, m)
    remainder = Mod<fmod = 1>(difference, m)
  })";
  check_runs({
      {model, {"float[2, 2] {0}"}, {"int64[1] {-1}", "int64[1] {-1}"}},
      {model, {"float[12, 3] {0}"}, {"int64[1] {2}", "int64[1] {1}"}},
  });
  check_refusals({{model, {"float[2, 0] {}"}, "by zero"}});
}

}  // namespace
}  // namespace tenon::testing
