#include "core/graph/limit_checks.hpp"

#include <algorithm>

#include "core/graph/remedies.hpp"
#include "shape_inference/fail.hpp"

namespace tenon {

void refuse_past_limit(std::string_view what, std::string_view key, std::size_t limit) {
  unsupported("{}, past the limit of {}; {}", what, limit, how_to_move_limit(key));
}

void check_rank(std::size_t rank, const Limits& limits) {
  if (rank > limits.rank) {
    refuse_past_limit(fmt::format("a tensor has {} axes", rank), "rank", limits.rank);
  }
}

void check_nesting(std::size_t depth, const Limits& limits) {
  if (const std::size_t limit = std::min(limits.nesting, deepest_nesting); depth > limit) {
    refuse_past_limit("subgraphs and functions are nested too deeply", "nesting", limit);
  }
}

void check_node_count(std::size_t count, const Limits& limits) {
  if (count > limits.nodes) {
    refuse_past_limit("with its functions inlined, the model has too many nodes", "nodes", limits.nodes);
  }
}

}  // namespace tenon
