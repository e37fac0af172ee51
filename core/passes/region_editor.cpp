#include "core/passes/region_editor.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "core/passes/dataflow.hpp"

namespace tenon {

RegionEditor::RegionEditor(std::vector<const Node*> nodes, std::size_t value_count, const std::vector<bool>& is_result)
    : nodes_(std::move(nodes)),
      is_result_(is_result),
      producers_(value_count, no_node),
      consumers_(value_count),
      owners_(nodes_.size()) {
  std::iota(owners_.begin(), owners_.end(), std::size_t{0});
  positions_ = owners_;
  order_ = owners_;
  for (std::size_t node = 0; node < nodes_.size(); ++node) {
    for (const ValueId input : nodes_[node]->inputs) {
      if (input != no_value && (consumers_[input].empty() || consumers_[input].back() != node)) {
        consumers_[input].push_back(node);
      }
    }
    for (const ValueId output : nodes_[node]->outputs) {
      if (output != no_value) {
        producers_[output] = node;
      }
    }
  }
}

std::span<const std::size_t> RegionEditor::consumers(ValueId value) const {
  return value < consumers_.size() ? std::span(consumers_[value]) : std::span<const std::size_t>();
}

RegionEditor::Region RegionEditor::examine(std::vector<std::size_t> members) const {
  const std::unordered_set<std::size_t> inside(members.begin(), members.end());
  if (members.empty() || inside.size() != members.size()) {
    invalid("a region needs at least one member, and lists each once");
  }
  std::ranges::sort(members, {}, [&](std::size_t member) { return positions_[member]; });
  Region region{std::move(members)};
  std::unordered_set<ValueId> listed;
  for (const std::size_t member : region.members) {
    for (const ValueId input : present(nodes_[member]->inputs)) {
      if (!inside.contains(producer(input)) && listed.insert(input).second) {
        region.inputs.push_back(input);
      }
    }
    for (const ValueId output : present(nodes_[member]->outputs)) {
      region.made.push_back(output);
      const auto is_outside = [&](std::size_t consumer) { return !inside.contains(consumer); };
      if (is_result(output) || std::ranges::any_of(consumers(output), is_outside)) {
        region.outputs.push_back(output);
      }
    }
  }
  std::ranges::sort(region.inputs);
  std::ranges::sort(region.made);
  find_dependents(region);
  return region;
}

void RegionEditor::find_dependents(Region& region) const {
  const std::unordered_set<std::size_t> inside(region.members.begin(), region.members.end());
  const std::size_t last = positions_[region.members.back()];
  std::unordered_set<std::size_t> seen;
  const auto follow = [&](const std::vector<ValueId>& values, bool from_outside) {
    for (const ValueId value : values) {
      for (const std::size_t consumer : consumers(value)) {
        const std::size_t node = owners_[consumer];
        if (inside.contains(node) && from_outside) {
          invalid("the region is not convex: a path leaves it and comes back at node \"{}\"", nodes_[node]->name);
        }
        if (!inside.contains(node) && positions_[node] < last && seen.insert(node).second) {
          region.dependents.push_back(node);
        }
      }
    }
  };
  follow(region.outputs, false);
  for (std::size_t next = 0; next < region.dependents.size(); ++next) {
    const std::size_t node = region.dependents[next];
    follow(node < nodes_.size() ? nodes_[node]->outputs : replacement_outputs_[node - nodes_.size()], true);
  }
  std::ranges::sort(region.dependents, {}, [&](std::size_t node) { return positions_[node]; });
}

std::size_t RegionEditor::replace(const Region& region) {
  const std::size_t replacement = owners_.size();
  owners_.push_back(replacement);
  positions_.push_back(0);
  replacement_outputs_.push_back(region.outputs);

  const std::size_t last = positions_[region.members.back()];
  const std::size_t first = region.dependents.empty() ? last : positions_[region.dependents.front()];
  for (const std::size_t member : region.members) {
    owners_[member] = replacement;
    order_[positions_[member]] = no_node;
  }
  for (const std::size_t dependent : region.dependents) {
    order_[positions_[dependent]] = no_node;
  }
  // What does not depend on the region moves up; then come the region and what does.
  std::vector<std::size_t> span;
  for (std::size_t position = first; position <= last; ++position) {
    if (order_[position] != no_node) {
      span.push_back(std::exchange(order_[position], no_node));
    }
  }
  span.push_back(replacement);
  span.insert(span.end(), region.dependents.begin(), region.dependents.end());
  for (std::size_t index = 0; index < span.size(); ++index) {
    order_[first + index] = span[index];
    positions_[span[index]] = first + index;
  }
  return replacement;
}

std::vector<std::size_t> RegionEditor::order() const {
  std::vector<std::size_t> left = order_;
  std::erase(left, no_node);
  return left;
}

}  // namespace tenon
