// Pairwise (all-pairs) testing: few rows, in which each two factors meet at each two of their levels.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

namespace tenon::cli {

/// A number for each factor.
using Levels = std::vector<std::size_t>;

/// `attempt` runs a row, and returns false if it is invalid or the plugin declines it. Such a row covers nothing, and
/// later rows avoid the levels at fault. Level 0 should be each factor's plainest. Returns whether any row was taken.
bool cover_pairs(const Levels& level_counts, std::size_t most_rows, const std::function<bool(const Levels&)>& attempt);

}  // namespace tenon::cli
