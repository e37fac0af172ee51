// Support vector machines. The expected values of those that have support vectors are ONNX Runtime's.
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

constexpr const char* svm_samples = "float[3, 2] {1, 0, 0, 2, -1, -1}";

std::string with_vectors(const std::string& call, const std::string& attributes) {
  return call + "<support_vectors = [1.0, 0.5, 0.0, 1.0, -1.0, 0.0, 0.5, -2.0], kernel_params = [0.5, 0.25, 3.0], " +
         attributes + ">(x)";
}

TEST_CASE("SVMRegressor sums each kernel over its support vectors") {
  const auto regressor = [](const std::string& kernel) {
    return with_vectors(
        "y = ai.onnx.ml.SVMRegressor",
        "n_supports = 4, coefficients = [1.0, -0.5, 0.25, -0.75], rho = [-0.125], kernel_type = " + kernel);
  };
  check_runs({
      {regressor(R"("LINEAR")"), {svm_samples}, {"float[3, 1] {0.25, 2.875, -2}"}},
      {regressor(R"("POLY")"), {svm_samples}, {"float[3, 1] {0.1914062, 3.34375, -0.8867188}"}},
      {regressor(R"("RBF")"), {svm_samples}, {"float[3, 1] {0.5178162, -0.2110544, -0.1181567}"}},
      {regressor(R"("SIGMOID")"), {svm_samples}, {"float[3, 1] {-0.0201279, 0.8532685, -0.8770663}"}},
      {regressor(R"("RBF", one_class = 1)"), {svm_samples}, {"float[3, 1] {1, -1, -1}"}},
      {regressor(R"("RBF")"), {"int64[2] {1, 0}"}, {"float[1, 1] {0.5178162}"}},
      {"y = ai.onnx.ml.SVMRegressor<coefficients = [2.0, -1.0], rho = [0.5]>(x)",
       {svm_samples},
       {"float[3, 1] {2.5, -1.5, -0.5}"}},
      // Far from 0, expanding the square would lose the whole distance.
      {R"(y = ai.onnx.ml.SVMRegressor<support_vectors = [100000.0], kernel_params = [1.0, 0.0, 0.0], n_supports = 1,
          coefficients = [1.0], rho = [0.0], kernel_type = "RBF">(x))",
       {"float[1, 1] {100001}"},
       {"float[1, 1] {0.36787944}"}},
  });
  check_refusals({
      {regressor(R"("RBF")"), {"float[1, 3] {0}"}, "the numbers of features must match, got 3 and 2"},
      {with_vectors("y = ai.onnx.ml.SVMRegressor", "n_supports = 3, coefficients = [1.0], rho = [0.0]"),
       {svm_samples},
       "support_vectors must hold 3 vectors"},
      {with_vectors("y = ai.onnx.ml.SVMRegressor", "n_supports = 4, coefficients = [1.0], rho = [0.0]"),
       {svm_samples},
       "coefficients must have 4 values, got 1"},
  });
}

TEST_CASE("SVMClassifier votes by pairs, and couples their odds") {
  const std::string call = "y, z = ai.onnx.ml.SVMClassifier";
  const std::string two = R"(kernel_type = "RBF", vectors_per_class = [1, 3], classlabels_ints = [7, 9],
      coefficients = [1.0, -0.5, 0.25, -0.75], rho = [-0.125])";
  const std::string three =
      R"(kernel_type = "RBF", vectors_per_class = [1, 1, 2], classlabels_strings = ["a", "b", "c"],
      coefficients = [1.0, -1.0, -0.5, -0.25, 0.75, 1.0, -1.0, -0.5], rho = [0.0, 0.125, -0.125])";
  const char* letters = R"(string[3] {"a", "b", "c"})";
  check_runs({
      {with_vectors(call, two),
       {svm_samples},
       {"int64[3] {7, 9, 9}", "float[3, 2] {-0.5178162, 0.5178162, 0.2110544, -0.2110544, 0.1181567, -0.1181567}"}},
      {with_vectors(call, two + ", prob_a = [-2.0], prob_b = [0.25]"),
       {svm_samples},
       {"int64[3] {7, 9, 9}", "float[3, 2] {0.6868927, 0.3131072, 0.3380247, 0.6619751, 0.3789592, 0.6210408}"}},
      {with_vectors(call, three),
       {svm_samples},
       {letters,
        "float[3, 3] {0.5146174, 0.6893468, 0.04782768, -0.409619, 0.2315672, 0.3992977, -0.03814806, -0.1945406, "
        "-0.7479015}"}},
      {with_vectors(call, three + ", prob_a = [-2.0, -3.0, -1.0], prob_b = [0.25, 0.0, -0.5]"),
       {svm_samples},
       {letters,
        "float[3, 3] {0.6281343, 0.2659124, 0.1059533, 0.2333633, 0.5819076, 0.184729, 0.2395941, 0.3327744, "
        "0.4276317}"}},
      {with_vectors(call, three), {"float[0, 2] {}"}, {"string[0] {}", "float[0, 3] {}"}},
      {call + "<classlabels_ints = [1, 2, 3], coefficients = [1.0, 0.0, 0.0, 1.0, -1.0, -1.0], rho = [0.5]>(x)",
       {svm_samples},
       {"int64[3] {1, 2, 3}", "float[3, 3] {1.5, 0.5, -0.5, 0.5, 2.5, -1.5, -0.5, -0.5, 2.5}"}},
  });
  check_refusals({
      {with_vectors(call, three + ", prob_a = [1.0], prob_b = [1.0]"),
       {svm_samples},
       "prob_a must have 3 values, got 1"},
      {with_vectors(call, "vectors_per_class = [5, -1], classlabels_ints = [0, 1], coefficients = [1.0], rho = [0.0]"),
       {svm_samples},
       "vectors_per_class must count"},
  });
}

}  // namespace
}  // namespace tenon::testing
