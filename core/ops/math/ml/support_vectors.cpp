// Support vector machines, in libsvm's layout, as matmuls and distances.
#include <algorithm>
#include <array>
#include <numeric>
#include <span>

#include "core/ops/math/ml/domain.hpp"
#include "shape_inference/rules/math/classical.hpp"

namespace tenon::math {
namespace {

using Floats = std::vector<float>;

std::span<const float> floats_or_none(const Node& node, std::string_view name) {
  return node.attributes.has(name) ? node.attributes.floats(name) : std::span<const float>();
}

/// The first `count` values of a list.
std::span<const float> leading_floats(const Node& node, std::string_view name, std::int64_t count) {
  const std::span<const float> values = floats_or_none(node, name);
  if (std::ssize(values) < count) {
    invalid("{} must have {} values, got {}", name, count, values.size());
  }
  return values.first(count);
}

/// The length of each of `count` vectors that an attribute lists one after another.
std::int64_t vector_length(const Node& node, std::string_view name, std::int64_t count) {
  const std::int64_t total = std::ssize(floats_or_none(node, name));
  if (total == 0 || total % count != 0) {
    invalid("{} must hold {} vectors of one length, got {} values", name, count, total);
  }
  return total / count;
}

Term float_constant(const Term& like, Integers shape, std::span<const float> values) {
  return {like.builder(), like.builder().constant(Constant::copy_of(DType::float32, std::move(shape), values.data()))};
}

Term own_operator(std::string op, const std::vector<Term>& inputs, Attributes attributes = {}) {
  Node node{.domain = "tenon", .op = std::move(op), .attributes = std::move(attributes)};
  std::ranges::transform(inputs, std::back_inserter(node.inputs), &Term::id);
  return {inputs.front().builder(), inputs.front().builder().add(std::move(node), 1)[0]};
}

Term times_transposed(const Term& x, const Term& rows) { return x.then("Gemm", {rows}, {{"transB", 1}}); }

/// Weighted sums of the kernel function between each sample and some of the support vectors.
class Machine {
 public:
  /// Each of `vector_count` vectors has `sum_count` coefficients.
  Machine(const Node& node, std::int64_t vector_count, std::int64_t sum_count)
      : kernel_(node.attributes.text("kernel_type")),
        vector_count_(vector_count),
        sum_count_(sum_count),
        features_(vector_length(node, "support_vectors", vector_count)),
        vectors_(floats_or_none(node, "support_vectors")),
        coefficients_(leading_floats(node, "coefficients", sum_count * vector_count)) {
    if (!floats_or_none(node, "kernel_params").empty()) {
      std::ranges::copy(leading_floats(node, "kernel_params", std::ssize(parameters_)), parameters_.begin());
    }
  }

  /// Shaped [samples, sum_count], over `count` vectors from `first` on.
  Term sums(const Term& x, std::int64_t first, std::int64_t count) const {
    if (kernel_ == "LINEAR" || count == 0) {
      return times_transposed(x, float_constant(x, {sum_count_, features_}, primal_weights(first, count)));
    }
    Floats weights;
    for (std::int64_t sum = 0; sum < sum_count_; ++sum) {
      std::ranges::copy(coefficients_.subspan((sum * vector_count_) + first, count), std::back_inserter(weights));
    }
    const Term vectors = float_constant(x, {count, features_}, vectors_.subspan(first * features_));
    return times_transposed(similarities(x, vectors), float_constant(x, {sum_count_, count}, weights));
  }

 private:
  Term similarities(const Term& x, const Term& vectors) const {
    const auto [gamma, offset, degree] = parameters_;
    if (kernel_ == "RBF") {
      return (-gamma * own_operator("SquaredDistances", {x, vectors})).then("Exp");
    }
    const Term product = (gamma * times_transposed(x, vectors)) + offset;
    return kernel_ == "POLY" ? product.then("Pow", {x.number(degree)}) : product.then("Tanh");
  }

  /// Under a linear kernel, each sum is the product with one vector.
  Floats primal_weights(std::int64_t first, std::int64_t count) const {
    std::vector<double> weights(sum_count_ * features_);
    for (std::int64_t sum = 0; sum < sum_count_; ++sum) {
      for (std::int64_t vector = first; vector < first + count; ++vector) {
        const double coefficient = coefficients_[(sum * vector_count_) + vector];
        for (std::int64_t feature = 0; feature < features_; ++feature) {
          weights[(sum * features_) + feature] += coefficient * vectors_[(vector * features_) + feature];
        }
      }
    }
    return {weights.begin(), weights.end()};
  }

  std::string kernel_;
  std::int64_t vector_count_;
  std::int64_t sum_count_;
  std::int64_t features_;
  std::span<const float> vectors_;
  std::span<const float> coefficients_;
  std::array<float, 3> parameters_{};
};

Term samples_of(Builder& builder, const Node& node) { return as_rows(Term(builder, node.input(0)).as(DType::float32)); }

/// With no support vectors, the coefficients are the weights of a linear model.
Term liblinear_scores(const Term& x, const Node& node, std::int64_t count) {
  const Integers shape{count, vector_length(node, "coefficients", count)};
  return times_transposed(x, float_constant(x, shape, floats_or_none(node, "coefficients")));
}

std::vector<ValueId> regress_by_svm(Builder& builder, const Node& node) {
  const Term x = samples_of(builder, node);
  const std::int64_t count = node.attributes.integer("n_supports");
  if (count < 0) {
    invalid("n_supports must not be negative, got {}", count);
  }
  const Term sums = count > 0 ? Machine(node, count, 1).sums(x, 0, count) : liblinear_scores(x, node, 1);
  const Term score = sums + leading_floats(node, "rho", 1).front();
  const Term result = node.attributes.flag("one_class") ? where(score > 0, x.number(1), x.number(-1)) : score;
  return {transformed(result, node.attributes.text("post_transform")).id()};
}

/// A score for each pair of classes, in the order (0, 1), (0, 2) ... (1, 2) ... A positive one is for the first.
Term pairwise_scores(const Term& x, const Node& node, const Integers& vectors_per_class) {
  const std::int64_t classes = std::ssize(vectors_per_class);
  const std::int64_t pairs = classes * (classes - 1) / 2;
  const Term intercepts = float_constant(x, {pairs}, leading_floats(node, "rho", pairs));
  const std::int64_t vector_count = std::reduce(vectors_per_class.begin(), vectors_per_class.end());
  const Machine machine(node, vector_count, classes - 1);
  if (classes == 2) {
    return machine.sums(x, 0, vector_count) + intercepts;
  }
  // The vectors of a class have one sum against each other class, and a pair's score is the two that they have
  // against each other.
  std::vector<Term> sums;
  Integers of_first;
  Integers of_second;
  for (std::int64_t first = 0, start = 0; first < classes; start += vectors_per_class[first++]) {
    sums.push_back(machine.sums(x, start, vectors_per_class[first]));
    for (std::int64_t second = first + 1; second < classes; ++second) {
      of_first.push_back((first * (classes - 1)) + second - 1);
      of_second.push_back((second * (classes - 1)) + first);
    }
  }
  const Term all = sums.front().then("Concat", {sums.begin() + 1, sums.end()}, {{"axis", 1}});
  const auto columns = [&](const Integers& chosen) { return all.then("Gather", {x.integers(chosen)}, {{"axis", 1}}); };
  return columns(of_first) + columns(of_second) + intercepts;
}

/// How many pairs each class wins.
Term one_vs_one_votes(const Term& scores, std::int64_t classes) {
  // A class starts with the pairs in which it is second, and each positive score moves a vote to the first.
  Floats initial(classes);
  std::iota(initial.begin(), initial.end(), 0.0F);
  Floats moves;
  for (std::int64_t first = 0; first < classes; ++first) {
    for (std::int64_t second = first + 1; second < classes; ++second) {
      const auto row = moves.insert(moves.end(), classes, 0.0F);
      row[first] = 1;
      row[second] = -1;
    }
  }
  const Term moved = float_constant(scores, {std::ssize(moves) / classes, classes}, moves);
  return (scores > 0).as(DType::float32).then("Gemm", {moved, float_constant(scores, {classes}, initial)});
}

/// Platt's scaling gives the odds of each pair, and coupling those gives the probability of each class.
Term class_probabilities(const Term& scores, const Node& node, std::int64_t classes) {
  constexpr double least = 1e-7;
  const std::int64_t pairs = classes * (classes - 1) / 2;
  const Term slopes = float_constant(scores, {pairs}, leading_floats(node, "prob_a", pairs));
  const Term offsets = float_constant(scores, {pairs}, leading_floats(node, "prob_b", pairs));
  const Term odds = ((scores * slopes) + offsets).then("Neg").then("Sigmoid");
  const Term bounded = odds.then("Clip", {odds.number(least), odds.number(1 - least)});
  return own_operator("PairwiseCoupling", {bounded}, {{"class_count", classes}});
}

std::vector<ValueId> classify_by_svm(Builder& builder, const Node& node) {
  const Attributes& attributes = node.attributes;
  const ConstantPtr labels = one_of(attributes, {"classlabels_ints", "classlabels_strings"});
  const std::string& transform = attributes.text("post_transform");
  const std::int64_t classes = labels->count();
  const Term x = samples_of(builder, node);
  const Integers counts = attributes.has("vectors_per_class") ? attributes.integers("vectors_per_class") : Integers();
  if (std::ranges::all_of(counts, [](std::int64_t count) { return count == 0; })) {
    return classified(liblinear_scores(x, node, classes) + leading_floats(node, "rho", 1).front(), labels, transform);
  }
  const std::int64_t most = std::ssize(floats_or_none(node, "support_vectors"));
  if (classes < 2 || std::ssize(counts) != classes || std::ranges::min(counts) < 0 || std::ranges::max(counts) > most) {
    invalid("vectors_per_class must count the support vectors of each of at least 2 labels, got {} for {} labels",
            Attribute(counts).to_string(), classes);
  }
  const Term scores = pairwise_scores(x, node, counts);
  const ValueId label = best_label(one_vs_one_votes(scores, classes), labels);
  if (!floats_or_none(node, "prob_a").empty() || !floats_or_none(node, "prob_b").empty()) {
    return {label, transformed(class_probabilities(scores, node, classes), transform).id()};
  }
  return {label, transformed(classes == 2 ? scores * numbers(scores, {-1, 1}) : scores, transform).id()};
}

Term spell_squared_distances(const Term& x, const Node& node) {
  const Term differences = unsqueezed(x, {1}) - Term(x.builder(), node.input(1));
  return differences.then("ReduceSumSquare", {x.integers({2})}, {{"keepdims", 0}});
}

Define define_svm(OpRegistry& registry, const char* name, std::string_view signature) {
  return with_post_transform(registry.define_in(ml_domain, name, signature))
      .choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"})
      .optional("kernel_params", TENON_ATTRIBUTE_FLOATS)
      .optional("support_vectors", TENON_ATTRIBUTE_FLOATS)
      .required("coefficients", TENON_ATTRIBUTE_FLOATS)
      .required("rho", TENON_ATTRIBUTE_FLOATS);
}

}  // namespace

void define_ml_support_vectors(OpRegistry& registry) {
  define_svm(registry, "SVMRegressor", "X: number -> Y: float32")
      .attribute("n_supports", 0)
      .attribute("one_class", 0)
      .lowered(regress_by_svm);
  define_svm(registry, "SVMClassifier", "X: number -> Y: string|int64, Z: float32")
      .optional("classlabels_ints", TENON_ATTRIBUTE_INTS)
      .optional("classlabels_strings", TENON_ATTRIBUTE_STRINGS)
      .optional("vectors_per_class", TENON_ATTRIBUTE_INTS)
      .optional("prob_a", TENON_ATTRIBUTE_FLOATS)
      .optional("prob_b", TENON_ATTRIBUTE_FLOATS)
      .lowered(classify_by_svm);
  registry.define_in("tenon", "SquaredDistances", "A: T, B: T -> distances: T where T: float32|float64")
      .rule(rules::squared_distances)
      .decomposition(formula(spell_squared_distances))
      .form(
          "From each row of `A` to each row of `B`, as a sum of squared differences. Expanding the squares into a "
          "matmul would lose the distances between rows that are near each other and far from 0.");
  registry.define_in("tenon", "PairwiseCoupling", "odds: float32 -> probabilities: float32")
      .required("class_count", TENON_ATTRIBUTE_INT)
      .rule(rules::pairwise_coupling)
      .form(
          "A row has the chance that the first class wins each of the pairs (0, 1), (0, 2) ... (1, 2) and so on. "
          "`kit/coupling.hpp` gives the iteration that makes the classes' probabilities of them.");
}

}  // namespace tenon::math
