// Element-wise kernels, and the pass that joins element-wise nodes so that one launch runs them all.
#include <algorithm>
#include <string_view>

#include "families.hpp"
#include "kernels/chain_program.hpp"
#include "kernels/float_chain_job.hpp"
#include "kernels/launch.hpp"
#include "kernels/strides.hpp"
#include "tenon/kit/chain.hpp"

namespace tenon::cuda {
namespace {

bool has_shape(kit::Tensor tensor, kit::Sizes shape) { return std::ranges::equal(tensor.shape(), shape); }

std::unique_ptr<kit::Prepared> prepare_floats(const ChainJob& general, const std::vector<Instruction>& instructions,
                                              const std::vector<std::size_t>& inputs) {
  FloatChainJob job{packets_in(general.count), general.count, general.instruction_count};
  std::ranges::copy(instructions, job.instructions);
  for (std::size_t operand = 0; operand < inputs.size(); ++operand) {
    job.operands[operand].indexer = general.indexers[operand];
  }
  return kit::prepared([job, inputs](const kit::Call& call) {
    FloatChainJob bound = job;
    for (std::size_t operand = 0; operand < inputs.size(); ++operand) {
      bound.operands[operand].source = source_of(call.input(inputs[operand]));
    }
    bound.result = target_of(call.output());
    launch_each(call, bound);
  });
}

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
    job.indexers[operand] = indexer_of(take_as_it_arrives(node, input).broadcast(output.shape()).permuted(order));
    if (has_shape(node.input(input), output.shape()) && node.arriving_layout(input) == layout) {
      node.allow_in_place(0, input);
    }
  }
  if (const std::optional<std::vector<Instruction>> on_floats = with_registers(instructions)) {
    node.describe("vectors");
    return prepare_floats(job, *on_floats, inputs);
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

void fuse_chain(const kit::Graph& graph, const std::vector<kit::Node>& members) {
  const ChainProgram program(members);
  kit::Fusion fusion{kit::fusion_name(members), members, program.operands, {members.back().output()}};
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
      const std::int64_t revision = std::string_view(op) == "Mod" ? 2 : 1;
      registry.kernel(on_cuda(op, revision), {.supports = refuse_in_chain, .prepare = prepare_single});
    }
  }
}

void fuse_chains(const kit::Graph& graph) {
  // A member whose result is broadcast is computed again for each copy, which costs less than a launch.
  const kit::ChainLimits limits{
      .computes = [](kit::Node node) { return refuse_in_chain(node).empty(); },
      .fits = [](std::span<const kit::Node> members) { return ChainProgram(members).fits(); }};
  for (const kit::ElementwiseChain& chain : kit::find_elementwise_chains(graph, limits)) {
    fuse_chain(graph, chain);
  }
}

}  // namespace tenon::cuda
