// One table of layers serves for their plans, which need no device, and for their results in simulation and on a GPU.
#include "tests/backends/cuda/drawing.hpp"
#include "tests/backends/cuda/planned_steps.hpp"
#include "tests/backends/cuda/subjects.hpp"

namespace tenon::testing {
namespace {

struct Layers {
  std::string nodes;
  std::vector<Sizes> shapes;
  /// Between the copies of the first input and of the output, where every other input is a constant.
  std::string steps;
};

const std::vector<Layers>& table() {
  static const std::vector<Layers> rows{
      {"c = Conv<pads = [1, 1, 1, 1]>(x, w, b)\n r = Relu(c)\n d = Conv(r, v, a)\n s = Add(x, d)\n y = Relu(s)",
       {{2, 8, 9, 7}, {16, 8, 3, 3}, {16}, {8, 16, 1, 1}, {8}},
       "Convert Conv+Relu Conv+Add+Relu Convert"},
      {"c = Conv<group = 8, strides = [2, 2]>(x, w, b)\n s = Sigmoid(c)\n y = Mul(c, s)",
       {{1, 8, 9, 9}, {8, 1, 3, 3}, {8}},
       "Convert Conv+Sigmoid+Mul Convert"},
      {"c = Conv(x, w)\n p = MaxPool<kernel_shape = [2, 2]>(c)\n g = GlobalAveragePool(p)\n y = Conv(g, v)",
       {{2, 1, 8, 8}, {4, 1, 3, 3}, {3, 4, 1, 1}},
       "Conv MaxPool GlobalAveragePool Conv"},
      {"c = ConvTranspose<strides = [2]>(x, w, b)\n y = HardSwish(c)",
       {{2, 4, 5}, {4, 3, 3}, {3}},
       "Convert ConvTranspose+HardSwish Convert"},
      {"y = AveragePool<kernel_shape = [2, 2, 2]>(x)", {{1, 2, 3, 4, 5}}, "AveragePool"},
      {"p = MatMul(x, w)\n q = Add(b, p)\n s = Add(q, x)\n y = Gelu(s)",
       {{2, 5, 16}, {16, 16}, {16}},
       "MatMul+Add+Add+Gelu"},
      {"p = MatMul(x, w)\n q = Add(p, b)\n y = Relu(q)", {{2, 3, 3, 5}, {2, 1, 5, 7}, {1, 7}}, "MatMul+Add+Relu"},
      {"p = Gemm<transB = 1, alpha = 0.5, beta = 2.0>(x, w, c)\n y = Relu(p)", {{3, 5}, {7, 5}, {3, 1}}, "Gemm+Relu"},
      {"p = MatMul(x, w)\n q = MatMul(p, v)\n y = Add(q, p)", {{3, 4}, {4, 4}, {4, 4}}, "MatMul MatMul+Add"},
      {"c = Conv<pads = [0, 1, 1, 0]>(x, w, b)\n y = LeakyRelu<alpha = 0.25>(c)",
       {{2, 3, 5, 4}, {4, 3, 2, 2}, {4}},
       "Convert Conv+LeakyRelu Convert"},
      {"c = Conv<group = 2, dilations = [1, 2, 1]>(x, w, b)\n y = HardSigmoid<alpha = 0.5, beta = 0.25>(c)",
       {{1, 4, 3, 5, 4}, {6, 2, 2, 2, 3}, {6}},
       "Convert Conv+HardSigmoid Convert"},
      {"c = Conv(x, w, b)\n y = Relu(c)", {{2, 2, 7}, {3, 2, 3}, {3}}, "Convert Conv+Relu Convert"},
      {"c = ConvTranspose<group = 2, dilations = [3], output_padding = [2]>(x, w)\n y = Tanh(c)",
       {{1, 4, 4}, {4, 3, 2}},
       "Convert ConvTranspose+Tanh Convert"},
      {"c = ConvTranspose<group = 2, strides = [2, 3], pads = [1, 0, 1, 0]>(x, w)\n y = Sigmoid(c)",
       {{2, 4, 3, 4}, {4, 3, 3, 2}},
       "Convert ConvTranspose+Sigmoid Convert"},
      {"c = Conv<strides = [2, 2], pads = [0, 0, 1, 1]>(x, w, b)\n y = Relu(c)",
       {{2, 4, 6, 8}, {8, 4, 3, 3}, {8}},
       "Convert Conv+Relu Convert"},
      {"y = Conv<pads = [4, 0], dilations = [2]>(x, w)", {{2, 8, 5}, {3, 8, 3}}, "Convert Conv Convert"},
      {"y = Conv<pads = [1, 2, 0, 0, 1, 1]>(x, w)", {{2, 2, 3, 3, 3}, {2, 2, 2, 2, 2}}, "Convert Conv Convert"},
      {"c = ConvTranspose<strides = [2, 2], pads = [2, 0, 1, 1]>(x, w, b)\n y = Relu(c)",
       {{2, 3, 3, 4}, {3, 4, 3, 3}, {4}},
       "Convert ConvTranspose+Relu Convert"},
      {"p = Gemm<transA = 1, transB = 1>(x, w, c)\n y = Swish<alpha = 1.5>(p)", {{5, 3}, {7, 5}, {7}}, "Gemm+Swish"},
      {"p = Gemm<transA = 1>(x, w, c)\n y = Gelu<approximate = \"tanh\">(p)", {{5, 3}, {5, 7}, {3, 7}}, "Gemm+Gelu"},
  };
  return rows;
}

std::string plan_of(const Drawn& drawn) {
  return planned_steps(compiling_runtime(config_for({"cuda", "reference"})).load_bytes(drawn.model), drawn.inputs);
}

TEST_CASE("layers are fused, and images stay channels-last between them") {
  for (const Layers& row : table()) {
    for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
      CHECK(plan_of(draw(row.nodes, row.shapes, dtype, 1)) == "Copy " + row.steps + " Copy Wait");
    }
  }
}

TEST_CASE("what the libraries cannot do goes to the next backend") {
  CHECK(plan_of(draw("y = MatMul(a, b)", {{2, 2}, {2, 2}}, DType::float64)) == "MatMul@reference");
  CHECK(plan_of(draw("y = Conv(x, w)", {{1, 1, 2, 2, 2, 2}, {1, 1, 1, 1, 1, 1}})) == "Conv@reference");
  CHECK(plan_of(draw("y, i = MaxPool<kernel_shape = [2]>(x)", {{1, 1, 4}})) == "MaxPool@reference");
}

TEST_CASE("a bad setting is refused before any device is looked for") {
  Config config = config_for({"cuda"});
  config.backend_settings["cuda"]["precision"] = "int8";
  CHECK_THROWS_WITH(Runtime{config},
                    doctest::Contains("precision must be float32, tf32, float16 or bfloat16, got int8"));
}

/// The search goes with weights that are fed, and the heuristic with constant ones.
void check_results(const Subject& subject) {
  for (const Layers& row : table()) {
    for (const auto& [dtype, tolerance] :
         {std::pair{DType::float32, 1e-4}, std::pair{DType::float16, 3e-2}, std::pair{DType::bfloat16, 2e-1}}) {
      for (const bool searches : {false, true}) {
        const Drawn drawn = draw(row.nodes, row.shapes, dtype, searches ? SIZE_MAX : 1);
        const Tensor expected = drawn.expected();
        const Runtime runtime(subject.with("search", searches ? "true" : "false").config);
        Context context = runtime.load_bytes(drawn.model).make_context();
        for (int call = 0; call < 3; ++call) {
          std::vector<Value> outputs(1);
          context.run(drawn.inputs, outputs);
          CHECK_MESSAGE(difference(outputs[0], expected, Tolerance{tolerance, tolerance}) == "", row.nodes);
        }
      }
    }
  }
  for (const Layers& row : table()) {
    for (const auto& [precision, fed_count] : {std::pair{"float16", 1}, std::pair{"bfloat16", 2}}) {
      const Drawn drawn = draw(row.nodes, row.shapes, DType::float32, fed_count);
      const Value result = drawn.run_on(subject.with("precision", precision).config)[0];
      const double tolerance = fed_count == 1 ? 1e-2 : 1e-1;
      CHECK_MESSAGE(difference(result, drawn.expected(), Tolerance{tolerance, tolerance}) == "", row.nodes);
    }
  }
  for (const Drawn& drawn :
       {draw("y = Gemm(x, w, c)", {{3, 0}, {0, 4}, {4}}), draw("y = MatMul(x, w)", {{0, 3}, {3, 4}}),
        draw("y = Conv(x, w, b)", {{2, 0, 3, 3}, {4, 0, 2, 2}, {4}}),
        draw("y = Conv(x, w)", {{0, 2, 3, 3}, {4, 2, 2, 2}})}) {
    CHECK(difference(drawn.run_on(subject.config)[0], drawn.expected()) == "");
  }
}

TEST_CASE("in simulation, layers agree with reference, also when replayed or empty") { check_results(simulated()); }

TEST_CASE("on a GPU, layers agree with reference, also when replayed or empty" * doctest::skip()) {
  check_results(gpu());
}

}  // namespace
}  // namespace tenon::testing
