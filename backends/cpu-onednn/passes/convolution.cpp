// Gives each block one kernel, and decides which values are stored as 8-bit integers or as bfloat16.
#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "int8/parameters.hpp"
#include "layouts/image_operands.hpp"
#include "ops/convolution/kernels.hpp"
#include "ops/quantized/kernels.hpp"
#include "passes/conv_stage.hpp"
#include "passes/passes.hpp"
#include "passes/precision.hpp"
#include "tenon/kit/pattern.hpp"

namespace tenon::cpu::convolution {
namespace {

/// A MaxPool or a Concat, and the fake quantization after it.
struct Move {
  std::vector<kit::Node> members;
  std::vector<kit::Tensor> inputs;
  Quantization quantization;

  bool pools() const { return members.front().is("MaxPool"); }
  kit::Tensor output() const { return members.back().output(); }
};

std::optional<Move> match_move(const kit::Graph& graph, kit::Node node) {
  const bool pools = node.is("MaxPool") && !node.output(1);
  const bool joins = node.is("Concat") && node.integer("axis") == 1;
  if ((!pools && !joins) || !refuse_unless_images(node).empty() || node.output().dtype() != DType::float32) {
    return std::nullopt;
  }
  const std::optional<FakeQuantizeMatch> pair = match_fake_quantize(graph, node.output());
  if (!pair) {
    return std::nullopt;
  }
  Move move{{node, pair->quantize, pair->dequantize}, {}, pair->quantization};
  for (std::size_t input = 0; input < node.input_count(); ++input) {
    move.inputs.push_back(node.input(input));
  }
  return move;
}

/// A value is stored in fewer bits if the kernel that makes it can write it so, and all that read it can take it so.
class WillingReaders {
 public:
  explicit WillingReaders(const kit::Graph& graph) : graph_(graph) {}

  void add(kit::Tensor value) { ++counts_[value.raw()]; }
  bool are_all_readers_of(kit::Tensor value) const {
    const auto found = counts_.find(value.raw());
    return !value.is_result() && found != counts_.end() && found->second >= graph_.consumer_count(value);
  }

 private:
  kit::Graph graph_;
  std::unordered_map<const tenon_tensor*, std::size_t> counts_;
};

using ValueSet = std::unordered_set<const tenon_tensor*>;

ValueSet choose_quantized_values(const kit::Graph& graph, std::span<const StageBlock> blocks,
                                 std::span<const Move> moves) {
  WillingReaders readers(graph);
  for (const StageBlock& block : blocks) {
    if (block.stages.front().reads_quantized()) {
      readers.add(block.stages.front().conv().input(0));
    }
    if (block.stages.back().addend && block.stages.back().writes_quantized()) {
      readers.add(block.stages.back().addend);
    }
  }
  // A move counts as a reader only if it stores its own result so, so later ones are settled first.
  ValueSet quantized;
  for (auto move = moves.rbegin(); move != moves.rend(); ++move) {
    if (readers.are_all_readers_of(move->output())) {
      quantized.insert(move->output().raw());
      std::ranges::for_each(move->inputs, [&](kit::Tensor input) { readers.add(input); });
    }
  }
  for (const StageBlock& block : blocks) {
    const Stage& last = block.stages.back();
    if (last.writes_quantized() && last.recipe.epilogue.quantization && readers.are_all_readers_of(last.output)) {
      quantized.insert(last.output.raw());
    }
  }
  for (const Move& move : moves) {
    if (move.pools() && !quantized.contains(move.inputs.front().raw())) {
      quantized.erase(move.output().raw());
    }
  }
  return quantized;
}

/// A pool stores bfloat16 if that is what arrives, so it is willing only if its own readers are.
void choose_bfloat16_values(const kit::Graph& graph, const Backend& backend, std::span<StageBlock> blocks,
                            std::span<const kit::Node> pools) {
  WillingReaders readers(graph);
  for (const StageBlock& block : blocks) {
    const Stage& first = block.stages.front();
    if (first.reads_bfloat16(backend)) {
      readers.add(first.conv().input(0));
    }
    if (const Stage& last = block.stages.back(); last.addend && last.writes_bfloat16(backend)) {
      readers.add(last.addend);
    }
  }
  for (const kit::Node pool : pools | std::views::reverse) {
    if (readers.are_all_readers_of(pool.output())) {
      readers.add(pool.input(0));
    }
  }
  for (StageBlock& block : blocks) {
    Stage& last = block.stages.back();
    last.recipe.stores_bfloat16 = last.writes_bfloat16(backend) && readers.are_all_readers_of(last.output);
  }
}

void fuse_block(const kit::Graph& graph, StageBlock& block, const ValueSet& quantized) {
  const Stage& first = block.stages.front();
  Stage& last = block.stages.back();
  if (quantized.contains(last.output.raw())) {
    last.recipe.output_quantization = last.recipe.epilogue.take_quantization();
  }
  kit::Fusion fusion{.inputs = {first.conv().input(0), {}, {}, last.addend}, .outputs = {last.output}};
  if (!first.has_constant_weights()) {
    fusion.inputs[1] = first.conv().input(1);
    fusion.inputs[2] = first.conv().input(2);
  }
  std::vector<SeparableStage> parts;
  for (const Stage& stage : block.stages) {
    parts.push_back({fusion.members.size(), stage.recipe});
    fusion.members.insert(fusion.members.end(), stage.members.begin(), stage.members.end());
  }
  if (fusion.members.size() > 1 || last.recipe.stores_bfloat16 || last.recipe.decides_index) {
    fusion.name = kit::fusion_name(fusion.members);
    fusion.steps = block.stages.size() > 1 ? separable_steps(parts, block.depthwise) : stage_steps(last.recipe);
    graph.fuse(std::move(fusion));
  }
}

}  // namespace
}  // namespace tenon::cpu::convolution

namespace tenon::cpu {

void fuse_convolutions(const kit::Graph& graph, const Backend& backend) {
  using namespace convolution;  // NOLINT(google-build-using-namespace)
  std::vector<StageBlock> blocks = find_blocks(graph);
  for (StageBlock& block : blocks) {
    Stage& last = block.stages.back();
    const DType dtype = last.output.dtype();
    last.recipe.decides_index =
        dtype != DType::bfloat16 && backend.may_use_bfloat16(dtype) && decides_index(graph, last.output);
  }
  std::vector<Move> moves;
  std::vector<kit::Node> pools;
  graph.for_each_node([&](kit::Node node) {
    if (std::optional<Move> move = match_move(graph, node)) {
      moves.push_back(std::move(*move));
    } else if ((node.is("MaxPool") || node.is("AveragePool")) && !node.output(1)) {
      pools.push_back(node);
    }
  });
  choose_bfloat16_values(graph, backend, blocks, pools);
  const ValueSet quantized = choose_quantized_values(graph, blocks, moves);
  for (StageBlock& block : blocks) {
    fuse_block(graph, block, quantized);
  }
  for (const Move& move : moves) {
    if (quantized.contains(move.output().raw())) {
      graph.fuse(
          {kit::fusion_name(move.members),
           move.members,
           move.inputs,
           {move.output()},
           move.pools() ? quantized_max_pool_steps(move.quantization) : quantized_concat_steps(move.quantization)});
    }
  }
}

}  // namespace tenon::cpu
