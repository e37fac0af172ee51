#include "core/isolation/remote_claim.hpp"

#include <algorithm>

#include "core/onnx/region_export.hpp"
#include "core/passes/region_claim.hpp"

namespace tenon {
namespace {

/// Nodes that the backend runs as one kernel, by their numbers in the list.
using Group = std::vector<std::size_t>;

class RemoteClaim {
 public:
  RemoteClaim(IsolatedBackend& isolated, const std::set<std::string>& plugins, const PassSetting& setting,
              std::vector<PlacedNode>& nodes)
      : isolated_(isolated),
        plugins_(plugins),
        setting_(setting),
        nodes_(nodes),
        memberships_(nodes.size(), Membership::refused) {
    for (const PlacedNode& placed : nodes) {
      list_.push_back(&placed.node);
    }
  }

  void run() {
    if (const std::vector<Group> groups = survey(); !groups.empty()) {
      fuse_regions(*isolated_.backend, remote_kernel(&setting_.graph), setting_, stages_keeping(groups), nodes_,
                   [&](Node& node, FusedKernel& fused) {
                     const auto is_fed = [&](ValueId input) { return !setting_.graph.type(input).constant; };
                     fused.input_count = node.inputs.size() - std::ranges::stable_partition(node.inputs, is_fed).size();
                   });
    }
  }

 private:
  bool is_known(const Node& node) const {
    const Definition& definition = *node.definition;
    return (definition.plugin.empty() || plugins_.contains(definition.plugin)) &&
           setting_.inference.registry.find(definition.domain, definition.name, definition.since_version) ==
               &definition;
  }

  bool is_free(const PlacedNode& placed) const {
    const Node& node = placed.node;
    if (placed.choice.backend != nullptr || !placed.pin.allows(*isolated_.backend) || !setting_.is_movable(node) ||
        !is_known(node)) {
      return false;
    }
    const ValueType& result = setting_.graph.type(present(node.outputs).front());
    return needs_kernel(node) ||
           (node.definition->execution == Execution::view && result.is_tensor() && !result.constant);
  }

  /// The free nodes as a graph, whose outputs are what the others or the caller read.
  Graph free_graph(const std::vector<std::size_t>& numbers) const {
    std::vector<bool> is_read_outside = setting_.is_result;
    is_read_outside.resize(setting_.graph.values.size());
    for (std::size_t number = 0; number < list_.size(); ++number) {
      for (const ValueId input : present(list_[number]->inputs)) {
        is_read_outside[input] = is_read_outside[input] || !std::ranges::binary_search(numbers, number);
      }
    }
    std::vector<Node> members;
    std::vector<ValueId> outputs;
    for (const std::size_t number : numbers) {
      std::ranges::copy_if(present(members.emplace_back(*list_[number]).outputs), std::back_inserter(outputs),
                           [&](ValueId output) { return is_read_outside[output]; });
    }
    // It is only placed, so nothing has to feed it.
    return cut_out(setting_.graph, members, {}, outputs);
  }

  /// Asks the worker, and notes the membership of each node.
  std::vector<Group> survey() {
    std::vector<std::size_t> numbers;
    for (std::size_t number = 0; number < nodes_.size(); ++number) {
      if (!present(list_[number]->outputs).empty() && is_free(nodes_[number])) {
        numbers.push_back(number);
        memberships_[number] = needs_kernel(*list_[number]) ? Membership::refused : Membership::optional;
      }
    }
    if (std::ranges::none_of(numbers, [&](std::size_t number) { return needs_kernel(*list_[number]); })) {
      return {};
    }
    std::optional<MessageReader> answer = isolated_.query(protocol::Kind::survey, free_graph(numbers));
    auto groups = answer ? answer->next<std::vector<Group>>() : std::vector<Group>();
    for (Group& group : groups) {
      for (std::size_t& member : group) {
        if (member >= numbers.size() || memberships_[numbers[member]] == Membership::accepted) {
          MessageReader::refuse("it names a node that it was not shown, or names one twice");
        }
        member = numbers[member];
        memberships_[member] = Membership::accepted;
      }
    }
    return groups;
  }

  /// Nothing if the group cannot be one node here. The worker has not seen the paths through other backends' nodes.
  std::optional<RegionEditor::Region> contractible(const RegionEditor& editor, const Group& group) const {
    try {
      RegionEditor::Region region = editor.examine(group);
      const auto is_fixed = [&](std::size_t number) {
        return number < list_.size() && !list_[number]->fused && !setting_.is_movable(*list_[number]);
      };
      return std::ranges::none_of(region.dependents, is_fixed) ? std::optional(std::move(region)) : std::nullopt;
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  /// The finder is shown each group as one node, so that it cuts no fusion in two.
  std::vector<Stage> stages_keeping(const std::vector<Group>& groups) const {
    RegionEditor editor(list_, setting_.graph.values.size(), setting_.is_result);
    std::vector<Node> wholes;
    std::vector<Group> members;
    for (const Group& group : groups) {
      if (const auto region = group.size() > 1 ? contractible(editor, group) : std::nullopt) {
        editor.replace(*region);
        wholes.push_back({.inputs = region->inputs, .outputs = region->made, .fused = std::make_shared<FusedKernel>()});
        members.push_back(region->members);
      }
    }
    const std::vector<std::size_t> order = editor.order();
    std::vector<const Node*> contracted;
    std::vector<Membership> memberships;
    for (const std::size_t number : order) {
      const bool is_whole = number >= list_.size();
      contracted.push_back(is_whole ? &wholes[number - list_.size()] : list_[number]);
      memberships.push_back(is_whole ? Membership::accepted : memberships_[number]);
    }
    std::vector<Stage> stages = find_regions(setting_.graph, contracted, memberships, setting_.is_movable);
    for (Stage& stage : stages) {
      for (const std::size_t position : std::exchange(stage.nodes, {})) {
        const std::size_t number = order[position];
        std::ranges::copy(number >= list_.size() ? members[number - list_.size()] : Group{number},
                          std::back_inserter(stage.nodes));
      }
    }
    return stages;
  }

  IsolatedBackend& isolated_;
  const std::set<std::string>& plugins_;
  const PassSetting& setting_;
  std::vector<PlacedNode>& nodes_;
  std::vector<const Node*> list_;
  std::vector<Membership> memberships_;
};

}  // namespace

void claim_remotely(IsolatedBackend& isolated, const std::set<std::string>& plugins, const PassSetting& setting,
                    std::vector<PlacedNode>& nodes) {
  RemoteClaim(isolated, plugins, setting, nodes).run();
}

}  // namespace tenon
