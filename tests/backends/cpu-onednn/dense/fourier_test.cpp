// DFT and STFT.
#include "tests/backends/cpu-onednn/dense/operands.hpp"

namespace tenon::testing {
namespace {

TEST_CASE("DFT takes every radix, and lengths with large prime factors") {
  for (const int length : {1, 2, 3, 7, 11, 32, 210, 400, 509}) {
    check_against_reference({
        {"y = DFT(x)", {fmt::format("double[11, {}, 2]", length)}, Steps{"DFT"}, 1e-12},
        {"y = DFT<inverse = 1>(x)", {fmt::format("float[1, {}, 2]", length)}},
    });
  }
}

TEST_CASE("DFT pads, cuts and mirrors along any axis") {
  check_against_reference({
      {"y = DFT<onesided = 1>(x, length, axis)", {"float[2, 9, 5, 1]", "const int64 {12}", "const int64 {1}"}},
      {"y = DFT(x, length, axis)", {"float[9, 3, 2]", "int64 {5}", "const int64 {0}"}},
      {"y = DFT<onesided = 1, inverse = 1>(x)", {"float[3, 5, 2]"}},
      {"y = DFT<onesided = 1, inverse = 1>(x, length)", {"float[3, 9, 2]", "const int64 {13}"}},
      {"y = DFT(x)", {"float16[2, 6, 1]"}, std::nullopt, half_tolerance},
  });
}

TEST_CASE("STFT windows its frames, and a NaN stays in those that hold it") {
  check_against_reference({
      {"y = STFT(x, step, window)", {"float[2, 4000, 1]", "const int64 {160}", "const float[400]"}, Steps{"STFT"}},
      {"y = STFT<onesided = 0>(x, step, , length)", {"float[3, 50, 2]", "const int64 {7}", "const int64 {13}"}},
      {"s = STFT(x, step, , length) p = ReduceSumSquare(s, axes) y = IsNaN(p)",
       {"float[1, 12] {1, 2, 3, 4, 5, nan, 7, 8, 9, 1, 2, 3}", "const int64 {2}", "const int64 {4}", list({2, 3})}},
  });
}

}  // namespace
}  // namespace tenon::testing
