// Scatters, and what builds masks and positions.
#include "tests/backends/cpu-onednn/dense/operands.hpp"

namespace tenon::testing {
namespace {

TEST_CASE("scatters apply repeated indices in order") {
  for (const std::string type : {"float", "double", "int32", "int64"}) {
    for (const std::string reduction : {"none", "add", "mul", "max", "min"}) {
      const std::string how = "<reduction = \"" + reduction + "\"";
      check_against_reference({
          {"n = Neg(x) y = ScatterND" + how + ">(n, i, u)",
           {type + "[4, 3, 5]", "int64[3, 2] {1, -1, 3, 0, 1, 2}", type + "[3, 5]"}},
          {"y = ScatterElements" + how + ", axis = 1>(x, i, u)",
           {type + "[3, 4, 3]", "int32[2, 2, 2] {0, -1, 0, 2, 3, 3, 1, 3}", type + "[2, 2, 2]"}},
      });
    }
  }
  check_against_reference({
      {"y = ScatterND(x, i, u)", {"uint8[1001, 300]", "int32[2, 1] {1000, 0}", "uint8[2, 300]"}},
      {"y = ScatterND(x, i, u)", {"float16[2, 2]", "int64[1, 0] {}", "float16[1, 2, 2]"}},
      {"y = ScatterElements(x, i, u)", {"float[3]", "int64[0] {}", "float[0]"}},
      {"y = ScatterElements<reduction = \"max\">(x, i, u)",
       {"float[2] {nan, 1}", "int64[2] {0, 1}", "float[2] {1, nan}"}},
      {"y = GatherND(x, i)", {"float[4, 3, 5]", "int64[2, 1, 2] {3, -1, 0, 1}"}},
      {"y = GatherND<batch_dims = 1>(x, i)", {"int8[2, 3, 4]", "int32[2, 2, 2] {0, 1, 2, 3, 1, 0, -1, -2}"}},
  });
  check_refusals(
      {{"y = ScatterND(x, i, u)", {"float[2] {0}", "int64[1, 1] {2}", "float[1] {1}"}, "index 2 is out of range"},
       {"y = GatherND(x, i)", {"float[2] {0}", "int64[1, 1] {-3}"}, "index -3 is out of range"}},
      config_for({"cpu-onednn"}));
}

TEST_CASE("ranges, constants, triangles and positions") {
  check_against_reference({
      {"y = Range(a, b, c)", {"int64 {7}", "int64 {-300}", "int64 {-3}"}},
      {"y = Range(a, b, c)", {"int32 {0}", "int32 {5}", "int32 {1}"}},
      {"y = Range(a, b, c)", {"float {0.25}", "float {90}", "float {0.1}"}, std::nullopt, 0},
      {"y = ConstantOfShape<value = float16[1] {15360}>(s)", {"int64[2] {300, 500}"}},
      {"y = ConstantOfShape<value = int64[1] {-2}>(s)", {"int64[0] {}"}},
      {"y = Trilu(x)", {"float[2, 5, 7]"}},
      {"y = NonZero(x)", {"float[2, 2, 3] {0, 0, 0, 1, nan, -0.0, 0, 0, 0, 0, 2, 0}"}},
      {"y = NonZero(x)", {"bool[4] {1, 0, 0, 1}"}},
      {"y = NonZero(x)", {"int64[2, 0] {}"}},
      {"y = NonZero(x)", {"int32 {3}"}},
  });
  for (const std::string diagonal : {"-9223372036854775807", "-2", "0", "3", "9223372036854775807"}) {
    check_against_reference({{"y = Trilu(x, k)", {"int8[2, 6, 4]", "int64 {" + diagonal + "}"}},
                             {"y = Trilu<upper = 0>(x, k)", {"int64[3, 6]", "int64 {" + diagonal + "}"}}});
  }
}

TEST_CASE("CumSum runs along any axis, either way") {
  for (const std::string form : {"", "<exclusive = 1>", "<reverse = 1>", "<exclusive = 1, reverse = 1>"}) {
    const std::string nodes = "n = Neg(x) y = CumSum" + form + "(n, axis)";
    check_against_reference({{nodes, {"float[3, 5000]", "const int64 {1}"}},
                             {nodes, {"int64[2, 7, 70]", "const int64 {1}"}},
                             {nodes, {"int32[4, 3]", "const int32 {0}"}},
                             {nodes, {"float16[9]", "const int64 {0}"}, std::nullopt, half_tolerance}});
  }
}

TEST_CASE("Pad crops before it adds") {
  for (const std::string mode : {"constant", "edge", "reflect", "wrap"}) {
    check_against_reference({{"y = Pad<mode = \"" + mode + "\">(x, pads)", {"float[5, 6]", list({-1, 2, 2, -3})}}});
  }
}

}  // namespace
}  // namespace tenon::testing
