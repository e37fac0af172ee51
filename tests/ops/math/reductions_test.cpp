// Reductions, searches for an extreme, and running totals.
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

constexpr const char* matrix = "float[2, 2] {3, -4, 5, 12}";
constexpr const char* last = "int64[1] {-1}";

TEST_CASE("reductions fold the listed axes, or all, or none") {
  check_runs({
      {"y = ReduceSum(x, axes)",
       {"int32[2, 2, 2] {1, 2, 3, 4, 5, 6, 7, 8}", "int64[2] {2, 0}"},
       {"int32[1, 2, 1] {14, 22}"}},
      {"y = ReduceSum<keepdims = 0>(x)", {matrix}, {"float {16}"}},
      {"y = ReduceSum(x, axes)", {matrix, "int64[0] {}"}, {"float[1, 1] {16}"}},
      {"y = ReduceL1<noop_with_empty_axes = 1>(x)", {matrix}, {"float[2, 2] {3, 4, 5, 12}"}},
      {"y = ReduceL2<keepdims = 0>(x, axes)", {matrix, last}, {"float[2] {5, 13}"}},
      {"y = ReduceSumSquare<axes = [0]>(x)", {matrix}, {"float[1, 2] {34, 160}"}, 13},
      {"y = ReduceProd(x, axes)", {matrix, last}, {"float[2, 1] {-12, 60}"}},
      {"y = ReduceSum(x, axes)", {matrix, "int64[2] {1, -1}"}, {"float[2, 1] {-1, 17}"}},
      {"y = ReduceMean<keepdims = 0>(x, axes)", {matrix, "int64[2] {0, 0}"}, {"float[2] {4, 4}"}},
      {"y = ReduceL2<keepdims = 0>(x, axes)", {matrix, "int64[3] {1, 1, -1}"}, {"float[2] {5, 13}"}},
      {"y = MeanVarianceNormalization<axes = [0, 0]>(x)", {matrix}, {"float[2, 2] {-1, -1, 1, 1}"}},
      {"y = ReduceMean(x)", {"int32[2] {-3, -4}"}, {"int32[1] {-3}"}},
      {"y = ReduceMax(x)", {"float {7}"}, {"float {7}"}},
      {"y = ReduceMin(x)", {"float[3] {1, nan, 0}"}, {"float[1] {nan}"}},
      {"y = ReduceLogSumExp(x, axes)",
       {"float[2, 2] {1000, 1000, -inf, -inf}", last},
       {"float[2, 1] {1000.69315, -inf}"}},
      {"y = ReduceSum(x)", {"float16[4096] {1}"}, {"float16[1] {4096}"}},
  });
  check_refusals({
      {"y = ReduceSum(x, axes)", {matrix, "int64[1] {2}"}, "out of range for rank 2"},
  });
}

TEST_CASE("an empty reduction gives its identity") {
  check_runs({
      {"y = ReduceProd(x)", {"int64[0] {}"}, {"int64[1] {1}"}},
      {"y = ReduceMax(x)", {"float[0] {}"}, {"float[1] {-inf}"}},
      {"y = ReduceMax(x)", {"int8[0] {}"}, {"int8[1] {-128}"}},
      {"y = ReduceMin(x)", {"uint64[0] {}"}, {"uint64[1] {18446744073709551615}"}},
      {"y = ReduceMin(x)", {"bool[0] {}"}, {"bool[1] {1}"}},
      {"y = ReduceMean(x)", {"float[0] {}"}, {"float[1] {nan}"}},
      {"y = ReduceLogSum(x)", {"float[0] {}"}, {"float[1] {-inf}"}},
  });
}

TEST_CASE("a reduction over unknown axes keeps what does not depend on them") {
  check_types({
      {"y = ReduceSum(x, axes)", {"float[N, 1, 4]", "int64[1]"}, {"float32[?, 1, ?]"}},
      {"y = ReduceSum<keepdims = 0>(x, axes)", {"float[N, N, 4]", "int64[1]"}, {"float32[N, ?]"}},
      {"y = ReduceSum(x, axes)", {"float[N, 4]", "int64[2]"}, {"float32[?, ?]"}},
      {"y = ReduceSum(x, axes)", {"float[N]", "int64[2]"}, {"float32[1]"}},
      {"y = ReduceSum<keepdims = 0>(x, axes)", {"float[N, 4]", "int64[2]"}, {"float32[...]"}},
      {"y = ReduceSum<keepdims = 0>(x)", {"float[]"}, {"float32[]"}},
  });
}

TEST_CASE("ArgMax and ArgMin break ties as asked, and stop at NaN") {
  check_runs({
      {"y = ArgMax<axis = -1, keepdims = 0>(x)", {"float[2, 3] {1, 2, 2, 9, nan, nan}"}, {"int64[2] {1, 1}"}},
      {"y = ArgMax<select_last_index = 1>(x)", {"int8[3] {2, 2, 1}"}, {"int64[1] {1}"}},
      {"y = ArgMin(x)", {"float[2, 2] {1, 2, 0, nan}"}, {"int64[1, 2] {1, 1}"}},
  });
  check_refusals({{"y = ArgMax(x)", {"float[0] {}"}, "the size of the axis to search must be at least 1, got 0"}});
}

TEST_CASE("running totals go either way") {
  check_runs({
      {"y = CumSum(x, axis)", {matrix, "int32 {0}"}, {"float[2, 2] {3, -4, 8, 8}"}},
      {"y = CumSum<exclusive = 1, reverse = 1>(x, axis)", {"int32[3] {1, -2, 3}", last}, {"int32[3] {1, 3, 0}"}},
      {"y = CumProd<exclusive = 1>(x, axis)", {"int64[3] {-2, 3, 4}", last}, {"int64[3] {1, -2, -6}"}},
  });
  check_refusals({{"y = CumSum(x, axis)", {matrix, "int64 {2}"}, "axis 2 is out of range for rank 2"}});
}

}  // namespace
}  // namespace tenon::testing
