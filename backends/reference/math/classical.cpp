// The kernels under the classical models of ai.onnx.ml: a lookup table, a forest and the parts of an SVM.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <optional>
#include <string>
#include <unordered_map>

#include "math/parts.hpp"
#include "math/scalars.hpp"
#include "math/strings.hpp"
#include "tenon/kit/coupling.hpp"

namespace tenon::reference::math {
namespace {

/// The same text for labels that are equal: for both zeros, and for every NaN.
std::string key_at(kit::Tensor labels, std::int64_t position) {
  if (labels.dtype() == DType::string) {
    return std::string(text_at(labels, position));
  }
  if (!is_float(labels.dtype())) {
    return std::to_string(read_one<std::uint64_t>(labels, position));
  }
  const auto value = read_one<double>(labels, position);
  return std::isnan(value) ? "NaN" : std::to_string(std::bit_cast<std::uint64_t>(value == 0 ? 0.0 : value));
}

std::unique_ptr<kit::Prepared> prepare_label_encoder(const kit::Preparation& node) {
  const kit::Tensor keys = node.tensor("keys_tensor");
  std::unordered_map<std::string, std::int64_t> places;
  for (std::int64_t place = 0; place < keys.count(); ++place) {
    places[key_at(keys, place)] = place;
  }
  return kit::prepared([places = std::move(places)](const kit::Call& call) {
    const std::byte* values = call.node().tensor("values_tensor").data();
    const std::byte* fallback = call.node().tensor("default_tensor").data();
    const std::int64_t width = bits_of(call.output().dtype()) / 8;
    for (std::int64_t position = 0; position < call.output().count(); ++position) {
      const auto found = places.find(key_at(call.input(0), position));
      const std::byte* value = found != places.end() ? values + (found->second * width) : fallback;
      std::memcpy(call.output().data() + (position * width), value, width);
    }
  });
}

class Forest {
 public:
  explicit Forest(kit::Node node)
      : roots_(node.integers("roots")),
        features_(node.integers("features")),
        modes_(node.integers("modes")),
        missing_is_true_(node.integers("missing_is_true")),
        true_children_(node.integers("true_children")),
        false_children_(node.integers("false_children")),
        member_ends_(node.integers("member_ends")),
        vote_ends_(node.integers("vote_ends")),
        targets_(node.integers("targets")),
        splits_(node.tensor("splits").elements<const double>()),
        members_(node.tensor("members").elements<const double>()),
        weights_(node.tensor("weights").elements<const double>()),
        aggregate_(node.text("aggregate")),
        target_count_(node.integer("target_count")) {}

  Doubles scores(const Doubles& sample) const {
    std::vector<std::optional<double>> totals(target_count_);
    for (const std::int64_t root : roots_) {
      const std::int64_t leaf = leaf_for(sample, root);
      for (std::int64_t vote = start(vote_ends_, leaf); vote < vote_ends_[leaf]; ++vote) {
        std::optional<double>& total = totals[targets_[vote]];
        total = total ? combined(*total, weights_[vote]) : weights_[vote];
      }
    }
    Doubles results;
    for (const std::optional<double>& total : totals) {
      results.push_back(total.value_or(0) / static_cast<double>(aggregate_ == "AVERAGE" ? roots_.size() : 1));
    }
    return results;
  }

 private:
  enum class Mode : std::uint8_t { at_most, less, at_least, greater, equal, unequal, member };

  static std::int64_t start(kit::Sizes ends, std::int64_t index) { return index == 0 ? 0 : ends[index - 1]; }

  double combined(double total, double weight) const {
    if (aggregate_ == "MIN") {
      return smaller(total, weight);
    }
    return aggregate_ == "MAX" ? larger(total, weight) : total + weight;
  }

  bool holds(std::int64_t branch, double value) const {
    switch (static_cast<Mode>(modes_[branch])) {
      case Mode::at_most: return value <= splits_[branch];
      case Mode::less: return value < splits_[branch];
      case Mode::at_least: return value >= splits_[branch];
      case Mode::greater: return value > splits_[branch];
      case Mode::equal: return value == splits_[branch];
      case Mode::unequal: return value != splits_[branch];
      case Mode::member: break;
    }
    const auto end = members_.begin() + member_ends_[branch];
    return std::find(members_.begin() + start(member_ends_, branch), end, value) != end;
  }

  std::int64_t leaf_for(const Doubles& sample, std::int64_t child) const {
    for (std::size_t steps = 0; child >= 0; ++steps) {
      if (steps == features_.size()) {
        kit::invalid("the branches of a tree form a cycle through branch ", child);
      }
      const double value = sample[features_[child]];
      const bool is_true = holds(child, value) || (std::isnan(value) && missing_is_true_[child] != 0);
      child = is_true ? true_children_[child] : false_children_[child];
    }
    return -1 - child;
  }

  kit::Sizes roots_;
  kit::Sizes features_;
  kit::Sizes modes_;
  kit::Sizes missing_is_true_;
  kit::Sizes true_children_;
  kit::Sizes false_children_;
  kit::Sizes member_ends_;
  kit::Sizes vote_ends_;
  kit::Sizes targets_;
  std::span<const double> splits_;
  std::span<const double> members_;
  std::span<const double> weights_;
  std::string_view aggregate_;
  std::int64_t target_count_;
};

void score_forest(const kit::Call& call) {
  const Forest forest(call.node());
  const kit::Tensor rows = call.input(0);
  call.host().parallel_for(rows.size(0), [&](std::int64_t row, int /*worker*/) {
    const Doubles scores = forest.scores(read_range<double>(rows, row * rows.size(1), rows.size(1)));
    write<double>(call.output(), row * std::ssize(scores), scores);
  });
}

void squared_distances(const kit::Call& call) {
  const std::int64_t features = call.input(0).size(1);
  const Doubles vectors = read_doubles(call.input(1));
  call.host().parallel_for(call.output().size(0), [&](std::int64_t row, int /*worker*/) {
    const Doubles sample = read_range<double>(call.input(0), row * features, features);
    Doubles distances(call.output().size(1));
    for (std::int64_t vector = 0; vector < std::ssize(distances); ++vector) {
      for (std::int64_t feature = 0; feature < features; ++feature) {
        const double difference = sample[feature] - vectors[(vector * features) + feature];
        distances[vector] += difference * difference;
      }
    }
    write<double>(call.output(), row * std::ssize(distances), distances);
  });
}

void pairwise_coupling(const kit::Call& call) {
  const kit::Tensor odds = call.input(0);
  const std::int64_t classes = call.output().size(1);
  kit::PairwiseCoupling coupling(classes);
  for (std::int64_t row = 0; row < odds.size(0); ++row) {
    coupling.solve(odds.data<float>() + (row * odds.size(1)), call.output().data<float>() + (row * classes));
  }
}

}  // namespace

void add_classical(kit::Registry& registry) {
  registry.kernel({"ai.onnx.ml", "LabelEncoder"}, {.prepare = prepare_label_encoder});
  registry.kernel({"tenon", "Forest"}, score_forest);
  registry.kernel({"tenon", "SquaredDistances"}, squared_distances);
  registry.kernel({"tenon", "PairwiseCoupling"}, pairwise_coupling);
}

}  // namespace tenon::reference::math
