// Each decomposition gives what the reference kernel of the whole operator does.
#include <string>

#include "core/execute/handles.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

/// A runtime that replaces every composite operator by its parts.
Runtime decomposing_runtime() {
  const Runtime runtime(config_for());
  for (const Definition& definition : RuntimeAccess::platform(runtime).plugins.operators().definitions()) {
    if (definition.decomposition) {
      const_cast<Definition&>(definition).execution = Execution::lowered;
    }
  }
  return runtime;
}

/// Runs with unknown sizes, so that no part can lean on them.
void check_parts(const std::string& nodes, const std::vector<Tensor>& inputs) {
  CAPTURE(nodes);
  std::vector<FreeValue> types;
  for (const Tensor& input : inputs) {
    std::string sizes;
    for (std::size_t axis = 0; axis < input.shape().size(); ++axis) {
      sizes += axis == 0 ? "?" : ", ?";
    }
    types.push_back({onnx_name(input.dtype()) + (sizes.empty() ? "" : "[" + sizes + "]")});
  }
  const std::string model = model_around(nodes, types);
  const std::vector<Value> values(inputs.begin(), inputs.end());
  const Value whole = run(Runtime(config_for()).load_bytes(model), values)[0];
  CHECK(difference(run(decomposing_runtime().load_bytes(model), values)[0], whole) == "");
}

Tensor integers(std::vector<std::int64_t> shape, std::uint64_t seed = 1) {
  return random_tensor(DType::int32, std::move(shape), seed, -9, 9);
}

TEST_CASE("composite activations and reductions agree with their parts") {
  for (const std::string op :
       {"LeakyRelu", "Elu", "Selu", "Celu<alpha = 2.0>", "ThresholdedRelu", "HardSigmoid", "HardSwish", "Softsign",
        "Softplus", "Mish", "Swish<alpha = 1.5>", "Gelu", R"(Gelu<approximate = "tanh">)", "Shrink<bias = 0.25>", "Sum",
        "ReduceL1", "ReduceL2<keepdims = 0>", "ReduceLogSum", "ReduceSumSquare<noop_with_empty_axes = 1>"}) {
    for (const char* x : {"float[6] {-200, -2, -0.25, 0, 1.5, 300}", "float16[3] {-3, 0.5, 300}", "double[1] {nan}"}) {
      check_parts("y = " + op + "(x)", {tensor(x)});
    }
  }
  check_parts("y = ReduceL2(x, axes)", {integers({3, 4}), tensor("int64[1] {0}")});
  check_parts("y = Shrink<bias = 1.5>(x)", {integers({9})});
  check_parts("y = PRelu(x, slope)", {integers({3, 4}), integers({4})});
  check_parts("y = Mean(a, b, a)", {tensor("float16[2] {60000, 1}"), tensor("float16 {50000}")});
}

TEST_CASE("Gemm agrees with its parts") {
  check_parts("y = Gemm<transA = 1, alpha = 2.0, beta = -3.0>(a, b, c)",
              {integers({4, 2}), integers({4, 3}), integers({3})});
  check_parts("y = Gemm<transB = 1>(a, b)", {integers({2, 4}), integers({3, 4})});
}

TEST_CASE("Einsum agrees with its matrix products") {
  struct Row {
    std::string equation;
    std::vector<Integers> shapes;
  };
  for (const Row& row : std::vector<Row>{
           {"->", {{}}},
           {"ij->ji", {{2, 3}}},
           {"ii", {{3, 3}}},
           {"ijiij->ji", {{2, 3, 2, 2, 3}}},
           {"ii->i", {{0, 0}}},
           {"i,j", {{2}, {3}}},
           {"i,i", {{3}, {3}}},
           {",", {{}, {}}},
           {"bhqd,bhkd->bhqk", {{2, 3, 4, 5}, {2, 3, 6, 5}}},
           {"abcd,dbef->feca", {{2, 3, 4, 5}, {5, 3, 2, 3}}},
           {"ij,jk->k", {{2, 1}, {3, 4}}},
           {"ij,jk", {{2, 0}, {0, 4}}},
           {"...ij,...jk", {{2, 1, 2, 3}, {4, 3, 2}}},
           {"ij,jk,ki,l->", {{2, 3}, {3, 4}, {4, 2}, {2}}},
       }) {
    std::string names;
    std::vector<Tensor> inputs;
    for (const Integers& shape : row.shapes) {
      names += (names.empty() ? "x" : ", x") + std::to_string(inputs.size());
      inputs.push_back(integers(shape, inputs.size()));
    }
    check_parts("y = Einsum<equation = \"" + row.equation + "\">(" + names + ")", inputs);
  }
}

}  // namespace
}  // namespace tenon::testing
