// Forests, distances, and tables of labels and n-grams.
#include <fmt/ranges.h>

#include <algorithm>
#include <random>

#include "tests/backends/cpu-onednn/dense/operands.hpp"

namespace tenon::testing {
namespace {

/// The numbers that thresholds and features share, so that many comparisons are ties.
const std::vector<std::string> edge_numbers{"-1.5", "-0.0", "0.0", "0.1", "0.5", "2.0", "1e-40", "inf", "-inf", "nan"};

std::string drawn_edges(std::mt19937& engine, std::size_t count) {
  std::vector<std::string> drawn(count);
  std::ranges::generate(drawn, [&] { return edge_numbers[engine() % edge_numbers.size()]; });
  return fmt::format("{{{}}}", fmt::join(drawn, ", "));
}

/// Over 3 features. Children are later branches or leaves, so trees share subtrees, and some roots are leaves.
std::string drawn_forest(std::mt19937& engine, int modes, int targets, const std::string& aggregate) {
  constexpr int branches = 40;
  constexpr int leaves = 20;
  const auto list_of = [](int count, const auto& draw) {
    std::vector<std::int64_t> values;
    values.reserve(count);
    for (int index = 0; index < count; ++index) {
      values.push_back(draw(index));
    }
    return fmt::format("{}", fmt::join(values, ", "));
  };
  const auto below = [&](int end) {
    return [&engine, end](int /*index*/) { return static_cast<int>(engine() % end); };
  };
  const auto child = [&](int parent) {
    const int next = parent + 1 + static_cast<int>(engine() % 8);
    return next < branches && engine() % 4 != 0 ? next : -1 - static_cast<int>(engine() % leaves);
  };
  std::string text = fmt::format("y = tenon.Forest<target_count = {}, aggregate = \"{}\"", targets, aggregate);
  text += fmt::format(", roots = [{}]", list_of(19, child));
  text += fmt::format(", true_children = [{}]", list_of(branches, child));
  text += fmt::format(", false_children = [{}]", list_of(branches, child));
  text += fmt::format(", features = [{}]", list_of(branches, below(3)));
  text += fmt::format(", modes = [{}]", list_of(branches, below(modes)));
  text += fmt::format(", missing_is_true = [{}]", list_of(branches, below(2)));
  text += fmt::format(", splits = double[{}] {}", branches, drawn_edges(engine, branches));
  text += fmt::format(", member_ends = [{}]", list_of(branches, [](int branch) { return 2 * branch; }));
  text += fmt::format(", members = double[{}] {}", 2 * branches, drawn_edges(engine, 2 * branches));
  text += fmt::format(", vote_ends = [{}]", list_of(leaves, [](int leaf) { return 3 * leaf / 2; }));
  text += fmt::format(", targets = [{}]", list_of(2 * leaves, below(targets)));
  return text + fmt::format(", weights = double[{}] {{{}}}>(x)", 2 * leaves,
                            list_of(2 * leaves, [&](int vote) { return below(99)(vote) - 9; }));
}

TEST_CASE("a forest takes every comparison at its ties, infinities and NaN") {
  std::mt19937 engine(1);
  for (const char* aggregate : {"SUM", "AVERAGE", "MIN", "MAX"}) {
    for (const auto& [type, samples, modes, targets] : {std::tuple{"float", 603, 4, 1},
                                                        {"float", 29, 4, 1},
                                                        {"float", 70, 4, 3},
                                                        {"float", 3, 7, 1},
                                                        {"float", 64, 7, 5},
                                                        {"double", 29, 7, 2}}) {
      const std::string forest = drawn_forest(engine, modes, targets, aggregate);
      check_against_reference({{forest,
                                {fmt::format("{}[{}, 3] {}", type, samples, drawn_edges(engine, 3 * samples))},
                                Steps{"Forest"},
                                0}});
    }
  }
}

TEST_CASE("0 is not above a threshold of 0 where subnormal numbers are flushed") {
  Config config = config_for({"cpu-onednn"});
  config.flush_denormals = true;
  check_runs(
      {{R"(y = ai.onnx.ml.TreeEnsembleRegressor<n_targets = 1, nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2],
                  nodes_featureids = [0, 0, 0], nodes_modes = ["BRANCH_GT", "LEAF", "LEAF"], nodes_values = [0.0, 0.0, 0.0],
                  nodes_truenodeids = [1, 0, 0], nodes_falsenodeids = [2, 0, 0], target_treeids = [0, 0],
                  target_nodeids = [1, 2], target_ids = [0, 0], target_weights = [1.0, 2.0]>(x))",
        {"float[3, 1] {0, 1e-37, 3e38}"},
        {"float[3, 1] {2, 1, 1}"}}},
      config);
}

TEST_CASE("a forest with a cycle is left to the next backend") {
  check_refusals({{R"(y = tenon.Forest<roots = [0], features = [0, 0], modes = [0, 0], missing_is_true = [0, 0],
                      true_children = [1, 0], false_children = [-1, -1], member_ends = [0, 0], splits = double[2] {1, 1},
                      members = double[0] {}, vote_ends = [1], targets = [0], weights = double[1] {1}, target_count = 1>(x))",
                   {"float[1, 1] {0}"},
                   "form a cycle"}},
                 config_for({"cpu-onednn", "reference"}));
}

TEST_CASE("squared distances cover partial tiles and panels") {
  const std::string distances = "y = tenon.SquaredDistances(a, b)";
  check_against_reference({
      {distances, {"float[71, 30]", "const float[119, 30]"}, Steps{"SquaredDistances"}},
      {distances, {"float[1, 7]", "float[33, 7]"}},
      {distances, {"float[5, 0]", "const float[2, 0]"}},
      {"y = tenon.PairwiseCoupling<class_count = 4>(odds)", {"positive float[100, 6]"}},
  });
}

TEST_CASE("labels are looked up by their type, and the last of equal keys wins") {
  const std::string encoder = "y = ai.onnx.ml.LabelEncoder";
  check_runs(
      {
          {encoder + R"(<classes_strings = ["a", "b", "a"]>(x))", {"string[3] {b, a, c}"}, {"int64[3] {1, 2, -1}"}},
          {encoder + R"(<classes_strings = ["a", "b"]>(x))", {"int64[2] {1, 5}"}, {"string[2] {b, _Unused}"}},
          {R"(<ir_version: 10, opset_import: ["ai.onnx.ml": 4]> g (float[N] x) => (y) { )" + encoder +
               "<keys_tensor = float[3] {0, nan, 2}, values_int64s = [5, 6, 7]>(x) }",
           {"float[4] {-0.0, -nan, 2, 3}"},
           {"int64[4] {5, 6, 7, -1}"}},
          {"y = Gather(labels, at)", {"string[2] {no, yes}", "int64[3] {1, 1, 0}"}, {"string[3] {yes, yes, no}"}},
          {R"(y = StringNormalizer<case_change_action = "UPPER", stopwords = ["Été", "a"]>(x))",
           {R"(string[1, 4] {"éTÉ", "az{@", "A", "né"})"},
           {R"(string[1, 2] {"AZ{@", "NÉ"})"}},
          {R"(y = StringNormalizer<is_case_sensitive = 1, stopwords = ["a"]>(x))",
           {"string[2] {a, A}"},
           {"string[1] {A}"}},
          {R"(y = StringNormalizer<stopwords = ["a"]>(x))", {"string[1] {A}"}, {R"(string[1] {""})"}},
      },
      config_for({"cpu-onednn"}));
}

TEST_CASE("n-grams are counted at every length and skip") {
  const std::string pool = R"(pool_int64s = [1, 2, 1, 1, 2, 2, 2, 3, 1, 1, 2, 3, 2, 2, 2], ngram_counts = [0, 3, 9],
      ngram_indexes = [0, 1, 2, 3, 4, 4, 6, 5], weights = [0.5, 1.5, 2.0, 3.0, 4.0, 5.0, 6.0])";
  for (const char* mode : {"TF", "IDF", "TFIDF"}) {
    for (const auto& [shortest, longest, skips] : {std::tuple{1, 1, 0}, {1, 3, 0}, {2, 2, 2}, {2, 9, 99}}) {
      check_against_reference(
          {{fmt::format(
                R"(y = TfIdfVectorizer<mode = "{}", min_gram_length = {}, max_gram_length = {}, max_skip_count = {}, {}>(x))",
                mode, shortest, longest, skips, pool),
            {"int32[2, 8] {1, 2, 3, 1, 2, 2, 2, 9, 3, 9, 1, 2, 2, 1, 3, 2}"}}});
    }
  }
  check_against_reference(
      {{R"(y = TfIdfVectorizer<mode = "TF", min_gram_length = 1, max_gram_length = 2, max_skip_count = 0,
                               pool_strings = ["a", "b", "b", "c"], ngram_counts = [0, 2], ngram_indexes = [2, 1, 0]>(x))",
        {"string[5] {b, c, a, b, z}"}}});
}

}  // namespace
}  // namespace tenon::testing
