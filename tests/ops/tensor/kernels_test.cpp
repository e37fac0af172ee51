// What the operators that move elements compute, on the reference backend.
#include "tests/ops/tensor/lists.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

constexpr const char* grid = "float[2, 3] {1, 2, 3, 4, 5, 6}";
constexpr const char* row = "float[3] {1, 2, 3}";
constexpr const char* words = R"(string[3] {"b", "a", "b"})";
constexpr const char* least = "int64[1] {-9223372036854775808}";

}  // namespace

TEST_CASE("views") {
  check_runs({
      {"y = Reshape(x, s)", {grid, "int64[2] {-1, 2}"}, {"float[3, 2] {1, 2, 3, 4, 5, 6}"}},
      {"y = Squeeze(x)", {"float[1, 1] {7}"}, {"float {7}"}},
      {"y = Squeeze(x, axes)", {"float[1, 1] {7}", "int64[2] {0, -2}"}, {"float[1] {7}"}},
      {"y = Shape(x) n = Size(x)", {grid}, {"int64[2] {2, 3}", "int64 {6}"}},
      {"y = BitCast <to = 6> (x)", {"float[1] {1}"}, {"int32[1] {1065353216}"}},
      {"y = BitCast <to = 9> (x)", {"uint8[2] {0, 2}"}, {"bool[2] {0, 1}"}},
  });
}

TEST_CASE("cutting, joining and padding") {
  check_runs({
      {"y = Concat <axis = -1> (a, b, c)",
       {"float[2, 1] {8, 9}", "float[2, 0] {}", grid},
       {"float[2, 4] {8, 1, 2, 3, 9, 4, 5, 6}"}},
      {"y = Concat(a, a)", {"float[2, 1] {8, 9}"}, {"float[2, 2] {8, 8, 9, 9}"}, 1},
      {"a, b = Split <axis = 1, num_outputs = 2> (x)", {grid}, {"float[2, 2] {1, 2, 4, 5}", "float[2, 1] {3, 6}"}},
      {"a, b = Split <split = [0, 3]> (x)", {row}, {"float[0] {}", row}, 11},
      {"y = Slice <starts = [1], ends = [9], axes = [1]> (x)", {grid}, {"float[2, 2] {2, 3, 5, 6}"}, 9},
      {"y = Slice(x, a, b, axes, by)", {grid, minus_one, least, one, "int64[1] {-2}"}, {"float[2, 2] {3, 1, 6, 4}"}},
      {"y = Slice(x, a, b, axes, by)", {grid, minus_one, least, zero, least}, {"float[1, 3] {4, 5, 6}"}},
      {"y = Pad <pads = [1, -1], value = 9.0> (x)", {row}, {"float[3] {9, 1, 2}"}, 2},
      {"y = Pad <paddings = [0, 1]> (x)", {row}, {"float[4] {1, 2, 3, 0}"}, 1},
      {"y = Pad <mode = \"reflect\"> (x, p)", {row, "int64[2] {5, 1}"}, {"float[9] {2, 1, 2, 3, 2, 1, 2, 3, 2}"}},
      {"y = Pad <mode = \"wrap\"> (x, p)", {row, "int64[2] {-1, 3}"}, {"float[5] {2, 3, 2, 3, 2}"}},
      {"y = Pad <mode = \"edge\"> (x, p)", {row, "int64[2] {2, 0}"}, {"float[5] {1, 1, 1, 2, 3}"}},
      {"y = Pad(x, p, v)", {row, "int64[2] {-4, 2}", "float {7}"}, {"float[1] {7}"}},
      {"y = CenterCropPad(x, s)", {grid, "int64[2] {3, 2}"}, {"float[3, 2] {1, 2, 4, 5, 0, 0}"}},
  });
}

TEST_CASE("reordering and repeating") {
  check_runs({
      {"y = Transpose(x)", {grid}, {"float[3, 2] {1, 4, 2, 5, 3, 6}"}},
      {"y = Transpose(x)", {"float {3}"}, {"float {3}"}},
      {"y = Expand(x, s)", {"float[2, 1] {1, 2}", "int64[3] {2, 1, 2}"}, {"float[2, 2, 2] {1, 1, 2, 2, 1, 1, 2, 2}"}},
      {"y = Tile(x, r)", {"float[2, 1] {1, 2}", "int64[2] {2, 2}"}, {"float[4, 2] {1, 1, 2, 2, 1, 1, 2, 2}"}},
      {"n = Constant <value = float {2}> () axis = Constant <value = float {0}> () y = Tile(x, n, axis)",
       {row},
       {"float[6] {1, 2, 3, 1, 2, 3}"},
       1},
      {"y = DepthToSpace <blocksize = 2> (x)",
       {"float[1, 8, 1, 1] {0, 1, 2, 3, 4, 5, 6, 7}"},
       {"float[1, 2, 2, 2] {0, 2, 4, 6, 1, 3, 5, 7}"}},
      {"y = DepthToSpace <blocksize = 2, mode = \"CRD\"> (x)",
       {"float[1, 4, 1, 2] {0, 1, 2, 3, 4, 5, 6, 7}"},
       {"float[1, 1, 2, 4] {0, 2, 1, 3, 4, 6, 5, 7}"}},
      {"y = SpaceToDepth <blocksize = 2> (x)",
       {"float[1, 2, 2, 2] {0, 2, 4, 6, 1, 3, 5, 7}"},
       {"float[1, 8, 1, 1] {0, 1, 2, 3, 4, 5, 6, 7}"}},
      {"y = ReverseSequence <batch_axis = 0, time_axis = 1> (x, n)",
       {grid, "int64[2] {2, 3}"},
       {"float[2, 3] {2, 1, 3, 6, 5, 4}"}},
      {"y = Trilu(x, k)", {grid, "int64 {1}"}, {"float[2, 3] {0, 2, 3, 0, 0, 6}"}},
      {"y = Trilu <upper = 0> (x, k)", {grid, "int64 {9223372036854775807}"}, {grid}},
  });
}

TEST_CASE("gathering and scattering") {
  check_runs({
      {"y = Gather <axis = 1> (x, i)", {grid, "int32[1, 2] {-1, 0}"}, {"float[2, 1, 2] {3, 1, 6, 4}"}},
      {"y = GatherElements <axis = 1> (x, i)", {grid, "int64[2, 1] {2, -3}"}, {"float[2, 1] {3, 4}"}},
      {"y = GatherND(x, i)", {grid, "int64[2, 2] {1, 0, 0, -1}"}, {"float[2] {4, 3}"}},
      {"y = GatherND <batch_dims = 1> (x, i)", {grid, "int64[2, 1] {2, 1}"}, {"float[2] {3, 5}"}},
      {"y = Scatter(x, i, u)", {row, minus_one, "float[1] {9}"}, {"float[3] {1, 2, 9}"}, 9},
      {"y = ScatterElements <reduction = \"add\"> (x, i, u)",
       {"int8[2] {1, 100}", "int64[2] {1, 1}", "int8[2] {20, 10}"},
       {"int8[2] {1, -126}"}},
      {"y = ScatterElements <reduction = \"min\"> (x, i, u)",
       {row, "int64[2] {0, 2}", "float[2] {nan, -1}"},
       {"float[3] {nan, 2, -1}"}},
      {"y = ScatterND <reduction = \"mul\"> (x, i, u)",
       {grid, "int64[1, 1] {1}", "float[1, 3] {2}"},
       {"float[2, 3] {1, 2, 3, 8, 10, 12}"}},
      {"y = TensorScatter <axis = 1, mode = \"circular\"> (x, u, at)",
       {grid, "float[2, 2] {-1, -2, -3, -4}", "int64[2] {0, 2}"},
       {"float[2, 3] {-1, -2, 3, -4, 5, -3}"}},
  });
  check_refusals({
      {"y = Gather(x, i)", {row, "int64[2] {0, 3}"}, "index 3 is out of range for size 3"},
      {"y = GatherElements(x, i)", {row, "int64[1] {-4}"}, "index -4 is out of range for size 3"},
      {"y = GatherND(x, i)", {grid, "int64[2] {2, 0}"}, "index 2 is out of range for size 2"},
      {"y = ScatterND(x, i, u)", {row, "int64[1] {5}", "float {0}"}, "index 5 is out of range for size 3"},
      {"y = TensorScatter <axis = 1> (x, u, at)", {grid, "float[2, 2] {0}", "int64[2] {0, 2}"}, "write index 2"},
      {"y = ReverseSequence(x, n)", {grid, "int64[3] {1, 3, 1}"}, "sequence length 3 is out of range for 2"},
      {"y = Compress(x, keep)", {row, "bool[4] {0, 0, 0, 1}"}, "index 3, which is out of range for size 3"},
  });
}

TEST_CASE("generating") {
  check_runs({
      {"y = ConstantOfShape(s)", {"int64[0] {}"}, {"float {0}"}},
      {"y = ConstantOfShape <value = int32[1] {7}> (s)", {"int64[2] {9, 9}"}, {"int32[9, 9] {7}"}},
      {"y = Range(a, b, c)", {"int32 {10}", "int32 {3}", "int32 {-3}"}, {"int32[3] {10, 7, 4}"}},
      {"y = Range(a, b, c)", {"float {1}", "float {2.25}", "float {0.5}"}, {"float[3] {1, 1.5, 2}"}},
      {"y = Range(a, b, c)", {"float {1}", "float {0}", "float {1}"}, {"float[0] {}"}},
      {"y = OneHot <axis = 0> (i, depth, v)",
       {"float[3] {-1, 0.5, 2}", "float {2}", "int8[2] {3, 4}"},
       {"int8[2, 3] {3, 4, 3, 4, 3, 3}"}},
      {"y = EyeLike <k = 1, dtype = 9> (x)", {grid}, {"bool[2, 3] {0, 1, 0, 0, 0, 1}"}},
  });
}

TEST_CASE("selecting by value") {
  check_runs({
      {"y = Compress <axis = -1> (x, keep)", {grid, "bool[2] {0, 1}"}, {"float[2, 1] {2, 5}"}},
      {"y = Compress(x, keep)", {grid, "bool[6] {0}"}, {"float[0] {}"}},
      {"y = NonZero(x)", {"float[2, 2] {-0.0, nan, 3, 0}"}, {"int64[2, 2] {0, 1, 1, 0}"}},
      {"y, first, inverse, counts = Unique <sorted = 0> (x)",
       {"float[4] {2, 1, 2, 0}"},
       {"float[3] {2, 1, 0}", "int64[3] {0, 1, 3}", "int64[4] {0, 1, 0, 2}", "int64[3] {2, 1, 1}"}},
      {"y = Unique <axis = 1> (x)", {"int8[2, 3] {1, 1, 1, 5, -5, 5}"}, {"int8[2, 2] {1, 1, -5, 5}"}},
      {"v, i = TopK(x, k)",
       {"float[4] {2, nan, 1, 2}", "int64[1] {3}"},
       {"float[3] {nan, 2, 2}", "int64[3] {1, 0, 3}"}},
      {"v, i = TopK <k = 1, axis = 0> (x)", {grid}, {"float[1, 3] {4, 5, 6}", "int64[1, 3] {1}"}, 9},
      {"v, i = TopK <largest = 0> (x, k)",
       {"int64[2] {9007199254740993, 9007199254740992}", one},
       {"int64[1] {9007199254740992}", one}},
  });
}

TEST_CASE("strings and packed elements move like any others") {
  check_runs({
      {"y = Gather(x, i)", {words, one}, {R"(string[1] {"a"})"}},
      {"y = Pad(x, p)", {words, "int64[2] {1, -1}"}, {R"(string[3] {"", "b", "a"})"}},
      {"y = Unique(x)", {words}, {R"(string[2] {"a", "b"})"}},
      {"y = Transpose(x)", {"int4[3, 3] {1, 2, 3, 4, 5, 6, 7, -8, -1}"}, {"int4[3, 3] {1, 4, 7, 2, 5, -8, 3, 6, -1}"}},
      {"y = Concat <axis = 0> (a, b)", {"uint2[3] {1, 2, 3}", "uint2[2] {0, 3}"}, {"uint2[5] {1, 2, 3, 0, 3}"}},
      {"y = Pad(x, p, v)", {"uint4[2] {1, 2}", "int64[2] {1, 0}", "uint4 {15}"}, {"uint4[3] {15, 1, 2}"}},
  });
}

}  // namespace tenon::testing
