#include "partition.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <memory>
#include <ranges>
#include <unordered_map>
#include <variant>

#include "tenon/support.hpp"
#include "tensors.hpp"

namespace tenon::ort {
namespace {

using Groups = std::vector<std::vector<Ort::ConstNode>>;

/// Numbers the groups that a node may be in. The nodes that are left run between one stage and the next.
class Stages {
 public:
  Stages(Nodes nodes, const std::map<std::size_t, std::string>& left) : nodes_(nodes), places_(nodes.size()) {
    std::unordered_map<std::string, std::size_t> makers;
    for (std::size_t index = 0; index < nodes.size(); ++index) {
      Place& place = places_[index];
      place.is_left = left.contains(nodes[index].GetId());
      place.is_constant = !place.is_left;
      for (const Ort::ConstValueInfo& value : values_read_by(nodes[index])) {
        const auto maker = makers.find(value.GetName());
        if (maker == makers.end()) {
          place.is_constant = place.is_constant && value.IsConstantInitializer();
          continue;
        }
        Place& earlier = places_[maker->second];
        earlier.consumers.push_back(index);
        place.stage = std::max(place.stage, earlier.stage + gap(earlier, place));
        place.is_constant = place.is_constant && earlier.is_constant;
      }
      for (const Ort::ConstValueInfo& value : values_made_by(nodes[index])) {
        makers.emplace(value.GetName(), index);
      }
    }
    delay_constants();
  }

  Groups groups() const {
    std::map<std::size_t, std::vector<Ort::ConstNode>> by_stage;
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      if (!places_[index].is_left) {
        by_stage[places_[index].stage].push_back(nodes_[index]);
      }
    }
    const auto members = by_stage | std::views::values;
    return {members.begin(), members.end()};
  }

 private:
  struct Place {
    std::size_t stage = 0;
    bool is_left = false;
    bool is_constant = false;
    std::vector<std::size_t> consumers;
  };

  static std::size_t gap(const Place& maker, const Place& consumer) {
    return !maker.is_left && consumer.is_left ? 1 : 0;
  }

  /// A weight's DequantizeLinear has to be in its consumer's group, or it would run on every call.
  void delay_constants() {
    for (Place& place : places_ | std::views::reverse) {
      if (!place.is_constant || place.consumers.empty()) {
        continue;
      }
      place.stage = std::numeric_limits<std::size_t>::max();
      for (const std::size_t consumer : place.consumers) {
        place.stage = std::min(place.stage, places_[consumer].stage - gap(place, places_[consumer]));
      }
    }
  }

  Nodes nodes_;
  std::vector<Place> places_;
};

/// The nodes that no backend takes, or why the region cannot even be read and inferred.
using Verdict = std::variant<std::vector<UnsupportedNode>, std::string>;

Verdict verdict_on(const Runtime& runtime, const Region& region, const InputSizes& sizes) {
  try {
    WrittenModel model = write_model(region, sizes);
    // The weights need no copy, since nothing that reads them outlives this call.
    model.weights.buffer_owner = std::make_shared<int>();
    return unsupported_nodes(runtime, model.bytes, model.weights);
  } catch (const Error& fault) {
    if (fault.status() == Status::failed) {
      throw;
    }
    return fault.what();
  } catch (const Ort::Exception& fault) {
    return fault.what();
  }
}

/// A provider's node takes and gives tensors alone, and ONNX Runtime cannot fuse nodes that give nothing.
void refuse_at_boundary(const Region& region, std::map<std::size_t, std::string>& left) {
  Names crossing;
  for (const std::vector<Ort::ConstValueInfo>* side : {&region.inputs, &region.outputs}) {
    for (const Ort::ConstValueInfo& value : *side) {
      if (!is_tensor(value) || !is_known(value.TypeInfo().GetTensorTypeAndShapeInfo().GetElementType())) {
        crossing.insert(value.GetName());
      }
    }
  }
  for (const Ort::ConstNode& node : region.nodes) {
    if (region.outputs.empty()) {
      left.emplace(node.GetId(), "nothing reads its results");
    }
    for (const auto& values : {values_read_by(node), values_made_by(node)}) {
      for (const Ort::ConstValueInfo& value : values) {
        if (crossing.contains(value.GetName())) {
          left.emplace(node.GetId(),
                       fmt::format("\"{}\" has a type that cannot pass to or from the provider", value.GetName()));
        }
      }
    }
  }
}

}  // namespace

Partitioner::Partitioner(Runtime runtime) : runtime_(std::move(runtime)) {
  for (OperatorInfo& known : defined_operators(runtime_)) {
    operators_.emplace(std::move(known.domain), std::move(known.name));
  }
}

std::string Partitioner::why_unknown(Ort::ConstNode node) const {
  if (const std::string owner = node.GetEpName(); !owner.empty()) {
    return "it belongs to " + owner;
  }
  if (!operators_.contains({node.GetDomain(), node.GetOperatorType()})) {
    return "neither Tenon nor a plugin that is loaded defines its operator";
  }
  for (const auto& [key, subgraph] : node.GetSubgraphs()) {
    for (const Ort::ConstNode& inner : subgraph.GetNodes()) {
      if (!why_unknown(inner).empty()) {
        return fmt::format("Tenon does not support all of its {}", key);
      }
    }
  }
  return {};
}

Partitioner::Reasons Partitioner::refusals(const Region& region, const InputSizes& sizes) const {
  Verdict verdict = verdict_on(runtime_, region, sizes);
  if (const auto* refused = std::get_if<std::vector<UnsupportedNode>>(&verdict)) {
    std::unordered_map<std::string, std::size_t> ids;
    for (const Ort::ConstNode& node : region.nodes) {
      ids.emplace(node_name(node), node.GetId());
    }
    Reasons reasons;
    for (const UnsupportedNode& node : *refused) {
      reasons.emplace(ids.at(node.name), node.reason);
    }
    return reasons;
  }
  // The node at fault ends the shortest run of nodes that has a fault.
  std::size_t good = 0;
  std::size_t bad = region.nodes.size();
  while (bad - good > 1) {
    const std::size_t middle = (good + bad) / 2;
    Verdict of_part = verdict_on(runtime_, Region(region.graph, region.nodes.first(middle)), sizes);
    if (std::holds_alternative<std::string>(of_part)) {
      bad = middle;
      verdict = std::move(of_part);
    } else {
      good = middle;
    }
  }
  return {{region.nodes[bad - 1].GetId(), std::get<std::string>(verdict)}};
}

bool Partitioner::supports_whole(Ort::ConstGraph subgraph, const InputSizes& sizes) const {
  const std::vector<Ort::ConstNode> nodes = subgraph.GetNodes();
  if (!std::ranges::all_of(nodes, [&](Ort::ConstNode node) { return why_unknown(node).empty(); })) {
    return false;
  }
  // Alone, a subgraph has vaguer types than in its place, so a fault of inference here proves nothing.
  const Verdict verdict = verdict_on(runtime_, Region(subgraph, nodes), sizes);
  const auto* refused = std::get_if<std::vector<UnsupportedNode>>(&verdict);
  return refused == nullptr || refused->empty();
}

Partition Partitioner::partition(Ort::ConstGraph graph, const InputSizes& sizes) const {
  if (const Ort::ConstNode holder = graph.GetParentNode(); holder != nullptr && supports_whole(graph, sizes)) {
    const auto is_supported = [&](const Ort::AttrNameSubgraph& branch) {
      return supports_whole(branch.sub_graph, sizes);
    };
    if (holder.GetOperatorType() != "If" || std::ranges::all_of(holder.GetSubgraphs(), is_supported)) {
      return {};
    }
  }
  const std::vector<Ort::ConstNode> nodes = graph.GetNodes();
  Reasons left;
  for (const Ort::ConstNode& node : nodes) {
    if (std::string reason = why_unknown(node); !reason.empty()) {
      left.emplace(node.GetId(), std::move(reason));
    }
  }
  // Leaving a node makes new boundaries, and may break up a fusion that a backend needed for its neighbours.
  Partition result;
  for (bool is_settled = false; !is_settled;) {
    const std::size_t known = left.size();
    result.groups = Stages(nodes, left).groups();
    for (const std::vector<Ort::ConstNode>& group : result.groups) {
      const std::size_t before = left.size();
      const Region region(graph, group);
      refuse_at_boundary(region, left);
      if (left.size() == before) {
        left.merge(refusals(region, sizes));
      }
    }
    is_settled = left.size() == known;
  }
  for (const Ort::ConstNode& node : nodes) {
    if (const auto found = left.find(node.GetId()); found != left.end() && node.GetEpName() != provider_name) {
      result.left.push_back({node, found->second});
    }
  }
  return result;
}

}  // namespace tenon::ort
