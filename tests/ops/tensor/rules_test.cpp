// What inference says of the operators that move elements, and what it refuses.
#include "tests/ops/tensor/lists.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

constexpr const char* to_the_end = "int64[1] {9223372036854775807}";

}  // namespace

TEST_CASE("views keep exact sizes") {
  check_types({
      {"y = Shape <start = 1, end = 9> (x)", {"float[A, B, 3]"}, {"int64[2] {B, 3}"}},
      {"y = Size(x)", {"float[A, B, 3]"}, {"int64[] {3*A*B}"}},
      {"y = Flatten <axis = 2> (x)", {"float[A, B, 3]"}, {"float32[A*B, 3]"}},
      {"y = Reshape(x, s)", {"float[B, S, 768]", "int64[4] {0, 0, -1, 64}"}, {"float32[B, S, 12, 64]"}},
      {"y = Reshape(x, s)", {"float[B, S, 768]", "int64[2] {-1, 768}"}, {"float32[B*S, 768]"}},
      {"y = Reshape(x, s)", {"float[0, 2, 3]", "int64[2] {0, -1}"}, {"float32[0, 6]"}},
      {"y = Reshape <shape = [-1]> (x)", {"float[A, 2]"}, {"float32[2*A]"}, 4},
      {"y = Squeeze <axes = [-1]> (x)", {"float[A, B]"}, {"float32[A]"}, 11},
      {"y = Squeeze(x)", {"float[1, 3, 1]"}, {"float32[3]"}},
      {"y = Squeeze(x)", {"float[A, 3]"}, {"float32[...]"}},
      {"y = Unsqueeze(x, axes)", {"float[A, B]", "int64[2] {-1, 0}"}, {"float32[1, A, B, 1]"}},
  });
}

TEST_CASE("windows keep exact sizes") {
  check_types({
      {"y = Slice(x, start, end)", {"float[N]", zero, to_the_end}, {"float32[N]"}},
      {"y = Slice(x, start, end)", {"float[N]", zero, "int64[1] {2147483647}"}, {"float32[N]"}},
      {"y = Slice(x, start, end)", {"float[N]", one, to_the_end}, {"float32[max(N - 1, 0)]"}},
      {"y = Slice(x, start, end)", {"float[N]", minus_one, to_the_end}, {"float32[min(N, 1)]"}},
      {"y = Slice(x, start, end, axes, steps)",
       {"float[N]", minus_one, "int64[1] {-9223372036854775807}", zero, "int64[1] {-2}"},
       {"float32[(N + 1) // 2]"}},
      {"end = Shape(a) y = Slice(x, start, end)", {"float[S]", "float[512]", zero}, {"float32[min(S, 512)]"}},
      {"y = Concat <axis = 0> (a, b, a)", {"float[A, K]", "float[B, 4]"}, {"float32[2*A + B, 4]"}},
      {"a, b = Split <num_outputs = 2> (x)", {"float[N]"}, {"float32[(N + 1) // 2]", "float32[N - (N + 1) // 2]"}},
      {"y = Pad(x, pads)", {"float[H, W]", "int64[4] {1, 0, 2, 3}"}, {"float32[H + 3, W + 3]"}},
  });
}

TEST_CASE("small values pass through the operators that move them") {
  check_types({
      {"s = Shape(x) y = Gather(s, i)", {"float[A, B, C]", "int64 {-1}"}, {"int64[] {C}"}},
      {"s = Shape(x) y = Concat <axis = 0> (s, t)", {"float[A, B]", minus_one}, {"int64[3] {A, B, -1}"}},
      {"s = Shape(x) y = Slice(s, start, end)", {"float[A, B, C]", one, to_the_end}, {"int64[2] {B, C}"}},
      {"s = Shape(x) m = Expand(s, to) y = Transpose(m)",
       {"float[A, B]", "int64[2] {2, 1}"},
       {"int64[2, 2] {A, A, B, B}"}},
      {"s = Shape(x) y = Tile(s, twice)", {"float[A, B]", "int64[1] {2}"}, {"int64[4] {A, B, A, B}"}},
      {"n = Size(x) end = Add(n, two) y = Range(n, end, by)",
       {"float[A]", "int64 {2}", "int64 {1}"},
       {"int64[2] {A, A + 1}"}},
      {"f = Concat <axis = 0> (a, b) depth = Gather(f, i) y = OneHot(x, depth, v)",
       {"float[1] {2}", "float[1] {5}", one, "int64[N]", "float[2]"},
       {"float32[N, 5]"}},
  });
}

TEST_CASE("an unknown value leaves open only the sizes that depend on it") {
  check_types({
      {"y = Reshape(x, s)", {"float[A, 2]", "int64[3]"}, {"float32[?, ?, ?]"}},
      {"y = Reshape(x, s)", {"float[A, 2]", "int64[1]"}, {"float32[2*A]"}},
      {"y = Reshape(x, s)", {"float[]", "int64[2] {-1, 4}"}, {"float32[?, 4]"}},
      {"y = Squeeze(x, axes)", {"float[3, 1, 4]", "int64[1]"}, {"float32[3, 4]"}},
      {"y = Slice(x, start, end, axes)", {"float[A, B]", "int64[1]", "int64[1]", one}, {"float32[A, ?]"}},
      {"y = Expand(x, s)", {"float[3, 1]", "int64[3]"}, {"float32[?, 3, ?]"}},
      {"values, indices = TopK(x, k)", {"float[A, B]", "int64[1]"}, {"float32[A, ?]", "int64[A, ?]"}},
      {"y = NonZero(x)", {"float[A, B]"}, {"int64[2, ?]"}},
  });
}

TEST_CASE("faults name the values") {
  check_faults({
      {"y = Reshape(x, s)", {"float[2, 3]", "int64[1] {5}"}, "the input has 6 elements, but the new shape has 5"},
      {"y = Reshape(x, s)", {"float[2, 3]", "int64[2] {4, -1}"}, "6 elements, which do not divide into parts of 4"},
      {"y = Reshape(x, s)", {"float[N]", "int64[2] {-1, -1}"}, "only one -1"},
      {"y = Reshape(x, s)", {"float[N]", "int64[1] {-2}"}, "no negative size but -1, got -2"},
      {"y = Reshape(x, s)", {"float[N]", "int64[2] {1, 0}"}, "0 at position 1"},
      {"y = Reshape <allowzero = 1> (x, s)", {"float[N]", "int64[2] {0, -1}"}, "both 0 and -1"},
      {"y = Reshape(x, s)", {"float[N]", "int64[1, 1] {1}"}, "shape must have rank 1, got 2"},
      {"y = Squeeze(x, axes)", {"float[3]", zero}, "axis 0 must have size 1 to be squeezed, got 3"},
      {"y = Unsqueeze(x, axes)", {"float[3]", "int64[2] {0, -3}"}, "axis 0 twice"},
      {"y = BitCast <to = 7> (x)", {"float[3]"}, "same width"},
      {"y = Concat <axis = 0> (a, b)", {"float[1, 2]", "float[1, 3]"}, "sizes on axis 1 must match, got 2 and 3"},
      {"a, b = Split(x, s)", {"float[5]", "int64[2] {2, 2}"}, "add up to 4, but the axis has size 5"},
      {"a, b = Split(x)", {"float[5]"}, "size 5 does not split into 2 equal parts", 13},
      {"y = Slice(x, a, b, axes, steps)", {"float[5]", zero, one, zero, zero}, "the step on axis 0 is 0"},
      {"y = Pad(x, pads)", {"float[2]", "int64[2] {-2, -1}"}, "pads of -2 and -1 remove more than the size 2"},
      {"y = Pad <mode = \"edge\"> (x, pads)", {"float[0]", "int64[2] {1, 0}"}, "mode edge needs an element"},
      {"y = Transpose <perm = [0]> (x)", {"float[2, 3]"}, "perm has 1 axes, but the input has rank 2"},
      {"y = Tile(x, r)", {"float[2, 3]", one}, "repeats must have 2 values, one per axis, got 1"},
      {"y = Expand(x, s)", {"float[1]", minus_one}, "at least 0, got -1"},
      {"y = DepthToSpace <blocksize = 2> (x)", {"float[1, 6, 1, 1]"}, "channels must be a multiple of 4, got 6"},
      {"y = GatherND(x, i)", {"float[2]", "int64[1, 2]"}, "the last size of indices must be at most 1, got 2"},
      {"y = Range(a, b, c)", {"int64 {0}", "int64 {1}", "int64 {0}"}, "delta must not be 0"},
      {"y = Range(a, b, c)", {"float {0}", "float {inf}", "float {1}"}, "is no size: inf"},
      {"v, i = TopK(x, k)", {"float[2]", "int64[1] {3}"}, "k is 3, but the axis has only 2 elements"},
  });
}

}  // namespace tenon::testing
