// A small model with inputs for it, and the two sources of them.
#pragma once

#include <functional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "cli/feeds.hpp"
#include "core/ops/registry.hpp"

namespace tenon::cli {

struct Trial {
  enum class Kind : std::uint8_t {
    ordinary,
    /// One of many that differ only in their attributes. This kind and the next get a briefer audit.
    variation,
    /// Many feeds that differ only in a size. They end early if they grow too slow.
    sweep,
    /// Inputs that may overflow. A feed counts only if the oracle's results are finite.
    extreme,
  };

  std::string title;
  Graph graph;
  /// Of different sizes. Those that the model or the oracle refuses are left out of the check.
  std::vector<Feed> feeds;
  Kind kind = Kind::ordinary;
  /// Whether it counts only if one of the backend's passes claims something in it.
  bool needs_pass = false;
};

/// Runs a trial, and returns whether the plugin took it. The sources choose their next trials by that.
using Examine = std::function<bool(const Trial&)>;

/// `light` is for an operator that only a pass could take, where each trial may cost a compilation.
enum class Effort : std::uint8_t { full, light };

using Random = std::mt19937;

/// Floats are sixteenths within 2 of zero, which every float type of 16 bits holds, before the scale and the offset.
struct Distribution {
  int lowest_integer = 0;
  int highest_integer = 1;
  double scale = 1;
  double offset = 0;
  /// Ends each row of floats with its highest or lowest element, so that a reduction cannot drop its tail unseen.
  bool marks_row_ends = false;
};
ConstantPtr random_elements(DType dtype, const Integers& shape, Random& random, const Distribution& distribution = {});
Tensor as_tensor(const ConstantPtr& elements);

/// 1 to 33, then 64 to 97: each remainder of a block of up to 33, and those up to 33 of a block of 64, both with and
/// without whole blocks before it.
std::span<const std::int64_t> swept_sizes();
inline constexpr std::int64_t first_size_after_a_block = 64;
/// Whole blocks alone, and then past the usual limits of a work group, of local memory and of a 16-bit index.
inline constexpr std::array<std::int64_t, 4> long_sizes{256, 1031, 4099, 66001};

/// Adds an input whose sizes are numbers or names.
ValueId add_input(Graph& graph, DType dtype, std::vector<DeclaredSize> shape);

/// Formulas that are written out for the operators with much structure, and for regions that backends like to claim.
struct Formula {
  /// An operator's name; "region" and a few words; or "fusion" and a few words, for one that only a pass can take.
  std::string group;
  /// As in `Relu(Conv<pads=[1,1,1,1]>(x[n,3,h,w], @[4,3,3,3]))`. See formula_parser.hpp and formula_trials.cpp.
  std::string text;
};
inline bool is_fusion(std::string_view group) { return group.starts_with("fusion"); }
inline bool is_operator(std::string_view group) { return !group.starts_with("region") && !is_fusion(group); }

std::span<const Formula> formula_table();
/// Whether it has choices or sweeps a size.
bool makes_many_trials(const Formula& formula);
void try_formula(const Formula& formula, Effort effort, const Examine& examine);

/// Nodes of one operator that its rule accepts, found by a seeded search over types, ranks, sizes and attributes.
void search_trials(const Definition& definition, const OpRegistry& registry, Effort effort, const Examine& examine);

}  // namespace tenon::cli
