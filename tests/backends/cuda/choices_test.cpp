// Which implementation a step gets, as its plan names it, and that each gives the right result.
#include <fmt/ranges.h>

#include "core/report/plan_report.hpp"
#include "tests/backends/cuda/drawing.hpp"
#include "tests/backends/cuda/subjects.hpp"

namespace tenon::testing::choices {
namespace {

/// Runs the model, and gives its kernels as in "Conv: direct; Relu".
std::string checked_kernels(const Drawn& drawn, const Config& config, std::optional<Tolerance> tolerance = {}) {
  const Program program = Runtime(config).load_bytes(drawn.model);
  const std::vector<Value> expected = drawn.run_on(config_for());
  const std::vector<Value> actual = run(program, drawn.inputs);
  for (std::size_t index = 0; index < expected.size(); ++index) {
    CHECK(difference(actual.at(index), expected[index], tolerance) == "");
  }
  std::vector<std::string> kernels;
  for (const StepReport& step : describe_plan(program, drawn.inputs).steps) {
    if (step.backend != "core" && !step.nodes.empty() && step.op != "Convert" && step.op != "Copy") {
      kernels.push_back(step.kernel.empty() ? step.op : step.op + ": " + step.kernel);
    }
  }
  return fmt::format("{}", fmt::join(kernels, "; "));
}

void check_vectors(const Config& config) {
  for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
    // Rows of whole packets and ragged ones, with operands that are dense, repeated along a row, and strided.
    for (const std::int64_t width : {8, 7, 1}) {
      const Drawn drawn = draw("s = Sub(x, r) p = Mul(s, c) t = Tanh(p) m = Max(t, n) y = Add(m, s)",
                               {{3, 5, width}, {width}, {5, 1}, {1}}, dtype);
      CHECK(checked_kernels(drawn, config) == "Sub+Mul+Tanh+Max+Add: vectors");
    }
  }
  const std::string held = "a = Neg(x) b = Abs(x) c = Exp(x) d = Sin(x) ";
  CHECK(checked_kernels(draw(held + "y = Sum(d, c, b, a)", {{9}}), config).ends_with("+Sum: vectors"));
  CHECK(checked_kernels(draw(held + "e = Cos(x) y = Sum(e, d, c, b, a)", {{9}}), config).ends_with("+Sum"));
}

void check_transposes(const Config& config) {
  for (const DType dtype : {DType::uint8, DType::float16, DType::float32}) {
    CHECK(checked_kernels(draw("y = Transpose(x)", {{33, 70}}, dtype), config) == "Transpose: tiles");
    CHECK(checked_kernels(draw("y = Transpose<perm = [0, 4, 1, 2, 3]>(x)", {{2, 3, 4, 3, 16}}, dtype), config) ==
          "Transpose: tiles");
    CHECK(checked_kernels(draw("y = Transpose(x)", {{17, 2, 3, 40}}, dtype), config) == "Transpose: tiles");
  }
  CHECK(checked_kernels(draw("y = Transpose(x)", {{3, 70}}), config) == "Transpose");
  CHECK(checked_kernels(draw("y = Transpose(x)", {{20, 20}}, DType::int64), config) == "Transpose");
}

void check_projections(const Config& config) {
  const std::string plain = "q = MatMul(x, u) k = MatMul(x, v) y = MatMul(x, w)";
  const std::string biased = "p = MatMul(x, u) q = Add(p, a) k = MatMul(x, v) r = MatMul(x, w) y = Add(b, r)";
  for (const DType dtype : {DType::float32, DType::float16}) {
    for (const auto& [rows, kernel] : {std::pair{3, "one product"}, std::pair{1024, "three products"}}) {
      const std::string expected = std::string("Projections: cuBLASLt, ") + kernel;
      const Tolerance tolerance{0, dtype == DType::float32 ? 1e-5 : 4e-3};
      CHECK(checked_kernels(draw(plain, {{2, rows, 5}, {5, 8}, {5, 4}, {5, 4}}, dtype, 1), config, tolerance) ==
            expected);
      CHECK(checked_kernels(draw(biased, {{2, rows, 5}, {5, 7}, {7}, {5, 3}, {5, 2}, {1, 2}}, dtype, 1), config,
                            tolerance) == expected);
    }
  }
  CHECK(checked_kernels(draw(plain, {{2, 5}, {5, 8}, {5, 4}, {5, 4}}, DType::float32, 2), config) ==
        "MatMul: cuBLASLt; MatMul: cuBLASLt; MatMul: cuBLASLt");
}

void check_choices(const Subject& subject) {
  SUBCASE("chains of floats take packets") { check_vectors(subject.config); }
  SUBCASE("transposes take tiles") { check_transposes(subject.config); }
  SUBCASE("queries, keys and values are one product") { check_projections(subject.config); }
}

TEST_CASE("in simulation, the faster kernels are chosen and right") { check_choices(simulated()); }

TEST_CASE("on a GPU, the faster kernels are chosen and right" * doctest::skip()) { check_choices(gpu()); }

Drawn layer_of(const std::string& node) {
  return draw("y = " + node + "(x, w)", {{1, 4, 6, 6}, {4, 4, 3, 3}}, DType::float32, 1);
}

/// The simulation's engine 0 is its last resort, 1 is on tensor cores, 4 is exact, and 6 needs little memory.
TEST_CASE("a convolution gets a good engine, in the type that the precision names") {
  for (const char* node :
       {"Conv", "Conv<pads = [0, 0, 1, 1]>", "ConvTranspose<strides = [2, 2], pads = [0, 0, 1, 1]>"}) {
    INFO(std::string(node));
    CHECK(checked_kernels(layer_of(node), simulated().config).ends_with(": cuDNN engine 4, float32"));
    for (const std::string type : {"float16", "bfloat16"}) {
      CHECK(checked_kernels(layer_of(node), simulated().with("precision", type).config, Tolerance{0.02, 0.05})
                .ends_with(": cuDNN engine 1, " + type));
    }
  }
}

TEST_CASE("an engine whose workspace cannot be had is passed over, but not for good") {
  const Runtime runtime(simulated().config);
  std::int64_t& used_bytes = counts().bytes;
  const Drawn drawn = layer_of("Conv");
  const auto kernel = [&] {
    const Program program = runtime.load_bytes(drawn.model);
    CHECK(difference(run(program, drawn.inputs)[0], drawn.expected()) == "");
    const std::vector<StepReport> steps = describe_plan(program, drawn.inputs).steps;
    return std::ranges::find(steps, "Conv", &StepReport::op)->kernel;
  };
  const std::int64_t taken = (std::int64_t{1} << 31) - used_bytes - 90'000;
  used_bytes += taken;
  CHECK(kernel() == "cuDNN engine 6, float32");
  used_bytes -= taken;
  CHECK(kernel() == "cuDNN engine 4, float32");
}

}  // namespace
}  // namespace tenon::testing::choices
