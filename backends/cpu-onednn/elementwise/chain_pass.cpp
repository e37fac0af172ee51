// Fuses element-wise nodes of one shape whose values are read by each other alone.
#include <algorithm>
#include <vector>

#include "elementwise/chain.hpp"
#include "elementwise/operation.hpp"
#include "fusion_name.hpp"
#include "patterns.hpp"

namespace tenon::cpu {
namespace {

/// Keeps the blocks of a chain's values within the first-level cache.
constexpr std::size_t longest_chain = 16;
/// A chain needs all its inputs at once, where a long sum on its own, of gradients say, holds one term at a time.
constexpr std::ptrdiff_t most_sums = 2;

bool contains(const std::vector<kit::Node>& nodes, kit::Node node) {
  return std::find(nodes.begin(), nodes.end(), node) != nodes.end();
}

bool is_read_only_by(const kit::Graph& graph, kit::Tensor value, const std::vector<kit::Node>& readers) {
  for (std::size_t index = 0; index < graph.consumer_count(value); ++index) {
    if (!contains(readers, graph.consumer(value, index))) {
      return false;
    }
  }
  return !value.is_result();
}

/// Whether it adds two values that are computed and as large as their sum.
bool is_sum(kit::Node node) {
  const auto is_term = [node](kit::Tensor term) { return !term.is_constant() && node.same_shape(term, node.output()); };
  return node.is("Add") && is_term(node.input(0)) && is_term(node.input(1));
}

/// The chain that ends in `last`, in running order. A node joins after all its readers, so no path leaves and returns.
std::vector<kit::Node> chain_ending_in(const kit::Graph& graph, kit::Node last) {
  std::vector<kit::Node> members{last};
  for (std::size_t index = 0; index < members.size(); ++index) {
    const kit::Node member = members[index];
    for (std::size_t input = 0; input < member.input_count() && members.size() < longest_chain; ++input) {
      const kit::Tensor value = member.input(input);
      const kit::Node producer = value ? graph.producer(value) : kit::Node();
      const bool has_room = !is_sum(producer) || std::count_if(members.begin(), members.end(), is_sum) < most_sums;
      if (has_room && !contains(members, producer) && find_operation(producer) &&
          last.same_shape(value, last.output()) && is_read_only_by(graph, value, members)) {
        members.push_back(producer);
      }
    }
  }
  std::reverse(members.begin(), members.end());
  return members;
}

std::vector<kit::Tensor> outside_inputs(const kit::Graph& graph, const std::vector<kit::Node>& members) {
  std::vector<kit::Tensor> inputs;
  for (const kit::Node member : members) {
    for (std::size_t input = 0; input < member.input_count(); ++input) {
      if (const kit::Tensor value = member.input(input); value && !contains(members, graph.producer(value))) {
        enlist(inputs, value);
      }
    }
  }
  return inputs;
}

}  // namespace

void fuse_chains(const kit::Graph& graph) {
  std::vector<kit::Node> candidates;
  graph.for_each_node([&](kit::Node node) {
    if (find_operation(node)) {
      candidates.push_back(node);
    }
  });
  for (auto last = candidates.rbegin(); last != candidates.rend(); ++last) {
    const bool is_claimed = !graph.producer(last->output());
    const std::vector<kit::Node> members = is_claimed ? std::vector<kit::Node>() : chain_ending_in(graph, *last);
    if (members.size() > 1) {
      graph.fuse({joined_operators(members), members, outside_inputs(graph, members), {last->output()}, chain_steps()});
    }
  }
}

}  // namespace tenon::cpu
