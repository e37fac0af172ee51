// A small model with inputs for it, and the two sources of them.
#pragma once

#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "cli/feeds.hpp"
#include "core/ops/registry.hpp"

namespace tenon::cli {

struct Trial {
  std::string title;
  Graph graph;
  /// Of different sizes. Those that the model or the oracle refuses are left out of the check.
  std::vector<Feed> feeds;
};

using Random = std::mt19937;

/// Floats are sixteenths within 2 of zero, which every float type of 16 bits holds. Integers are from `low` to `high`.
ConstantPtr random_elements(DType dtype, const Integers& shape, Random& random, int low = 0, int high = 1);
Tensor as_tensor(const ConstantPtr& elements);

/// Adds an input whose sizes are numbers or names.
ValueId add_input(Graph& graph, DType dtype, std::vector<DeclaredSize> shape);

/// Formulas that are written out for the operators with much structure, and for regions that backends like to claim.
struct Formula {
  /// An operator's name, or "region" and a few words.
  std::string_view group;
  /// As in `Relu(Conv<pads=[1,1,1,1]>(x[n,3,h,w], @[4,3,3,3]))`. See formula_trials.cpp.
  std::string_view text;
};
std::span<const Formula> formula_table();
/// One for each floating type, with odd, large, unit and empty sizes.
std::vector<Trial> trials_from(const Formula& formula);

/// Nodes of one operator that its rule accepts, found by a seeded search over types, ranks, sizes and attributes.
std::vector<Trial> search_trials(const Definition& definition, const OpRegistry& registry);

}  // namespace tenon::cli
