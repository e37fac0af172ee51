// Operators that only move elements.
#include <bit>

#include "tests/backends/cpu-onednn/dense/operands.hpp"

using namespace tenon::testing;

TEST_CASE("elements of every width are rearranged") {
  for (const std::string type : {"uint8", "float16", "float", "int64"}) {
    const std::string cube = type + "[3, 6, 5]";
    check_against_reference({
        {"y = Transpose<perm = [2, 0, 1]>(x)", {cube}},
        {"y = Concat<axis = 1>(a, b, c)", {cube, type + "[3, 0, 5]", "const " + type + "[3, 1, 5]"}},
        {"a, b = Split<axis = 2, num_outputs = 2>(x)", {cube}},
        {"y = Slice(x, starts, ends, axes, steps)",
         {cube, list({-1, 1}), list({-100, 6}), list({2, 1}), list({-2, 3})}},
        {"y = Expand(x, shape)", {type + "[3, 1]", list({2, 3, 4})}},
        {"y = Tile(x, repeats)", {cube, list({2, 1, 3})}},
        {"y = Pad(x, pads, value)", {cube, list({1, 0, 2, 0, 3, 1}), type}},
        {"y = Gather<axis = 1>(x, i)", {"const " + cube, "int32[2, 2] {0, -1, 5, -6}"}},
        {"y = GatherElements(x, i)", {"const " + cube, "int32[2, 1, 3] {0, -1, 2, -3, 1, 1}"}},
        {"y = GatherElements<axis = 1>(x, i)", {cube, "int64[2, 2, 2] {0, -1, 5, -6, 3, 2, 1, 4}"}},
        {"y = GatherElements<axis = -1>(x, i)", {cube, "const int64[1, 2, 3] {4, -1, 0, -5, 2, 3}"}},
    });
  }
}

TEST_CASE("large copies are shared between threads") {
  check_against_reference({
      {"y = Transpose(x)", {"float[131, 259]"}},
      {"y = Transpose<perm = [0, 2, 3, 1]>(x)", {"float[2, 3, 67, 101]"}},
      {"y = Transpose<perm = [0, 2, 1, 3]>(x)", {"float[2, 61, 9, 33]"}},
      {"y = Concat<axis = 0>(a, b)", {"float[0, 2]", "float[3, 2]"}},
      {R"(y = SpaceToDepth<blocksize = 2, mode = "CRD">(x))", {"float[2, 3, 4, 6]"}},
      {"y = Concat<axis = -1>(a, b)", {"float[301, 111]", "float[301, 2]"}},
      {"y = Gather(x, i)", {"float[1001, 70]", "int64[3, 211]"}},
      {"y = Gather<axis = 1>(x, i)", {"float[7, 1001]", "int64[900]"}},
      {"y = GatherElements<axis = 2>(x, i)", {"float[5, 70, 1001]", "int64[4, 61, 90]"}},
      {"y = GatherElements(x, i)", {"float[1001]", "int64[9000]"}},
  });
}

TEST_CASE("Pad fills its margins in every mode") {
  for (const std::string mode : {"constant", "edge", "reflect", "wrap"}) {
    check_against_reference({
        {"y = Pad<mode = \"" + mode + "\">(x, pads)", {"float[3, 4, 5]", list({2, 0, 1, 1, 3, 4})}},
        on_image("y = Pad<mode = \"" + mode + "\">(image, pads)", {list({0, 1, 2, 1, 0, 0, 1, 2})}),
    });
  }
  check_against_reference({
      {"y = Pad(x, pads)", {"float[0, 2]", list({1, 1, 1, 0})}},
      {"y = Pad<mode = \"wrap\">(x, pads)", {"float[2]", list({5, 0})}, Steps{"reference:Pad"}},
  });
}

TEST_CASE("rearrangements read and write private layouts") {
  check_against_reference({
      on_image("c = Concat<axis = 1>(image, dense, image) y = Neg(c)", {"float[2, 1, 5, 7]"}),
      on_image("a, b = Split<axis = 1>(image, sizes) y = Neg(a)", {list({11, 1})}),
      on_image("s = Slice(image, starts, ends, axes) y = Neg(s)", {list({2, 1}), list({9, 4}), list({1, 3})}),
      on_image("t = Transpose<perm = [0, 2, 3, 1]>(image) y = Softmax(t)"),
      on_image("d = DepthToSpace<blocksize = 2, mode = \"CRD\">(image) y = SpaceToDepth<blocksize = 2>(d)"),
      on_image("y = DepthToSpace<blocksize = 2>(image)"),
      {"n = Neg(x) t = Transpose<perm = [0, 3, 1, 2]>(n) y = Abs(t)", {"float[2, 3, 4, 5]"}},
      {"n = Neg(x) c = Concat<axis = 0>(n, z) t = Transpose(c) y = Abs(t)", {"float16[3, 9]", "float16[2, 9]"}},
  });
}

TEST_CASE("Gather takes constant indices, evenly spaced or not") {
  for (const std::string indices :
       {"int64 {-2}", "int32[1, 1] {0}", "int64[5] {0, 1, 2, 3, 4}", "int64[3] {0, 1, 2}", "int64[3] {4, 2, 0}",
        "int32[3] {1, 1, 1}", "int64[3] {-1, 0, 1}", "int64[2, 3] {0, 1, 2, 2, 3, 4}", "int64[2, 3] {0, 1, 2, 2, 3, 3}",
        "int64[3, 1, 2] {0, 1, 1, 2, 3, 4}", "int64[2, 2, 2] {0, 1, 1, 2, 2, 3, 3, 4}"}) {
    check_against_reference({
        {"n = Neg(x) g = Gather(n, i) y = Abs(g)", {"float[5, 3]", "const " + indices}},
        {"n = Neg(x) g = Gather<axis = 1>(n, i) y = Abs(g)", {"float16[2, 5]", "const " + indices}},
        {"y = Gather<axis = 1>(x, i)", {"uint8[2, 5, 3]", "const " + indices}},
        on_image("y = Gather<axis = 2>(image, i)", {"const " + indices}),
    });
  }
}

TEST_CASE("Gather takes evenly spaced indices of more axes than a strided copy walks") {
  std::string sums_of_coordinates = "0";
  for (unsigned position = 1; position < 512; ++position) {
    sums_of_coordinates += ", " + std::to_string(std::popcount(position));
  }
  check_against_reference(
      {{"y = Gather(x, i)", {"float[10]", "const int64[2, 2, 2, 2, 2, 2, 2, 2, 2] {" + sums_of_coordinates + "}"}}});
}

TEST_CASE("an image becomes tokens, and tokens an image, in one step") {
  const std::string to_tokens = "flat = Reshape(x, shape) y = Transpose<perm = [0, 2, 1]>(flat)";
  const std::string to_image = "flat = Transpose<perm = [0, 2, 1]>(x) y = Reshape(flat, shape)";
  for (const std::string type : {"uint8", "float16", "float", "int64"}) {
    check_against_reference({
        {to_tokens, {type + "[2, 3, 4, 5]", list({2, 3, -1})}, Steps{"Reshape+Transpose"}},
        {to_tokens, {type + "[2, 3, 4, 5]", list({6, 4, 5})}, Steps{"Reshape+Transpose"}},
        {to_image, {type + "[2, 20, 3]", list({2, 3, 4, 5})}, Steps{"Transpose+Reshape"}},
        {to_image, {type + "[2, 20, 3]", list({2, 6, 1, 2, 5})}, Steps{"Transpose+Reshape"}},
    });
  }
  check_against_reference({
      {to_tokens, {"float[2, 3, 4, 5]", "int64[3] {2, 3, 20}"}},
      {to_image, {"float[2, 20, 3]", "int64[4] {2, 3, 4, 5}"}},
      {to_tokens, {"float[2, 0, 4, 5]", list({2, 0, 20})}},
  });
}

TEST_CASE("tokens are read from and written to images with their channels last") {
  const std::string tokens = "flat = Reshape(image, shape) t = Transpose<perm = [0, 2, 1]>(flat) s = Softmax(t) ";
  const std::string back = "u = Transpose<perm = [0, 2, 1]>(s) again = Reshape(u, sides) y = Conv(again, w)";
  check_against_reference({
      on_image(tokens + back, {list({2, 12, 35}), list({2, 12, 7, 5}), "const float[9, 12, 2, 2]"}),
      on_image(tokens + back, {list({2, 6, 70}), list({1, 12, 10, 7}), "const float[9, 12, 2, 2]"}),
      on_image(tokens + "y = Neg(image)", {list({2, 12, 35})}),
  });
}

TEST_CASE("Gather and GatherElements refuse an index outside their axis") {
  check_refusals(
      {
          {"y = Gather(x, i)", {"float[2] {1, 2}", "int64[1] {2}"}, "index 2 is out of range"},
          {"y = Gather(x, i)", {"float[2] {1, 2}", "int32[1] {-3}"}, "index -3 is out of range"},
          {"y = GatherElements(x, i)", {"float[2] {1, 2}", "int64[2] {0, 2}"}, "index 2 is out of range"},
          {"y = GatherElements(x, i)", {"float[2] {1, 2}", "int32[1] {-3}"}, "index -3 is out of range"},
      },
      config_for({"cpu-onednn"}));
}
