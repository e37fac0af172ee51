// The operators of ai.onnx.ml.
#include <string>

#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

/// A model of one node from `x` to the outputs, in a version of the domain.
std::string model(int version, const std::string& input, const std::string& outputs, const std::string& node) {
  return R"(<ir_version: 10, opset_import: ["": 20, "ai.onnx.ml": )" + std::to_string(version) + "]> g (" + input +
         " x) => (" + outputs + ") {" + node + "}";
}

TEST_CASE("labels are looked up") {
  check_runs({
      {R"(y = ai.onnx.ml.LabelEncoder<classes_strings = ["a", "b"]>(x))",
       {R"(string[2] {"b", "c"})"},
       {"int64[2] {1, -1}"}},
      {R"(y = ai.onnx.ml.CategoryMapper<cats_strings = ["a"], cats_int64s = [7]>(x))",
       {"int64[2] {7, 8}"},
       {R"(string[2] {"a", "_Unused"})"}},
      {model(4, "float[3]", "int64[3] y",
             "y = ai.onnx.ml.LabelEncoder<keys_tensor = float[3] {nan, 0, 0}, values_int64s = [1, 2, 3], default_int64 "
             "= 9>(x)"),
       {"float[3] {nan, -0.0, 5}"},
       {"int64[3] {1, 3, 9}"}},
      {"y = ai.onnx.ml.OneHotEncoder<cats_int64s = [4, 2]>(x)", {"float[2] {2, 3}"}, {"float[2, 2] {0, 1, 0, 0}"}},
  });
  check_refusals({
      {"y = ai.onnx.ml.OneHotEncoder<cats_int64s = [4, 2], zeros = 0>(x)", {"int64[1] {3}"}, "out of range"},
      {model(2, "int64[1]", "int64[1] y", "y = ai.onnx.ml.LabelEncoder<keys_int64s = [1], values_int64s = [1, 2]>(x)"),
       {"int64[1] {1}"},
       "keys and of values must match"},
  });
}

TEST_CASE("features are selected, filled in and scaled") {
  check_runs({
      {"y = ai.onnx.ml.ArrayFeatureExtractor(x, picks)",
       {"float[3] {1, 2, 3}", "int64[2] {2, 0}"},
       {"float[1, 2] {3, 1}"}},
      {"y = ai.onnx.ml.Binarizer<threshold = -0.5>(x)", {"int32[2] {-1, 0}"}, {"int32[2] {0, 1}"}},
      {"y = ai.onnx.ml.Imputer<imputed_value_floats = [7.0, 8.0]>(x)",
       {"float[2, 2] {0, 1, 2, 0}"},
       {"float[2, 2] {7, 1, 2, 8}"}},
      {"y = ai.onnx.ml.Scaler<offset = [1.0], scale = [2.0, 3.0]>(x)", {"int64[1, 2] {2, 3}"}, {"float[1, 2] {2, 6}"}},
      {R"(y = ai.onnx.ml.Normalizer<norm = "L2">(x))",
       {"float[2, 2] {3, -4, 0, 0}"},
       {"float[2, 2] {0.6, -0.8, 0, 0}"}},
      {"y = ai.onnx.ml.FeatureVectorizer<inputdimensions = [1, 2]>(a, b)",
       {"float[1, 2] {1, 2}", "int32[1] {3}"},
       {"float[1, 3] {1, 3, 0}"}},
  });
}

TEST_CASE("linear models score and classify") {
  check_runs({
      {"y = ai.onnx.ml.LinearRegressor<coefficients = [1.0, 2.0, 3.0, 4.0], intercepts = [0.5, 0.0], targets = 2>(x)",
       {"float[2] {1, 1}"},
       {"float[1, 2] {3.5, 7}"}},
      {R"(y = ai.onnx.ml.LinearRegressor<coefficients = [1.0, 0.0, 1.0], targets = 3, post_transform = "SOFTMAX_ZERO">(x))",
       {"float[1] {2}"},
       {"float[1, 3] {0.5, 0, 0.5}"}},
      {R"(y = ai.onnx.ml.LinearRegressor<coefficients = [1.0], post_transform = "PROBIT">(x))",
       {"float[2, 1] {0.5, 0.975}"},
       {"float[2, 1] {0, 1.96}"},
       newest_opset,
       Tolerance{2e-3, 1e-3}},
      {R"(y, z = ai.onnx.ml.LinearClassifier<coefficients = [1.0], intercepts = [0.0], classlabels_strings = ["no", "yes"], post_transform = "LOGISTIC">(x))",
       {"float[1, 1] {1}"},
       {R"(string[1] {"yes"})", "float[1, 2] {0.26894142, 0.73105858}"}},
  });
}

TEST_CASE("trees with node ids vote") {
  const std::string stump = R"(nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2], nodes_featureids = [1, 0, 0],
      nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_values = [0.5, 0.0, 0.0], nodes_truenodeids = [1, 0, 0],
      nodes_falsenodeids = [2, 0, 0], nodes_missing_value_tracks_true = [1, 0, 0], )";
  const std::string regressor =
      "y = ai.onnx.ml.TreeEnsembleRegressor<" + stump + R"(n_targets = 2, base_values = [10.0, 20.0],
      target_treeids = [0, 0, 0], target_nodeids = [2, 1, 2], target_ids = [0, 0, 1], target_weights = [1.0, 2.0, 3.0]>(x))";
  const std::string classifier = "y, z = ai.onnx.ml.TreeEnsembleClassifier<" + stump + R"(classlabels_int64s = [5, 6],
      class_treeids = [0, 0], class_nodeids = [1, 2], class_ids = [0, 0], class_weights = [0.25, 1.0]>(x))";
  const char* rows = "float[3, 2] {9, 0.5, 0, 1, 9, nan}";
  check_runs({
      {regressor, {rows}, {"float[3, 2] {12, 20, 11, 23, 12, 20}"}},
      {classifier, {rows}, {"int64[3] {5, 6, 5}", "float[3, 2] {0.75, 0.25, 0, 1, 0.75, 0.25}"}},
  });
  check_refusals({{regressor, {"float[1, 1] {0}"}, "the number of features must be at least 2, got 1"}});
}

TEST_CASE("TreeEnsemble tests membership, and refuses trees that lead nowhere") {
  const auto ensemble = [](const std::string& false_side) {
    return model(5, "float[N, 1]", "float[N, 1] y",
                 R"(y = ai.onnx.ml.TreeEnsemble<n_targets = 1, tree_roots = [0, 0], aggregate_function = 0,
        nodes_featureids = [0], nodes_modes = uint8[1] {6}, nodes_splits = float[1] {0}, membership_values = float[3] {0, 7, nan},
        leaf_targetids = [0, 0], leaf_weights = float[2] {1, 2}, nodes_truenodeids = [0], nodes_trueleafs = [1], )" +
                     false_side + ">(x)");
  };
  const char* rows = "float[3, 1] {0, 3, 7}";
  check_runs({{ensemble("nodes_falsenodeids = [1], nodes_falseleafs = [1]"), {rows}, {"float[3, 1] {1, 2, 1}"}}});
  check_refusals({
      {ensemble("nodes_falsenodeids = [0], nodes_falseleafs = [0]"), {rows}, "form a cycle"},
      {ensemble("nodes_falsenodeids = [4], nodes_falseleafs = [0]"), {rows}, "below 1, got 4"},
      {ensemble("nodes_falsenodeids = [1, 1], nodes_falseleafs = [1]"),
       {rows},
       "nodes_falsenodeids must have 1 values"},
  });
}

}  // namespace
}  // namespace tenon::testing
