#include "region.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

namespace tenon::ort {
namespace {

std::vector<Ort::ConstValueInfo> without_omitted(std::vector<Ort::ConstValueInfo> values) {
  std::erase_if(values, [](Ort::ConstValueInfo value) { return value == nullptr; });
  return values;
}

}  // namespace

std::vector<Ort::ConstValueInfo> values_read_by(Ort::ConstNode node) {
  std::vector<Ort::ConstValueInfo> values = node.GetInputs();
  std::ranges::copy(node.GetImplicitInputs(), std::back_inserter(values));
  return without_omitted(std::move(values));
}

std::vector<Ort::ConstValueInfo> values_made_by(Ort::ConstNode node) { return without_omitted(node.GetOutputs()); }

std::string node_name(Ort::ConstNode node) {
  const std::string name = node.GetName();
  return name.empty() ? fmt::format("{}#{}", node.GetOperatorType(), node.GetId()) : name;
}

bool is_tensor(Ort::ConstValueInfo value) { return value.TypeInfo().GetONNXType() == ONNX_TYPE_TENSOR; }

Region::Region(Ort::ConstGraph whole, Nodes members) : graph(whole), nodes(members) {
  std::unordered_set<std::size_t> member_ids;
  std::unordered_set<std::string> seen;
  for (const Ort::ConstNode& node : nodes) {
    member_ids.insert(node.GetId());
    for (const Ort::ConstValueInfo& value : values_read_by(node)) {
      if (seen.insert(value.GetName()).second) {
        (value.IsConstantInitializer() ? constants : inputs).push_back(value);
      }
    }
    for (const Ort::ConstValueInfo& value : values_made_by(node)) {
      seen.insert(value.GetName());
    }
  }
  const auto is_outside = [&](const auto& consumer) { return !member_ids.contains(consumer.node.GetId()); };
  for (const Ort::ConstNode& node : nodes) {
    for (const Ort::ConstValueInfo& value : values_made_by(node)) {
      if (value.IsGraphOutput() || std::ranges::any_of(value.GetConsumers(), is_outside)) {
        outputs.push_back(value);
      }
    }
  }
}

}  // namespace tenon::ort
