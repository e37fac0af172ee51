// Fourier transforms, windows and filter banks, against NumPy's values.
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

TEST_CASE("DFT takes any length, either way") {
  const char* ramp = "float[1, 4, 1] {1, 2, 3, 4}";
  const char* half_spectrum = "float[1, 3, 2] {10, 0, -2, 2, -2, 0}";
  check_runs({
      {"y = DFT(x)", {ramp}, {"float[1, 4, 2] {10, 0, -2, 2, -2, 0, -2, -2}"}},
      {"y = DFT<onesided = 1>(x)", {ramp}, {half_spectrum}},
      {"y = DFT<onesided = 1, inverse = 1>(x)", {half_spectrum}, {ramp}},
      {"y = DFT(x, length)", {ramp, "int32 {3}"}, {"float[1, 3, 2] {6, 0, -1.5, 0.8660254, -1.5, -0.8660254}"}},
      {"y = DFT<onesided = 1>(x, length)",
       {ramp, "int64 {6}"},
       {"float[1, 4, 2] {10, 0, -3.5, -4.330127, 2.5, 0.8660254, -2, 0}"}},
      {"y = DFT<inverse = 1>(x)", {"float[2, 2] {1, 2, 3, 4}"}, {"float[2, 2] {2, 3, -1, -1}"}},
      {"y = DFT(x)", {"float[1, 2, 1, 1] {1, 2}"}, {"float[1, 2, 1, 2] {3, 0, -1, 0}"}, 17},
  });
  check_refusals({
      {"y = DFT(x, length)", {ramp, "int64 {0}"}, "the length of the transform must be at least 1, got 0"},
      {R"(y = DFT(x, "", axis))", {ramp, "int64 {-1}"}, "axis must not be the last"},
      {"y = DFT(x)", {"float[2, 3] {0}"}, "must be 1 (real) or 2 (complex), got 3"},
  });
}

TEST_CASE("STFT slides a window") {
  const char* signal = "float[1, 5, 1] {1, 2, 3, 4, 5}";
  check_runs({
      {R"(y = STFT(x, step, "", length))",
       {signal, "int64 {2}", "int64 {2}"},
       {"float[1, 2, 2, 2] {3, 0, -1, 0, 7, 0, -1, 0}"}},
      {"y = STFT(x, step, window)",
       {"float[1, 3] {1, 2, 3}", "int64 {1}", "float[2] {1, 10}"},
       {"float[1, 2, 2, 2] {21, 0, -19, 0, 32, 0, -28, 0}"}},
  });
  check_refusals({
      {"y = STFT(x, step)", {signal, "int64 {0}"}, "frame_step must be at least 1, got 0"},
      {"y = STFT(x, step, window)",
       {signal, "int64 {1}", "float[6] {1}"},
       "the length of the signal must be at least 6, got 5"},
  });
  check_types({{"y = STFT(x, step, window)", {"float[B, N, 1]", "int64", "float[400]"}, {"float32[B, ?, 201, 2]"}}});
}

TEST_CASE("windows and filter banks") {
  const char* mel = "y = MelWeightMatrix(bins, length, rate, low, high)";
  check_runs({
      {"y = HannWindow(size)", {"int64 {4}"}, {"float[4] {0, 0.5, 1, 0.5}"}},
      {"y = HammingWindow<periodic = 0>(size)", {"int32 {3}"}, {"float[3] {0.08695652, 1, 0.08695652}"}, 28},
      {"y = HammingWindow<periodic = 0>(size)", {"int32 {3}"}, {"float[3] {0.08, 1, 0.08}"}},
      {"y = BlackmanWindow<output_datatype = 11>(size)", {"int64 {4}"}, {"double[4] {0, 0.34, 1, 0.34}"}},
      {"y = HannWindow<periodic = 0>(size)", {"int64 {1}"}, {"float[1] {nan}"}},
      {mel,
       {"int64 {1}", "int64 {16}", "int64 {200}", "float {0}", "float {100}"},
       {"float[9, 1] {0, 0.5, 1, 0.6666667, 0.3333333, 0, 0, 0, 0}"}},
  });
  check_refusals({
      {"y = HannWindow(size)", {"int64 {-1}"}, "size must be at least 0, got -1"},
      {mel, {"int64 {1}", "int64 {16}", "int64 {200}", "float {0}", "float {900}"}, "half the sample rate"},
  });
}

}  // namespace
}  // namespace tenon::testing
