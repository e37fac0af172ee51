// Numbers the stages so that the odd ones are regions. Each node takes the first that its inputs allow, which gives the
// fewest. Then the nodes that read no data sink to their readers, so that a weight is dequantized where it is used.
#include "core/passes/region_finder.hpp"

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "core/ops/definition.hpp"

namespace tenon {
namespace {

constexpr std::size_t no_reader = std::numeric_limits<std::size_t>::max();

bool is_region_stage(std::size_t stage) { return stage % 2 == 1; }

bool makes_sizes(const Node& node) { return !node.fused && node.definition->execution == Execution::contents; }

class RegionFinder {
 public:
  RegionFinder(const Graph& graph, std::span<const Node* const> nodes, std::span<const Membership> memberships,
               const Movable& is_movable)
      : graph_(graph),
        nodes_(nodes),
        memberships_(memberships),
        is_movable_(is_movable),
        stages_(nodes.size()),
        may_sink_(nodes.size()),
        values_(graph.values.size()) {}

  std::vector<Stage> run() {
    for (std::size_t number = 0; number < nodes_.size(); ++number) {
      raise(number);
    }
    for (std::size_t number = nodes_.size(); number-- > 0;) {
      sink(number);
    }
    std::vector<Stage> stages;
    for (std::size_t number = 0; number < nodes_.size(); ++number) {
      stages.resize(std::max(stages.size(), stages_[number] + 1));
      stages[stages_[number]].nodes.push_back(number);
      stages[stages_[number]].is_region = is_region_stage(stages_[number]);
    }
    std::erase_if(stages, [](const Stage& stage) { return stage.nodes.empty(); });
    return stages;
  }

 private:
  struct ValueStages {
    std::size_t made = 0;
    std::size_t first_read = no_reader;
    bool follows_from_constants_and_sizes = false;
  };

  void raise(std::size_t number) {
    const Node& node = *nodes_[number];
    const bool is_fixed = !node.fused && !is_movable_(node);
    std::size_t stage = std::max(is_fixed ? last_fixed_stage_ : 0, stage_of_symbols(node));
    bool reads_data = false;
    for (const ValueId input : present(node.inputs)) {
      stage = std::max(stage, values_[input].made);
      reads_data = reads_data || !(graph_.type(input).constant || values_[input].follows_from_constants_and_sizes);
    }
    const Membership membership = memberships_[number];
    if (membership != Membership::optional && is_region_stage(stage) != (membership == Membership::accepted)) {
      ++stage;
    }
    stages_[number] = stage;
    may_sink_[number] = !is_fixed && (!reads_data || makes_sizes(node));
    last_fixed_stage_ = is_fixed ? stage : last_fixed_stage_;
    for (const ValueId output : present(node.outputs)) {
      values_[output] = {stage, no_reader, may_sink_[number]};
      for (const std::size_t axis : graph_.values[output].defining_axes) {
        symbol_stages_.try_emplace(graph_.type(output).shape.value()[axis].symbol()->id, stage);
      }
    }
  }

  /// Folded size arithmetic need not list the values that give its symbols their numbers.
  std::size_t stage_of_symbols(const Node& node) const {
    std::size_t stage = 0;
    if (!makes_sizes(node) || !graph_.type(node.output()).contents) {
      return stage;
    }
    for (const Dim& element : *graph_.type(node.output()).contents) {
      element.for_each_symbol([&](const Symbol& symbol) {
        const auto bound = symbol_stages_.find(symbol.id);
        stage = bound != symbol_stages_.end() ? std::max(stage, bound->second) : stage;
      });
    }
    return stage;
  }

  void sink(std::size_t number) {
    const Node& node = *nodes_[number];
    std::size_t first_read = no_reader;
    for (const ValueId output : present(node.outputs)) {
      first_read = std::min(first_read, values_[output].first_read);
    }
    std::size_t& stage = stages_[number];
    if (first_read != no_reader && memberships_[number] == Membership::optional && is_region_stage(first_read) &&
        !is_region_stage(stage)) {
      stage = first_read;
    } else if (first_read != no_reader && may_sink_[number]) {
      stage = first_read - (first_read - stage) % 2;
    }
    for (const ValueId input : present(node.inputs)) {
      values_[input].first_read = std::min(values_[input].first_read, stage);
    }
  }

  const Graph& graph_;
  std::span<const Node* const> nodes_;
  std::span<const Membership> memberships_;
  const Movable& is_movable_;
  std::vector<std::size_t> stages_;
  std::vector<bool> may_sink_;
  std::vector<ValueStages> values_;
  std::unordered_map<std::uint32_t, std::size_t> symbol_stages_;
  std::size_t last_fixed_stage_ = 0;
};

}  // namespace

std::vector<Stage> find_regions(const Graph& graph, std::span<const Node* const> nodes,
                                std::span<const Membership> memberships, const Movable& is_movable) {
  return RegionFinder(graph, nodes, memberships, is_movable).run();
}

}  // namespace tenon
