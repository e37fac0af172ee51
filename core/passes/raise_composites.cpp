#include "core/passes/raise_composites.hpp"

#include <algorithm>

namespace tenon {
namespace {

/// A formula may use one of its inner values as an operand too, and that value would go with the region.
bool reads_from(const Node& node, const RegionEditor::Region& region) {
  return std::ranges::find_first_of(node.inputs, region.made) != node.inputs.end();
}

/// The nodes that take a region's place; none if it has to stay.
std::vector<Node> write(const Recognised& match, const RegionEditor::Region& region, const PassSetting& setting,
                        const std::vector<const Node*>& nodes) {
  if (region.outputs != std::vector{match.result} || !region.dependents.empty()) {
    return {};
  }
  std::vector<const Node*> members;
  members.reserve(region.members.size());
  for (const std::size_t member : region.members) {
    members.push_back(nodes[member]);
  }
  // The members' checks stay, and they hold the composite's inputs to all that it needs.
  CheckList implied;
  NodeInferer inferer(setting.inference, setting.graph, implied);
  inferer.take_place_of(members);
  const ValueId result = match.write(inferer);
  const ValueType& type = setting.graph.type(result);
  if (type.dtype != setting.graph.type(match.result).dtype || type.shape != setting.graph.type(match.result).shape) {
    return {};
  }
  inferer.redirect(result, match.result, true);
  std::vector<Node> written = inferer.take_nodes();
  if (std::ranges::any_of(written, [&](const Node& node) { return node.is_open || reads_from(node, region); })) {
    return {};
  }
  if (written.size() == 1) {
    for (const Node* member : members) {
      written.back().body.push_back(*member);
    }
  }
  return written;
}

}  // namespace

void raise_composites(std::span<const Pattern> patterns, const PassSetting& setting, std::vector<PlacedNode>& nodes,
                      const std::function<bool(const Node&)>& is_wanted) {
  std::vector<const Node*> list;
  std::vector<bool> is_free;
  for (const PlacedNode& placed : nodes) {
    list.push_back(&placed.node);
    is_free.push_back(placed.choice.backend == nullptr && placed.pin.only == nullptr &&
                      setting.is_movable(placed.node));
  }
  RegionEditor editor(list, setting.graph.values.size(), setting.is_result);
  std::vector<std::vector<PlacedNode>> replacements;
  for (std::size_t number = 0; number < nodes.size(); ++number) {
    for (const Pattern& pattern : patterns) {
      const std::optional<Recognised> match = pattern({setting.graph, list, is_free, editor}, number);
      if (!match) {
        continue;
      }
      try {
        const RegionEditor::Region region = editor.examine(match->members);
        std::vector<Node> written = write(*match, region, setting, list);
        if (!written.empty() && is_wanted(written.back())) {
          Pin pin;
          for (const std::size_t member : region.members) {
            pin.narrow(nodes[member].pin);
          }
          replacements.emplace_back();
          for (Node& node : written) {
            replacements.back().push_back({std::move(node), {}, pin, nodes[number].reason});
          }
          editor.replace(region);
        }
      } catch (const Error&) {
        continue;  // The region is not convex, or the composite is stricter than its formula.
      }
    }
  }
  nodes = in_running_order(editor, std::move(nodes), std::move(replacements));
}

}  // namespace tenon
