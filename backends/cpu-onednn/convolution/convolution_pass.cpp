// Gives each block one kernel, and decides which quantised values are stored as codes.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "codes/kernels.hpp"
#include "convolution/block.hpp"
#include "convolution/kernels.hpp"
#include "fusion_name.hpp"
#include "image_operands.hpp"

namespace tenon::cpu::convolution {
namespace {

/// A MaxPool or a Concat, and the rounding after it.
struct Move {
  std::vector<kit::Node> members;
  std::vector<kit::Tensor> inputs;
  Coding coding;

  bool pools() const { return members.front().is("MaxPool"); }
  kit::Tensor output() const { return members.back().output(); }
};

std::optional<Move> match_move(const kit::Graph& graph, kit::Node node) {
  const bool pools = node.is("MaxPool") && !node.output(1);
  const bool joins = node.is("Concat") && node.integer("axis") == 1;
  if ((!pools && !joins) || !refuse_unless_images(node).empty() || node.output().dtype() != DType::float32) {
    return std::nullopt;
  }
  const std::optional<RoundingMatch> rounding = match_rounding(graph, node.output());
  if (!rounding) {
    return std::nullopt;
  }
  Move move{{node, rounding->quantize, rounding->dequantize}, {}, rounding->coding};
  for (std::size_t input = 0; input < node.input_count(); ++input) {
    move.inputs.push_back(node.input(input));
  }
  return move;
}

/// A value is stored as codes if the kernel that makes it can write them, and all that read it can take them.
class CodeReaders {
 public:
  explicit CodeReaders(const kit::Graph& graph) : graph_(graph) {}

  void add(kit::Tensor value) { ++counts_[value.raw()]; }
  bool are_all_readers_of(kit::Tensor value) const {
    const auto found = counts_.find(value.raw());
    return !value.is_result() && found != counts_.end() && found->second >= graph_.consumer_count(value);
  }

 private:
  kit::Graph graph_;
  std::unordered_map<const tenon_tensor*, std::size_t> counts_;
};

using CodedValues = std::unordered_set<const tenon_tensor*>;

CodedValues choose_coded_values(const kit::Graph& graph, std::span<const Block> blocks, std::span<const Move> moves) {
  CodeReaders readers(graph);
  for (const Block& block : blocks) {
    if (block.stages.front().reads_codes()) {
      readers.add(block.stages.front().conv().input(0));
    }
    if (block.stages.back().addend && block.stages.back().writes_codes()) {
      readers.add(block.stages.back().addend);
    }
  }
  // A move counts as a reader only if it makes codes itself, so later ones are settled first.
  CodedValues coded;
  for (auto move = moves.rbegin(); move != moves.rend(); ++move) {
    if (readers.are_all_readers_of(move->output())) {
      coded.insert(move->output().raw());
      std::ranges::for_each(move->inputs, [&](kit::Tensor input) { readers.add(input); });
    }
  }
  for (const Block& block : blocks) {
    const Stage& last = block.stages.back();
    if (last.writes_codes() && last.recipe.epilogue.rounding && readers.are_all_readers_of(last.output)) {
      coded.insert(last.output.raw());
    }
  }
  for (const Move& move : moves) {
    if (move.pools() && !coded.contains(move.inputs.front().raw())) {
      coded.erase(move.output().raw());
    }
  }
  return coded;
}

void fuse_block(const kit::Graph& graph, Block& block, const CodedValues& coded) {
  const Stage& first = block.stages.front();
  Stage& last = block.stages.back();
  if (coded.contains(last.output.raw())) {
    last.recipe.output_coding = last.recipe.epilogue.take_rounding();
  }
  kit::Fusion fusion{.inputs = {first.conv().input(0), {}, {}, last.addend}, .outputs = {last.output}};
  if (!first.has_constant_weights()) {
    fusion.inputs[1] = first.conv().input(1);
    fusion.inputs[2] = first.conv().input(2);
  }
  for (const Stage& stage : block.stages) {
    fusion.members.insert(fusion.members.end(), stage.members.begin(), stage.members.end());
  }
  if (fusion.members.size() > 1) {
    fusion.name = joined_operators(fusion.members);
    fusion.steps = block.stages.size() > 1 ? separable_steps(block.stages, block.depthwise) : stage_steps(last.recipe);
    graph.fuse(std::move(fusion));
  }
}

}  // namespace

void fuse_convolutions(const kit::Graph& graph) {
  std::vector<Block> blocks = find_blocks(graph);
  std::vector<Move> moves;
  graph.for_each_node([&](kit::Node node) {
    if (std::optional<Move> move = match_move(graph, node)) {
      moves.push_back(std::move(*move));
    }
  });
  const CodedValues coded = choose_coded_values(graph, blocks, moves);
  for (Block& block : blocks) {
    fuse_block(graph, block, coded);
  }
  for (const Move& move : moves) {
    if (coded.contains(move.output().raw())) {
      graph.fuse({joined_operators(move.members),
                  move.members,
                  move.inputs,
                  {move.output()},
                  move.pools() ? coded_pool_steps(move.coding) : coded_concat_steps(move.coding)});
    }
  }
}

}  // namespace tenon::cpu::convolution
