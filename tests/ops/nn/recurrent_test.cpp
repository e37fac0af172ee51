// RNN, GRU and LSTM with one unit and Relu for every activation, so that each step is plain arithmetic.
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

constexpr const char* steps = "float[3, 1, 1] {1, 2, 3}";
constexpr const char* one = "float[1, 1, 1] {1}";
constexpr const char* ten = "float[1, 1, 1] {10}";

TEST_CASE("RNN walks each sequence in either direction") {
  check_runs({
      {R"(y, h = RNN<activations = ["Relu"]>(x, w, r))",
       {steps, one, ten},
       {"float[3, 1, 1, 1] {1, 12, 123}", "float[1, 1, 1] {123}"}},
      {R"(y, h = RNN<activations = ["Relu", "Affine"], activation_alpha = [2.0], direction = "bidirectional">(x, w, r, "", lengths))",
       {steps, "float[2, 1, 1] {1}", "float[2, 1, 1] {10}", "int32[1] {2}"},
       {"float[3, 2, 1, 1] {1, 82, 12, 4, 0, 0}", "float[2, 1, 1] {12, 82}"}},
      {R"(y = RNN<activations = ["relu"], layout = 1, clip = 30.0>(x, w, r))",
       {"float[2, 2, 1] {1, 2, 3, 4}", one, ten},
       {"float[2, 2, 1, 1] {1, 12, 3, 30}"}},
      {"y = RNN<output_sequence = 1>(x, w, r)", {one, one, ten}, {"float[1, 1, 1, 1] {0.7615942}"}, 1},
  });
}

TEST_CASE("the gates of GRU and LSTM") {
  const char* two = "float[1, 1, 1] {2}";
  // The update gate is 0.25 and the reset gate 0.5. The candidate is 3 + 10 * 0.5 * 2 + 4, or 3 + 0.5 * (10 * 2 + 4).
  const std::vector<const char*> gru{one, "float[1, 3, 1] {0.25, 0.5, 3}", "float[1, 3, 1] {0, 0, 10}",
                                     "float[1, 6] {0, 0, 0, 0, 0, 4}", two};
  // The gates are 0.5 (input), 2 plus the new cell (output) and 0.25 (forget). The candidate is 4 + 2.
  const std::vector<const char*> lstm{one,
                                      "float[1, 4, 1] {0.5, 2, 0.25, 4}",
                                      "float[1, 4, 1] {0, 0, 0, 1}",
                                      two,
                                      "float[1, 1, 1] {8}",
                                      "float[1, 3] {0, 1, 0}"};
  check_runs({
      {R"(y = GRU<activations = ["Relu", "Relu"]>(x, w, r, b, "", h))", gru, {"float[1, 1, 1, 1] {13.25}"}},
      {R"(y = GRU<activations = ["Relu", "Relu"], linear_before_reset = 1>(x, w, r, b, "", h))",
       gru,
       {"float[1, 1, 1, 1] {11.75}"}},
      {R"(y, last_h, last_c = LSTM<activations = ["Relu", "Relu", "Relu"]>(x, w, r, "", "", h, c, p))",
       lstm,
       {"float[1, 1, 1, 1] {35}", "float[1, 1, 1] {35}", "float[1, 1, 1] {5}"}},
      {R"(y = LSTM<activations = ["Relu", "Relu", "Relu"], input_forget = 1>(x, w, r, "", "", h, c, p))",
       lstm,
       {"float[1, 1, 1, 1] {63}"}},
  });
}

TEST_CASE("faulty recurrent layers are refused with the cause") {
  check_refusals({
      {R"(y = RNN(x, w, r, "", lengths))",
       {steps, one, ten, "int32[1] {4}"},
       "sequence_lens must be from 0 to 3, got 4"},
      {R"(y = RNN<activations = ["Swirl"]>(x, w, r))", {steps, one, ten}, "\"Swirl\" is not an activation function"},
      {R"(y = GRU<activations = ["Relu"]>(x, w, r))", {steps, one, ten}, "activations must name 2 functions, got 1"},
      {"y = LSTM<hidden_size = 1>(x, w, r)", {steps, one, ten}, "axis 1 of weight must have size 4, got 1"},
  });
}

}  // namespace
}  // namespace tenon::testing
