// Finds groups of element-wise nodes that one loop can compute, with no intermediate value stored in memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <span>
#include <unordered_set>
#include <vector>

#include "tenon/kit/pattern.hpp"

namespace tenon::kit {

/// Element-wise nodes in running order. The last gives the one result, and the values of the others are read by members
/// alone. XLA calls this a loop fusion. It may branch and join, as x * sigmoid(x) does.
using ElementwiseChain = std::vector<Node>;

/// What a backend's loop can hold.
struct ChainLimits {
  /// Whether it can compute this node, which must be element-wise and have one output. The node is never null.
  std::function<bool(Node)> computes;
  /// Whether it has room for these members, of which the first is about to join.
  std::function<bool(std::span<const Node>)> fits;
};

/// The inputs whose elements an element-wise node reads: all that are present, except the shape of an Expand.
inline std::vector<Tensor> element_inputs(Node node) {
  std::vector<Tensor> inputs;
  for (std::size_t index = 0; index < (node.is("Expand") ? 1 : node.input_count()); ++index) {
    if (node.input(index)) {
      inputs.push_back(node.input(index));
    }
  }
  return inputs;
}

/// The longest chain that ends in `last`. A node joins in front, and only once all its readers have joined, so no path
/// leaves the chain and comes back.
inline ElementwiseChain elementwise_chain_ending_in(const Graph& graph, Node last, const ChainLimits& limits) {
  ElementwiseChain chain{last};
  for (std::size_t visited = 0; visited < chain.size(); ++visited) {
    for (const Tensor value : element_inputs(chain[chain.size() - 1 - visited])) {
      const Node producer = graph.producer(value);
      if (producer && std::ranges::count(chain, producer) == 0 && limits.computes(producer) &&
          is_read_only_by(graph, value, chain)) {
        chain.insert(chain.begin(), producer);
        if (!limits.fits(chain)) {
          chain.erase(chain.begin());
        }
      }
    }
  }
  return chain;
}

/// Every chain of two nodes or more, from the end of the graph backward. No node is in two of them.
inline std::vector<ElementwiseChain> find_elementwise_chains(const Graph& graph, const ChainLimits& limits) {
  std::vector<Node> ends;
  graph.for_each_node([&](Node node) {
    if (limits.computes(node)) {
      ends.push_back(node);
    }
  });
  std::vector<ElementwiseChain> chains;
  std::unordered_set<const tenon_node*> taken;
  for (auto last = ends.rbegin(); last != ends.rend(); ++last) {
    if (taken.contains(last->raw())) {
      continue;
    }
    if (ElementwiseChain chain = elementwise_chain_ending_in(graph, *last, limits); chain.size() > 1) {
      for (const Node member : chain) {
        taken.insert(member.raw());
      }
      chains.push_back(std::move(chain));
    }
  }
  return chains;
}

}  // namespace tenon::kit
