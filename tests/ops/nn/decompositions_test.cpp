// Each decomposition gives what the reference kernel of the whole operator does.
#include <string>

#include "core/execute/handles.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

/// A runtime that always replaces this operator by its parts.
Runtime decomposing(const std::string& op) {
  const Runtime runtime(config_for());
  const Definition* definition = RuntimeAccess::platform(runtime).plugins.operators().find("", op);
  REQUIRE(definition->decomposition);
  const_cast<Definition*>(definition)->execution = Execution::lowered;
  return runtime;
}

struct Input {
  Integers shape;
  DType dtype = DType::float32;
  double low = -1;
  double high = 1;
};

/// The same shape with every size unknown.
std::string open_type(const Input& input) {
  std::string type = onnx_name(input.dtype);
  for (std::size_t axis = 0; axis < input.shape.size(); ++axis) {
    type += axis == 0 ? "[?" : ", ?";
  }
  return input.shape.empty() ? type : type + "]";
}

/// No size is known at load, but those of the input at `constant`.
void check_parts(const std::string& node, const std::vector<Input>& inputs, std::size_t constant = SIZE_MAX) {
  CAPTURE(node);
  std::vector<FreeValue> types;
  std::vector<Value> values;
  for (const Input& input : inputs) {
    const Tensor drawn = random_tensor(input.dtype, input.shape, types.size() + 1, input.low, input.high);
    const bool is_constant = types.size() == constant;
    types.push_back({open_type(input), is_constant ? drawn : Tensor()});
    if (!is_constant) {
      values.emplace_back(drawn);
    }
  }
  const std::size_t start = node.find("= ") + 2;
  const std::string op = node.substr(start, node.find_first_of("<(", start) - start);
  const std::string model = model_around(node, types);
  const std::vector<Value> whole = run(Runtime(config_for()).load_bytes(model), values);
  const std::vector<Value> parts = run(decomposing(op).load_bytes(model), values);
  for (std::size_t output = 0; output < whole.size(); ++output) {
    CAPTURE(output);
    CHECK(difference(parts[output], whole[output]) == "");
  }
}

TEST_CASE("normalisations agree with their parts") {
  for (const DType dtype : {DType::float32, DType::float16, DType::float64}) {
    const Input image{{2, 4, 3, 5}, dtype};
    const Input per_channel{{4}, dtype, 0.5, 2};
    for (const char* node : {"y = Softmax<axis = 1>(x)", "y = LogSoftmax(x)", "y = LpNormalization(x)",
                             "y = LpNormalization<p = 1, axis = 0>(x)", "y = MeanVarianceNormalization(x)",
                             "y = LRN<size = 4, alpha = 0.5>(x)", "y = GlobalAveragePool(x)", "y = GlobalMaxPool(x)"}) {
      check_parts(node, {image});
    }
    for (const char* node :
         {"y = InstanceNormalization(x, s, b)", "y = GroupNormalization<num_groups = 2>(x, s, b)",
          "y = BatchNormalization(x, s, b, b, s)", "y, m, v = BatchNormalization<training_mode = 1>(x, s, b, b, s)"}) {
      check_parts(node, {image, per_channel, per_channel});
    }
    check_parts("y, m, d = LayerNormalization<axis = 2>(x, s, b)", {image, {{3, 5}, dtype}, {{5}, dtype}});
    check_parts("y = RMSNormalization(x, s)", {image, {{5}, dtype}});
  }
  check_parts("y = BatchNormalization(x, s, s, s, s)", {{{5}}, {{1}, DType::float32, 1, 2}});
  check_parts("y = GroupNormalization<num_groups = 2>(x, s, s)", {{{0, 4, 3}}, {{4}}});
  check_parts("y = GlobalAveragePool(x)", {{{2, 3}}});
}

TEST_CASE("losses agree with their parts") {
  for (const std::string reduction : {"none", "sum", "mean"}) {
    const std::string settings = "<reduction = \"" + reduction + "\"";
    check_parts("y = NegativeLogLikelihoodLoss" + settings + ">(x, t)", {{{5, 3}}, {{5}, DType::int64, 0, 2}});
    check_parts("y = NegativeLogLikelihoodLoss" + settings + ", ignore_index = 3>(x, t, w)",
                {{{4, 3, 5}}, {{4, 5}, DType::int32, 0, 3}, {{3}, DType::float32, 1, 2}});
    check_parts("y, p = SoftmaxCrossEntropyLoss" + settings + ">(x, t)", {{{5, 3}}, {{5}, DType::int64, 0, 2}});
  }
}

TEST_CASE("Attention agrees with its parts") {
  const Input query{{2, 4, 3, 5}};
  const Input key{{2, 2, 4, 5}};
  const Input value{{2, 2, 4, 6}};
  for (const Input& mask :
       {Input{{3, 4}}, Input{{2, 1, 1, 4}, DType::boolean, 0, 1}, Input{{3, 2}}, Input{{4, 3, 1}}}) {
    check_parts("y = Attention(q, k, v, mask)", {query, key, value, mask});
  }
  for (const std::string mode : {"0", "1", "2", "3"}) {
    check_parts("y, a, b, s = Attention<is_causal = 1, softcap = 0.5, scale = 0.7, qk_matmul_output_mode = " + mode +
                    ">(q, k, v, mask, pk, pv)",
                {query, key, value, {{3, 6}}, {{2, 2, 2, 5}}, {{2, 2, 2, 6}}});
  }
  for (const std::string mode : {"2", "3"}) {
    check_parts("y, a, b, s = Attention<left_window_size = 1, right_window_size = 0, qk_matmul_output_mode = " + mode +
                    ">(q, k, v, mask, pk, pv)",
                {query, key, value, {{4, 3, 6}, DType::boolean, 0, 1}, {{2, 2, 2, 5}}, {{2, 2, 2, 6}}});
  }
  for (const std::string settings : {"", "<is_causal = 1>", "<left_window_size = 0, right_window_size = 1>"}) {
    check_parts("y = Attention" + settings + R"((q, k, v, "", "", "", lengths))",
                {query, key, value, {{2}, DType::int64, 0, 2}});
  }
  check_parts("y, a, b = Attention<q_num_heads = 4, kv_num_heads = 2>(q, k, v)",
              {{{2, 3, 8}, DType::float16}, {{2, 5, 4}, DType::float16}, {{2, 5, 6}}});
}

TEST_CASE("RotaryEmbedding and CausalConvWithState agree with their parts") {
  for (const std::string pairing : {"<interleaved = 0", "<interleaved = 1"}) {
    check_parts("y = RotaryEmbedding" + pairing + ">(x, c, s, i)",
                {{{2, 3, 5, 4}}, {{7, 2}}, {{7, 2}}, {{1, 5}, DType::int64, 0, 6}});
    check_parts("y = RotaryEmbedding" + pairing + ", num_heads = 2, rotary_embedding_dim = 4>(x, c, s)",
                {{{2, 5, 12}}, {{2, 5, 2}}, {{2, 5, 2}}});
  }
  check_parts("y, s = CausalConvWithState(x, w)", {{{2, 3, 2}}, {{3, 1, 4}}}, 1);
  check_parts(R"(y, s = CausalConvWithState<activation = "silu">(x, w, b, past))",
              {{{2, 3, 5}}, {{3, 1, 3}}, {{3}}, {{2, 3, 2}}}, 1);
}

}  // namespace
}  // namespace tenon::testing
