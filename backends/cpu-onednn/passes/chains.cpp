// Fuses element-wise nodes of one shape whose values are read by each other alone.
#include <algorithm>
#include <span>

#include "ops/elementwise/chain.hpp"
#include "passes/passes.hpp"
#include "simd/operation.hpp"
#include "tenon/kit/chain.hpp"

namespace tenon::cpu {
namespace {

/// Keeps the blocks of a chain's values within the first-level cache.
constexpr std::size_t longest_chain = 16;
/// A chain needs all its inputs at once, where a long sum on its own, of gradients say, holds one term at a time.
constexpr std::ptrdiff_t most_sums = 2;

/// Whether it adds two values that are computed and as large as their sum.
bool is_sum(kit::Node node) {
  const auto is_term = [node](kit::Tensor term) { return !term.is_constant() && node.same_shape(term, node.output()); };
  return node.is("Add") && is_term(node.input(0)) && is_term(node.input(1));
}

bool fits_in_one_loop(std::span<const kit::Node> members) {
  const kit::Node last = members.back();
  return members.size() <= longest_chain && last.same_shape(members.front().output(), last.output()) &&
         std::ranges::count_if(members, is_sum) <= most_sums;
}

}  // namespace

void fuse_chains(const kit::Graph& graph) {
  const kit::ChainLimits limits{.computes = [](kit::Node node) { return find_operation(node).has_value(); },
                                .fits = fits_in_one_loop};
  for (const kit::ElementwiseChain& chain : kit::find_elementwise_chains(graph, limits)) {
    graph.fuse({kit::fusion_name(chain),
                chain,
                kit::boundary_of(graph, chain).inputs,
                {chain.back().output()},
                chain_steps()});
  }
}

}  // namespace tenon::cpu
