// Tries random nodes of an operator, and then varies one that the plugin takes: its attributes and optional operands
// in pairs, its sizes and its magnitudes.
#include <algorithm>

#include "cli/plugin_check/pairwise.hpp"
#include "cli/plugin_check/sketch.hpp"

namespace tenon::cli {
namespace {

struct SearchLimits {
  int guesses;
  /// Once valid nodes turn up, a few more guesses find what there is to find.
  int guesses_after_a_find;
  int valid_nodes;
  int taken_nodes;
  int plain_guesses_per_rank;
  std::size_t pairwise_rows;
};
/// The formulas have the operators of ONNX and of ONNX Runtime that are hard to guess, but a private one has only this.
constexpr SearchLimits private_search{20000, 1500, 12, 12, 200, 32};
constexpr SearchLimits full_search{1500, 1000, 12, 12, 100, 20};
constexpr SearchLimits light_search{60, 40, 3, 1, 10, 12};

/// For each feed, the sizes that its symbols draw from: odd, even, larger, with units, and with empty ones.
const std::array<Integers, 5> size_pools{Integers{3, 5, 7}, {2, 4, 6}, {2, 3, 17, 18, 33, 64}, {1, 1, 2}, {0, 0, 2, 3}};
const std::span<const Integers> small_pools = std::span(size_pools).first(2);

/// The same node with every input but the first as a constant, which is when kernels pack them.
Trial with_weights(const Trial& trial) {
  Trial fixed{trial.title + " with weights", trial.graph, {trial.feeds.front()}};
  for (; fixed.graph.inputs.size() > 1; fixed.graph.inputs.pop_back(), fixed.feeds[0].pop_back()) {
    const Tensor& weight = fixed.feeds[0].back().tensor();
    GraphValue& value = fixed.graph.values[fixed.graph.inputs.back()];
    value = {value.name, ValueType::of(Constant::copy_of(weight.dtype(), weight.shape(), weight.data()))};
  }
  return fixed;
}

bool is_in_float32(const Sketch& sketch) {
  return std::ranges::none_of(
      sketch.inputs, [](const Sketch::Input& input) { return is_float(input.dtype) && input.dtype != DType::float32; });
}

class Search {
 public:
  Search(const Definition& definition, const OpRegistry& registry, Effort effort, const Examine& examine)
      : definition_(definition),
        sketcher_(definition, registry),
        effort_(effort),
        limits_(effort == Effort::light ? light_search : (is_private(definition) ? private_search : full_search)),
        examine_(examine) {}

  void run() {
    try_guesses();
    try_plain_guesses();
    if (base_) {
      try_pairs(*base_);
      try_sizes(*base_);
      try_extremes(*base_);
    }
  }

 private:
  bool is_taken(Trial trial) const {
    trial.needs_pass = effort_ == Effort::light;
    return !trial.feeds.empty() && examine_(trial);
  }

  void try_guesses() {
    const auto merit = [](const Sketch& sketch) { return std::pair(is_in_float32(sketch), sketch.rank); };
    int valid = 0;
    int taken = 0;
    for (int left = limits_.guesses; left > 0 && valid < limits_.valid_nodes && taken < limits_.taken_nodes; --left) {
      const Sketch sketch = sketcher_.guess();
      const Trial trial = sketcher_.trial_of(sketch, size_pools);
      if (trial.feeds.empty()) {
        continue;
      }
      ++valid;
      left = std::min(left, limits_.guesses_after_a_find);
      if (sketch.fed_count() > 1) {
        is_taken(with_weights(trial));
      }
      if (is_taken(trial)) {
        ++taken;
        base_ = !base_ || merit(sketch) > merit(*base_) ? sketch : *base_;
      }
    }
  }

  /// A node with nothing optional is the best to vary, and one of rank 3 has a middle axis.
  void try_plain_guesses() {
    for (const std::int64_t rank : {3, 4, 2, 1}) {
      for (int guess = 0, valid = 0;
           guess < limits_.plain_guesses_per_rank && valid < (effort_ == Effort::full ? 2 : 1); ++guess) {
        const Sketch sketch = sketcher_.guess_plain(rank, guess == 0);
        const Trial trial = sketcher_.trial_of(sketch, size_pools);
        valid += trial.feeds.empty() ? 0 : 1;
        if (is_taken(trial)) {
          base_ = sketch;
          return;
        }
      }
    }
  }

  /// The factors are the attributes, then the inputs, then the number of outputs. Level 0 is as in the base.
  void try_pairs(const Sketch& base) {
    std::vector<std::vector<Attribute>> alternatives;
    Levels counts;
    for (const AttributeSchema& schema : definition_.attributes) {
      counts.push_back(1 + alternatives.emplace_back(sketcher_.alternatives(base, schema)).size());
    }
    for (const Sketch::Input& input : base.inputs) {
      counts.push_back(input.operand->is_optional ? 2 : 1);
    }
    counts.push_back(1 + definition_.signature.outputs.size() - base.output_count);
    cover_pairs(counts, limits_.pairwise_rows, [&](const Levels& row) {
      Sketch sketch = base;
      for (std::size_t index = 0; index < alternatives.size(); ++index) {
        if (row[index] > 0) {
          sketch.attributes.set(definition_.attributes[index].name, alternatives[index][row[index] - 1]);
        }
      }
      sketch.output_count += row.back();
      const bool is_base = std::ranges::count(row, 0U) == std::ssize(row);
      return is_base || try_toggled(sketch, std::span(row).subspan(alternatives.size(), base.inputs.size()));
    });
  }

  /// Leaves out, or adds, the optional inputs that are flagged.
  bool try_toggled(const Sketch& given, std::span<const std::size_t> flags) {
    constexpr int shape_guesses = 10;
    for (int guess = 0; guess < shape_guesses; ++guess) {
      Sketch sketch = given;
      bool has_guessed = false;
      for (std::size_t index = 0; index < flags.size(); ++index) {
        Sketch::Input& input = sketch.inputs[index];
        if (flags[index] > 0 && input.dtype != DType::none) {
          input = {input.operand};
        } else if (flags[index] > 0) {
          const auto known = fitting_inputs_.find(index);
          has_guessed = has_guessed || known == fitting_inputs_.end();
          input = known != fitting_inputs_.end() ? known->second : sketcher_.pick_input(sketch, *input.operand);
        }
      }
      Trial trial = sketcher_.trial_of(sketch, small_pools);
      trial.kind = Trial::Kind::variation;
      if (is_taken(std::move(trial))) {
        for (std::size_t index = 0; index < flags.size(); ++index) {
          if (sketch.inputs[index].dtype != DType::none) {
            fitting_inputs_.emplace(index, sketch.inputs[index]);
          }
        }
        return true;
      }
      if (!has_guessed) {
        break;
      }
    }
    return false;
  }

  void try_sizes(const Sketch& base) {
    Trial inner = sketcher_.sweep_of(base, 0);
    // A long sum in 16 bits may be far off, and still be right.
    if (is_in_float32(base)) {
      std::ranges::move(sketcher_.long_trial_of(base).feeds, std::back_inserter(inner.feeds));
    }
    is_taken(std::move(inner));
    // The formulas sweep the other axes of the standard operators to which they matter.
    for (std::size_t open_size = 1; open_size < 3 && is_private(definition_); ++open_size) {
      is_taken(sketcher_.sweep_of(base, open_size));
    }
  }

  /// The formulas have these for the standard operators, some of which are rightly sensitive to rounding out there.
  void try_extremes(const Sketch& base) {
    constexpr double scale = 512;
    if (is_private(definition_) && is_in_float32(base)) {
      Trial trial = sketcher_.trial_of(base, small_pools, scale);
      trial.title += " with large values";
      trial.kind = Trial::Kind::extreme;
      is_taken(std::move(trial));
    }
  }

  const Definition& definition_;
  Sketcher sketcher_;
  Effort effort_;
  const SearchLimits& limits_;
  const Examine& examine_;
  /// The node to vary.
  std::optional<Sketch> base_;
  /// By position, an optional input that the base has been seen to take.
  std::map<std::size_t, Sketch::Input> fitting_inputs_;
};

}  // namespace

void search_trials(const Definition& definition, const OpRegistry& registry, Effort effort, const Examine& examine) {
  Search(definition, registry, effort, examine).run();
}

}  // namespace tenon::cli
