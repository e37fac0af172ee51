// Small models of the kinds that people publish. The device is their only backend, so they would not load if a node
// needed another, and between the uploads and the downloads their plans may copy nothing.
#include <set>

#include "tests/backends/cuda/cases.hpp"
#include "tests/execute/step_counts.hpp"

namespace tenon::testing {
namespace {

void check_whole(const Config& config, const std::string& nodes, const std::vector<std::string>& operands,
                 Tolerance tolerance = {1e-4, 1e-4}) {
  check(config, {{nodes, operands}}, tolerance);
  const Drawing model(nodes, operands);
  std::set<std::string> downloaded;
  for (const StepReport& step : describe_plan(Runtime(config).load_bytes(model.bytes), model.feeds).steps) {
    if (step.op == "Copy") {
      INFO(step.inputs[0].name, " is copied ", step.reason);
      CHECK((step.reason.ends_with("to the host") ? downloaded.insert(step.inputs[0].name).second
                                                  : !downloaded.contains(step.inputs[0].name)));
    }
  }
}

void check_kinds(const Config& config) {
  SUBCASE("an encoder that is quantized in three ways") {
    check_whole(config, R"(
      rows = Gather(table, tokens)  e = DequantizeLinear(rows, scale)
      q, s, z = DynamicQuantizeLinear(e)  sums = MatMulInteger(q, w, z)  wide = Cast<to = 1>(sums)
      both = Mul(s, scale)  h = Mul(wide, both)
      a = QuantizeLinear(h, scale, zero)  b = QLinearMatMul(a, scale, zero, w, scale, w_zero, scale, zero)
      c = com.microsoft.QLinearAdd(a, scale, zero, b, scale, zero, scale, zero)  y = DequantizeLinear(c, scale, zero))",
                {"const int8[101, 8]", "int64[2, 5]", "const float {0.013}", "const int8[8, 8]", "const uint8 {128}",
                 "const int8 {0}"});
  }
  SUBCASE("a decoder with 4-bit weights") {
    check_whole(config, R"(
      e = com.microsoft.GatherBlockQuantized<block_size = 16>(table, tokens, table_scales)
      n = RMSNormalization(e, gain)
      p = com.microsoft.MatMulNBits<K = 16, N = 16, block_size = 16>(n, w, scales)
      r = RotaryEmbedding<num_heads = 1>(p, cos, sin, tokens)
      at = ReduceSum<keepdims = 0>(mask, last)  keys = TensorScatter(past, r, at)
      m = Attention<q_num_heads = 1, kv_num_heads = 1>(r, keys, keys)
      scores, choices = TopK(m, k))",
                {"const uint8[101, 8]", "int64[1, 1] {7}", "const float[101, 1]", "const float[16]",
                 "const uint8[16, 1, 8]", "const float[16]", "const float[9, 8]", "const float[9, 8]",
                 "int64[1, 3] {1, 1, 0}", list({1}), "float[1, 4, 16]", list({3})});
  }
  SUBCASE("a voice, whose splines pick the values that lie within their range") {
    check_whole(config, R"(
      noise = RandomNormalLike(x)  h = Add(x, noise)  inside = Greater(h, zero)
      found = NonZero(inside)  places = Transpose(found)  picked = GatherND(h, places)
      summed = CumSum(picked, first)  y = ScatterND(h, places, summed))",
                {"float[1, 2, 9]", "const float {0}", "const int64 {0}"});
  }
  SUBCASE("a recogniser of speech") {
    check_whole(config, R"(
      spectrum = STFT(audio, hop, window)  power = ReduceSumSquare<keepdims = 0>(spectrum, last)
      frames = Transpose<perm = [1, 0, 2]>(power)  h = LSTM<hidden_size = 4>(frames, w, r)  y = ArgMax<axis = -1>(h))",
                {"float[1, 40, 1]", "const int64 {4}", "const float[8]", list({-1}), "const float[1, 16, 5]",
                 "const float[1, 16, 4]"});
  }
  SUBCASE("a detector") {
    check_whole(
        config, R"(
      small = Conv<strides = [2, 2]>(x, w)  large = Resize(small, "", twice)  joined = Concat<axis = 1>(large, x)
      boxes = Reshape(large, as_boxes)  scores = Reshape(small, as_scores)
      kept = NonMaxSuppression(boxes, scores, most, overlap)  which = Gather<axis = 1>(kept, two)
      sample = Gather<axis = 1>(kept, zero)  all = Reshape(boxes, flat)  rois = Gather(all, which)
      y = RoiAlign(joined, rois, sample))",
        {"float[1, 2, 4, 4]", "const float[4, 2, 2, 2]", "const float[4] {1, 1, 2, 2}", list({1, 16, 4}),
         list({1, 1, 16}), list({5}), "const float[1] {0.5}", "const int64 {2}", "const int64 {0}", list({16, 4})});
  }
}

void check_recurrent(const Config& config) {
  for (const auto& [op, gates] :
       {std::pair{"RNN<", 1}, {"GRU<", 3}, {"GRU<linear_before_reset = 1, ", 3}, {"LSTM<", 4}}) {
    const auto weights = [gates](int directions, int width, const char* type = "float") {
      return fmt::format("{}[{}, {}, {}]", type, directions, 3 * gates, width);
    };
    check(config,
          {{fmt::format(R"(y, h = {}hidden_size = 3, direction = "bidirectional">(x, w, r, b, lengths, first))", op),
            {"float[4, 3, 5]", weights(2, 5), weights(2, 3), fmt::format("float[2, {}]", 6 * gates),
             "int32[3] {4, 0, 2}", "float[2, 3, 3]"}},
           {fmt::format(R"(y = {}hidden_size = 3, direction = "reverse", layout = 1, clip = 0.4>(x, w, r))", op),
            {"float16[2, 3, 5]", weights(1, 5, "float16"), weights(1, 3, "float16")}},
           {fmt::format("y, h = {}hidden_size = 3>(x, w, r)", op), {"float[0, 2, 5]", weights(1, 5), weights(1, 3)}}});
  }
  const std::string state = "float[2, 2, 2]";
  check(config, {{R"(y, h, c = LSTM<hidden_size = 2, input_forget = 1, direction = "bidirectional", layout = 1,
                       activations = ["HardSigmoid", "Softsign", "Elu", "Sigmoid", "ScaledTanh", "Affine"],
                       activation_alpha = [0.3, 0.7, 1.1]>(x, w, r, "", "", first_h, first_c, peepholes))",
                  {"float[2, 3, 4]", "float[2, 8, 4]", "float[2, 8, 2]", state, state, "float[2, 6]"}}});
  // Sums of many terms, which would be off if they were rounded to 16 bits.
  check(config,
        {{"y = RNN<hidden_size = 64>(x, w, r)", {"float16[3, 16, 64]", "float16[1, 64, 64]", "float16[1, 64, 64]"}}});
  const Drawing late(R"(y = RNN<hidden_size = 1>(x, w, r, "", lengths))",
                     {"float[2, 1, 1]", "float[1, 1, 1]", "float[1, 1, 1]", "int32[1] {3}"});
  CHECK_ERROR("sequence_lens must be from 0 to 2, got 3", run(Runtime(config).load_bytes(late.bytes), late.feeds));
}

/// Each call is compared with `reference`. One fails at its end, and must leave the cache as it was.
void check_carried(const Config& config, const std::string& append, std::int64_t first_length) {
  CAPTURE(append);
  const std::string model = model_bytes(
      "g (float[2, 2, 3, 4] x, float[2, 2, p, 4] past, int64[2] at, int64 pick) => (float[] y, float[] present) {" +
      append + " t = Transpose(present) y = Gather(t, pick) }");
  Context device = Runtime(config).load_bytes(model).make_context({{"present", "past"}});
  Context host = Runtime(config_for()).load_bytes(model).make_context({{"present", "past"}});
  const auto feeds = [&](std::int64_t call, const char* pick = "int64 {1}") {
    Values fed{{"x", random_tensor(DType::float32, {2, 2, 3, 4}, call + 1)},
               {"at", Tensor::from<std::int64_t>({2}, {call % 6, 2 * call % 6})},
               {"pick", tensor(pick)}};
    if (call == 0) {
      fed.emplace("past", random_tensor(DType::float32, {2, 2, first_length, 4}, 99));
    }
    return fed;
  };
  for (std::int64_t call = 0; call < 8; ++call) {
    const Value expected = host.run(feeds(call)).at("y");
    if (call == 5) {
      CHECK_ERROR("index 9 is out of range", device.run(feeds(100, "int64 {9}")));
    }
    const StepCounts counts;
    CHECK(difference(device.run(feeds(call)).at("y"), expected) == "");
    if (call > 2) {
      CHECK(counts.appends_in_place == (append.starts_with("computed") ? 0 : 1));
    }
  }
  CHECK(difference(device.carried("past"), host.carried("past")) == "");
}

void check_models(const Config& config) {
  check_kinds(config);
  SUBCASE("recurrent layers") { check_recurrent(config); }
  SUBCASE("a carried cache is appended to in place") {
    check_carried(config, "present = Concat<axis = 2>(past, x)", 1);
    check_carried(config, "present = TensorScatter(past, x, at)", 8);
    check_carried(config, R"(present = TensorScatter<mode = "circular">(past, x, at))", 4);
    check_carried(config, "computed = Abs(at) present = TensorScatter(past, x, computed)", 8);
  }
}

TEST_CASE("in simulation, whole models stay on the device") { check_models(simulated().config); }

TEST_CASE("on a GPU, whole models stay on the device" * doctest::skip()) { check_models(gpu().config); }

}  // namespace
}  // namespace tenon::testing
