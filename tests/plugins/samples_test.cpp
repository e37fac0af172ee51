// The sample plugins compute what they say. The expected values are PyTorch's.
#include "core/report/plan_report.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

TEST_CASE("the operator in C and the one in C++ are the same") {
  for (const char* plugin : {"swiglu", "swiglu_c"}) {
    Config config = config_for();
    config.plugins = {plugin};
    check_runs(
        {
            {"y = example.swiglu.SwiGLU(x)", {"float[2, 2] {1, 2, -1, 3}"}, {"float[2, 1] {1.4621172, -0.8068243}"}},
            {"y = example.swiglu.SwiGLU<beta = 0.0>(x)", {"float[4] {2, 4, 3, 5}"}, {"float[2] {3, 10}"}},
            {"y = example.swiglu.SwiGLU(x)", {"float[3, 0] {}"}, {"float[3, 0] {}"}},
        },
        config);
    check_refusals(
        {
            {"y = example.swiglu.SwiGLU(x)", {"float[5] {0}"}, "the lengths of gate and value must match, got 2 and 3"},
            {"y = example.swiglu.SwiGLU(x)", {"float {0}"}, "x has rank 0, so it has no axis -1"},
            {"y = example.swiglu.SwiGLU(x)", {"int32[2] {0}"}, "int32"},
            {"y = example.swiglu.SwiGLU<betta = 1.0>(x)", {"float[2] {0}"}, "did you mean \"beta\"?"},
        },
        config);
  }
}

TEST_CASE("the backend in C runs its operator alone, and says why it leaves others") {
  check_runs({{"y = LeakyRelu<alpha = 0.5>(x)", {"float[3] {-2, 0, 3}"}, {"float[3] {-1, 0, 3}"}},
              {"h = LeakyRelu(x) y = LeakyRelu(h)", {"float[40000] {-10000}"}, {"float[40000] {-1}"}}},
             config_for({"leaky"}));

  const Program program =
      load("g (double[1] x) => (double[1] y) { y = LeakyRelu(x) }", config_for({"leaky", "reference"}));
  const StepReport step = describe_plan(program, std::vector<Value>{value("double[1] {1}")}).steps.at(0);
  CHECK(step.backend == "reference");
  CHECK(step.reason.starts_with("leaky: only float32 is supported"));
}

}  // namespace
}  // namespace tenon::testing
