// Random draws, by their moments and their repeatability, and Dropout.
#include <string>

#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

/// Checks the mean and the variance of the value `drawn`, which the nodes make from no input.
void check_moments(const std::string& nodes, const std::string& mean, const std::string& variance) {
  CAPTURE(nodes);
  const Program program = load("g () => (double mean, double variance) {" + nodes + R"(
    x = Cast<to = 11>(drawn)
    mean = ReduceMean<keepdims = 0>(x)
    centred = Sub(x, mean)
    squares = Mul(centred, centred)
    variance = ReduceMean<keepdims = 0>(squares)
  })");
  const std::vector<Value> moments = run(program, {});
  CHECK(difference(moments[0], value("double {" + mean + "}"), Tolerance{0.03}) == "");
  CHECK(difference(moments[1], value("double {" + variance + "}"), Tolerance{0.03}) == "");
}

TEST_CASE("draws have their distribution's mean and variance") {
  const std::string quarters = R"(
    shape = Constant<value_ints = [50000]>()
    quarters = ConstantOfShape<value = float[1] {0.25}>(shape) )";
  check_moments("drawn = RandomNormal<shape = [50000], mean = 3.0, scale = 2.0>()", "3", "4");
  check_moments("drawn = RandomUniform<shape = [50000], low = 1.0, high = 7.0, dtype = 10>()", "4", "3");
  check_moments(quarters + "drawn = RandomUniformLike(quarters)", "0.5", "0.083333");
  check_moments(quarters + "drawn = Bernoulli<dtype = 9>(quarters)", "0.25", "0.1875");
  check_moments(quarters + R"(
    training = Constant<value = bool {1}>()
    drawn = Dropout(quarters, "", training))",
                "0.25", "0.0625");
  check_moments(R"(
    weights = Constant<value = float[1, 4] {1, 0, 3, 0}>()
    logits = Log(weights)
    drawn = Multinomial<sample_size = 50000>(logits))",
                "1.5", "0.75");
}

TEST_CASE("nodes that look alike draw different numbers, unless they share a seed") {
  const std::string model = R"(g () => (float[9000] a, float[9000] b, float[9000] c, float[9000] d) {
    a = RandomNormal<shape = [9000]>()
    b = RandomNormal<shape = [9000]>()
    c = RandomNormal<shape = [9000], seed = 7.0>()
    d = RandomNormal<shape = [9000], seed = 7.0>()
  })";
  const Program program = load(model);
  const std::vector<Value> first = run(program, {});
  CHECK(difference(first[0], first[1]) != "");
  CHECK(difference(first[2], first[3]) == "");

  Context context = program.make_context();
  std::vector<Value> second(first.size());
  context.run({}, second);
  second.assign(first.size(), {});
  context.run({}, second);
  CHECK(difference(second[0], first[0]) != "");
  CHECK(difference(second[2], first[2]) != "");

  Config one_thread = config_for();
  one_thread.threads = 1;
  CHECK(difference(run(load(model, one_thread), {})[0], first[0]) == "");
}

TEST_CASE("Dropout changes nothing unless it trains") {
  const char* x = "float[2] {1, -2}";
  check_runs({
      {"y, mask = Dropout(x)", {x}, {x, "bool[2] {1}"}},
      {"y, mask = Dropout(x, ratio, training)", {x, "float {0.9}", "bool {0}"}, {x, "bool[2] {1}"}},
      {"y, mask = Dropout(x, ratio, training)", {x, "float {0}", "bool {1}"}, {x, "bool[2] {1}"}},
      {"y = Dropout<ratio = 0.9>(x)", {x}, {x}, 11},
      {"y, mask = Dropout<ratio = 0.9>(x)", {x}, {x, "float[2] {1}"}, 7},
      {"y = Dropout<is_test = 1>(x)", {x}, {x}, 6},
  });
  check_refusals(
      {{"y = Dropout(x, ratio, training)", {x, "float {1}", "bool {1}"}, "ratio must be at least 0 and below 1"}});
}

TEST_CASE("draws that make no sense are refused") {
  check_refusals({
      {"y = Multinomial(x)", {"float[1, 2] {-inf}"}, "log-probability of row 0 must be finite"},
      {"y = RandomNormalLike(x)", {"int32[1] {0}"}, "dtype must be a float of 16 bits or more, got int32"},
  });
}

}  // namespace
}  // namespace tenon::testing
