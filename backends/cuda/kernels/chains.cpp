// Element-wise kernels, and the pass that joins element-wise nodes so that one launch runs them all.
#include <algorithm>
#include <string>

#include "families.hpp"
#include "kernels/chain_program.hpp"
#include "kernels/launch.hpp"
#include "kernels/strides.hpp"

namespace tenon::cuda {
namespace {

bool has_shape(kit::Tensor tensor, kit::Sizes shape) { return std::ranges::equal(tensor.shape(), shape); }

/// `inputs` gives the node's input for each operand of the instructions.
std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node, const std::vector<Instruction>& instructions,
                                       const std::vector<std::size_t>& inputs) {
  const kit::Tensor output = node.output();
  const tenon_layout* layout = nullptr;
  for (const std::size_t input : inputs) {
    if (layout == nullptr && node.input(input).rank() == output.rank()) {
      layout = node.arriving_layout(input);
    }
  }
  node.make_layout(0, layout);

  ChainJob job{output.count(), static_cast<int>(inputs.size()), static_cast<int>(instructions.size())};
  std::ranges::copy(instructions, job.instructions);
  const Integers order = storage_order(output.rank(), layout);
  for (std::size_t operand = 0; operand < inputs.size(); ++operand) {
    const std::size_t input = inputs[operand];
    job.indexers[operand] = take_as_it_arrives(node, input).broadcast(output.shape()).permuted(order).indexer();
    if (has_shape(node.input(input), output.shape()) && node.arriving_layout(input) == layout) {
      node.allow_in_place(0, input);
    }
  }
  return kit::prepared([job, inputs](const kit::Call& call) {
    ChainJob bound = job;
    for (std::size_t operand = 0; operand < inputs.size(); ++operand) {
      bound.operands[operand] = source_of(call.input(inputs[operand]));
    }
    bound.result = target_of(call.output());
    bound.fault = fault_of(call);
    launch_each(call, bound);
  });
}

std::vector<std::size_t> positions_of(kit::Node node, const std::vector<kit::Tensor>& operands) {
  std::vector<std::size_t> positions;
  for (const kit::Tensor operand : operands) {
    std::size_t& position = positions.emplace_back(0);
    while (node.input(position) != operand) {
      ++position;
    }
  }
  return positions;
}

std::unique_ptr<kit::Prepared> prepare_single(const kit::Preparation& node) {
  const kit::Node member = node;
  const ChainProgram program({&member, 1});
  return prepare(node, program.instructions, positions_of(node, program.operands));
}

bool is_among(const std::vector<kit::Node>& nodes, kit::Node node) {
  return std::ranges::find(nodes, node) != nodes.end();
}

bool stays_within(const kit::Graph& graph, kit::Tensor value, const std::vector<kit::Node>& members) {
  bool stays = !value.is_result();
  for (std::size_t index = 0; stays && index < graph.consumer_count(value); ++index) {
    stays = is_among(members, graph.consumer(value, index));
  }
  return stays;
}

/// A node joins in front, and only once all its readers have, which keeps the chain convex and in running order.
/// One whose result is broadcast is computed again for each copy: that costs less than a launch.
std::vector<kit::Node> grow_chain(const kit::Graph& graph, kit::Node last) {
  std::vector<kit::Node> members{last};
  for (std::size_t visited = 0; visited < members.size(); ++visited) {
    for (const kit::Tensor value : element_inputs(members[members.size() - 1 - visited])) {
      const kit::Node producer = graph.producer(value);
      if (!is_among(members, producer) && refuse_in_chain(producer).empty() && stays_within(graph, value, members)) {
        members.insert(members.begin(), producer);
        if (!ChainProgram(members).fits()) {
          members.erase(members.begin());
        }
      }
    }
  }
  return members;
}

void fuse_chain(const kit::Graph& graph, const std::vector<kit::Node>& members) {
  const ChainProgram program(members);
  kit::Fusion fusion{"", members, program.operands, {members.back().output()}};
  for (const kit::Node member : members) {
    fusion.name += kit::message(fusion.name.empty() ? "" : "+", member.op());
  }
  const Integers inputs = storage_order(program.operands.size(), nullptr);
  fusion.steps.prepare = [instructions = program.instructions, inputs](const kit::Preparation& node) {
    return prepare(node, instructions, {inputs.begin(), inputs.end()});
  };
  graph.fuse(std::move(fusion));
}

}  // namespace

void add_elementwise_kernels(kit::Registry& registry) {
  for (const char* op : chain_operators()) {
    // Alone, Expand is a copy, which takes more types.
    if (std::string_view(op) != "Expand") {
      registry.kernel(on_cuda(op), {.supports = refuse_in_chain, .prepare = prepare_single});
    }
  }
}

void fuse_chains(const kit::Graph& graph) {
  std::vector<kit::Node> ends;
  graph.for_each_node([&](kit::Node node) {
    if (refuse_in_chain(node).empty()) {
      ends.push_back(node);
    }
  });
  for (; !ends.empty(); ends.pop_back()) {
    // A node that an earlier chain took is hidden.
    if (graph.producer(ends.back().output())) {
      if (const std::vector<kit::Node> members = grow_chain(graph, ends.back()); members.size() > 1) {
        fuse_chain(graph, members);
      }
    }
  }
}

}  // namespace tenon::cuda
