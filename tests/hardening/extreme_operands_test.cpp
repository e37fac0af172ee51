// Each integer of an operator's attributes and operands takes the extremes in turn. Every backend must do as the
// reference does, which is to refuse or to give a result, and UBSan watches them all for overflow on the way.
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

/// Nodes, then the values that they read. Each number after a `#` is replaced in turn.
using Row = std::vector<std::string>;

std::vector<Row> variants_of(const Row& row) {
  const auto without_marks = [](Row marked) {
    for (std::string& text : marked) {
      std::erase(text, '#');
    }
    return marked;
  };
  std::vector<Row> variants{without_marks(row)};
  for (std::size_t part = 0; part < row.size(); ++part) {
    const std::string& text = row[part];
    for (std::size_t mark = text.find('#'); mark != std::string::npos; mark = text.find('#', mark + 1)) {
      const std::size_t length = text.find_first_not_of("-0123456789", mark + 1) - mark;
      // The last two are 1 once they are cut to 32 bits, and once they are counted in bytes.
      for (const char* number : {"9223372036854775807", "-9223372036854775808", "4294967297", "4611686018427387905"}) {
        Row variant = row;
        variant[part].replace(mark, length, number);
        variants.push_back(without_marks(variant));
      }
    }
  }
  return variants;
}

std::string type_with_unknown_sizes(const Tensor& operand) {
  std::string sizes;
  for (std::size_t axis = 0; axis < operand.shape().size(); ++axis) {
    sizes += axis == 0 ? "[?" : ",?";
  }
  return onnx_name(operand.dtype()) + sizes + (sizes.empty() ? "" : "]");
}

struct Outcome {
  std::string error;
  std::vector<Value> outputs;
};

/// Either the first operand is fed and the others are constant, as in a network, or all are fed with unknown sizes.
Outcome outcome_of(const Runtime& runtime, const Row& row, bool is_all_fed) {
  std::vector<FreeValue> values;
  std::vector<Value> feeds;
  for (std::size_t part = 1; part < row.size(); ++part) {
    const Tensor operand = tensor(row[part]);
    const bool is_fed = is_all_fed || part == 1;
    values.push_back({is_all_fed ? type_with_unknown_sizes(operand) : row[part].substr(0, row[part].find(" {")),
                      is_fed ? Tensor() : operand});
    if (is_fed) {
      feeds.emplace_back(operand);
    }
  }
  Outcome outcome;
  const std::string model = model_around(row[0], values);
  outcome.error = error_of([&] { outcome.outputs = run(runtime.load_bytes(model), feeds); });
  return outcome;
}

void check_extremes(const std::vector<Row>& rows) {
  const auto runtime_of = [](std::vector<std::string> backends) {
    Config config = config_for(std::move(backends));
    config.limits.memory_bytes = 16U << 20U;
    return Runtime(config);
  };
  const Runtime reference = runtime_of({"reference"});
  const Runtime fast = runtime_of({"cpu-onednn", "reference"});
  const Runtime foo = runtime_of({"foo", "reference"});
  for (const Row& row : rows) {
    const std::vector<Row> variants = variants_of(row);
    for (const Row& variant : variants) {
      std::string description;
      for (const std::string& text : variant) {
        description += text + "; ";
      }
      INFO(description);
      const Outcome expected = outcome_of(reference, variant, true);
      CHECK_MESSAGE((&variant != variants.data() || expected.error == no_error), expected.error);
      for (const auto& [runtime, is_all_fed] : {std::pair{&fast, false}, {&fast, true}, {&foo, false}}) {
        INFO(std::string(runtime == &fast ? "cpu-onednn" : "foo"), std::string(is_all_fed ? ", all fed" : ""));
        const Outcome actual = outcome_of(*runtime, variant, is_all_fed);
        CHECK_MESSAGE(actual.outputs.size() == expected.outputs.size(), actual.error, " and ", expected.error);
        for (std::size_t index = 0; index < std::min(actual.outputs.size(), expected.outputs.size()); ++index) {
          CHECK(difference(actual.outputs[index], expected.outputs[index], Tolerance{1e-4, 1e-5}) == "");
        }
      }
    }
  }
}

const char* const grid = "float[2, 3] {1, 2, 3, 4, 5, 6}";
const char* const picture = "float[1, 2, 2, 2] {1, 2, 3, 4, 5, 6, 7, 8}";
const char* const filters = "float[2, 2, 2, 2] {0.5}";

TEST_CASE("extreme integers in operators that move elements") {
  check_extremes({
      {"y = Slice(x, start, end, axis, step)", grid, "int64[1] {#1}", "int64[1] {#3}", "int64[1] {#0}",
       "int64[1] {#1}"},
      {"y = Slice(x, start, end, axis, step)", grid, "int64[1] {#2}", "int64[1] {#0}", "int64[1] {1}",
       "int64[1] {#-1}"},
      {"y = Pad(x, pads)", grid, "int64[4] {#1, 0, #-1, #1}"},
      {"y = Pad<mode = \"wrap\">(x, pads, , axes)", grid, "int64[2] {#1, #1}", "int64[1] {#1}"},
      {"y = Tile(x, repeats)", grid, "int64[2] {#2, #1}"},
      {"y = Tile(x, repeats)", "float[0, 3] {}", "int64[2] {#2, #1}"},
      {"y = Expand(x, shape)", grid, "int64[4] {#0, #2, 1, #3}"},
      {"y = Reshape(x, shape)", grid, "int64[3] {#3, -1, #1}"},
      {"y = Flatten<axis = #1>(x)", grid},
      {"y = Transpose<perm = [#1, 0]>(x)", grid},
      {"y = Concat<axis = #1>(x, x)", grid},
      {"a, b = Split<axis = #1>(x, parts)", grid, "int64[2] {#1, 2}"},
      {"a, b = Split<num_outputs = #2>(x)", grid},
      {"y = Shape<start = #0, end = #1>(x)", grid},
      {"y = Gather<axis = #1>(x, i)", grid, "int64[2] {0, #2}"},
      {"y = GatherND<batch_dims = #1>(x, i)", grid, "int64[2, 1] {0, #2}"},
      {"y = SpaceToDepth<blocksize = #2>(x)", picture},
      {"y = CenterCropPad(x, shape)", grid, "int64[2] {#1, #4}"},
      {"y = OneHot<axis = #0>(i, depth, v)", "int64[2] {0, #1}", "int64 {#2}", "float[2] {0, 1}"},
      {"y = Range(start, end, step)", "int64 {#1}", "int64 {#7}", "int64 {#2}"},
      {"y = EyeLike<k = #1>(x)", grid},
      {"y, i = TopK<axis = #1>(x, k)", grid, "int64[1] {#2}"},
      {"y = CumSum(x, axis)", grid, "int64 {#1}"},
      {"s = SplitToSequence(x, parts) y = SequenceAt(s, i)", grid, "int64 {#1}", "int64 {#0}"},
  });
}

TEST_CASE("extreme integers in operators with windows") {
  const char* const bytes = "uint8[1, 2, 2, 2] {1, 2, 3, 4, 5, 6, 7, 8}";
  check_extremes({
      {"y = Conv<strides = [#1, #1], dilations = [#1, #1], pads = [#1, 0, 0, #1], group = #1>(x, w)", picture, filters},
      {"y = Conv<strides = [#1, #1], dilations = [#1, #1], group = 2>(x, w)", picture, "float[2, 1, 1, 1] {2}"},
      {"y = Conv<strides = [#1, #1], dilations = [#1, #1], auto_pad = \"SAME_UPPER\">(x, w)", picture, filters},
      {"y = Conv<strides = [72057594037927936, 1], pads = [#0, 0, #0, 0]>(x, w)", picture, filters},
      {"y = ConvInteger<strides = [#1, #1], dilations = [1, #1], pads = [#1, 0, 0, #1]>(x, w)", bytes,
       "uint8[2, 2, 1, 1] {3}"},
      {"y = ConvTranspose<strides = [#2, 2], dilations = [1, #1], pads = [#0, 0, 0, 0], output_padding = [0, #1]>(x, "
       "w)",
       picture, filters},
      {"y = ConvTranspose<output_shape = [#3, 3], group = #1>(x, w)", picture, filters},
      {"y = MaxPool<kernel_shape = [#2, 1], strides = [#1, #1], dilations = [#1, #1], ceil_mode = 1>(x)", picture},
      {"y = AveragePool<kernel_shape = [2, #2], strides = [#1, #1], pads = [#1, 0, 0, #1]>(x)", picture},
      {"y = MaxUnpool<kernel_shape = [#2], strides = [#2], pads = [#0, 0]>(x, i)", "float[1, 1, 2] {1}",
       "int64[1, 1, 2] {0, #3}"},
      {"y = Col2Im<strides = [#1, 1], dilations = [1, #1], pads = [#0, 0, 0, 0]>(x, image, block)",
       "float[1, 4, 1] {1}", "int64[2] {#2, 2}", "int64[2] {2, #2}"},
      {"y = Resize<mode = \"linear\", axes = [#2, 3]>(x, , , sizes)", picture, "int64[2] {#4, #4}"},
      {"y = LRN<size = #3>(x)", picture},
      {"y = AffineGrid(theta, size)", "float[1, 2, 3] {1}", "int64[4] {#1, #1, #2, 2}"},
      {"y = RoiAlign<output_height = #1>(x, box, i)", picture, "float[1, 4] {0, 0, 1, 1}", "int64[1] {0}"},
      {"y = STFT(x, step, , length)", "float[1, 4, 1] {1, 2, 3, 4}", "int64 {#1}", "int64 {#2}"},
  });
}

TEST_CASE("extreme integers in other layers") {
  const char* const heads = "float[1, 2, 4] {1, 0, 0, 1, 0, 1, 1, 0}";
  check_extremes({
      {"y = Softmax<axis = #1>(x)", grid},
      {"y = ReduceMean(x, axes)", grid, "int64[1] {#1}"},
      {"y = ArgMax<axis = #1>(x)", grid},
      {"y = LayerNormalization<axis = #1>(x, scale)", grid, "float[3] {1}"},
      {"y = GroupNormalization<num_groups = #2>(x, scale, scale)", picture, "float[2] {1}"},
      {"y = Attention<q_num_heads = #2, kv_num_heads = #2>(x, x, x, , , , lengths)", heads, "int64[1] {#2}"},
      {"y = RotaryEmbedding<num_heads = #2, rotary_embedding_dim = #2>(x, c, c)", heads, "float[1, 2, 1] {0.5}"},
      {"y = RNN<hidden_size = #1>(x, w, r)", "float[2, 1, 1] {1}", "float[1, 1, 1] {1}", "float[1, 1, 1] {1}"},
      {"y = DequantizeLinear<axis = #1, block_size = #2>(x, scale)", "int8[2, 3] {1}", "float[2, 2] {1, 2, 3, 4}"},
      {"y = DequantizeLinear<axis = 1, block_size = #3>(x, scale)", "int8[2, 3] {1}", "float[2, 1] {1, 2}"},
      {"y = NonMaxSuppression(boxes, scores, most)", "float[1, 1, 4] {0, 0, 1, 1}", "float[1, 1, 1] {1}",
       "int64[1] {#1}"},
      {"y = MelWeightMatrix(bins, length, rate, low, high)", "int64 {#2}", "int64 {#8}", "int64 {#100}", "float {0}",
       "float {50}"},
  });
}

}  // namespace
}  // namespace tenon::testing
