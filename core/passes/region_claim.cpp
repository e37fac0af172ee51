#include "core/passes/region_claim.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "core/loader/abi_tables.hpp"
#include "core/onnx/opset_forms.hpp"
#include "core/onnx/region_export.hpp"
#include "core/onnx/schemas.hpp"
#include "tenon/abi/regions.h"

namespace tenon {
namespace {

constexpr const char* region_op = "Region";

bool has_only_tensors(const Graph& graph, const Node& node) {
  const auto is_tensor = [&](ValueId value) { return value == no_value || graph.type(value).is_tensor(); };
  return std::ranges::all_of(node.inputs, is_tensor) && std::ranges::all_of(node.outputs, is_tensor);
}

/// By value: whether it has to be an output of the region that makes it.
std::vector<bool> leaving_flags(const PassSetting& setting, const std::vector<PlacedNode>& nodes,
                                const std::vector<Stage>& stages) {
  std::vector<bool> leaves = setting.is_result;
  leaves.resize(setting.graph.values.size());
  std::vector<bool> is_read(leaves.size());
  std::vector<const Stage*> makers(leaves.size());
  for (const Stage& stage : stages) {
    for (const std::size_t number : stage.nodes) {
      for (const ValueId input : present(nodes[number].node.inputs)) {
        is_read[input] = true;
        leaves[input] = leaves[input] || makers[input] != &stage;
      }
      for (const ValueId output : present(nodes[number].node.outputs)) {
        makers[output] = &stage;
      }
    }
  }
  // A dead node that the config keeps would leave its region with no output.
  for (const PlacedNode& placed : nodes) {
    const std::vector<ValueId> outputs = present(placed.node.outputs);
    if (!outputs.empty() &&
        std::ranges::none_of(outputs, [&](ValueId value) { return is_read[value] || leaves[value]; })) {
      leaves[outputs.front()] = true;
    }
  }
  return leaves;
}

PlacedNode fused_region(const Backend& backend, const tenon_kernel& steps, std::vector<PlacedNode> members,
                        const std::vector<bool>& leaves, const RegionFinisher& finish) {
  auto fused = std::make_shared<FusedKernel>();
  fused->kernel = {steps, backend.name, region_op, backend.device_kind, backend.name, backend.instance};
  fused->kernel.table.supports = nullptr;

  PlacedNode placed{{.domain = backend.name, .op = region_op}, {&backend, &fused->kernel}};
  placed.reason = members.front().reason;
  Node& node = placed.node;
  std::unordered_set<ValueId> seen{no_value};
  for (PlacedNode& member : members) {
    std::ranges::copy_if(member.node.inputs, std::back_inserter(node.inputs),
                         [&](ValueId input) { return seen.insert(input).second; });
    std::ranges::copy_if(member.node.outputs, std::back_inserter(node.outputs),
                         [&](ValueId output) { return seen.insert(output).second && leaves[output]; });
    node.origins.insert(node.origins.end(), member.node.origins.begin(), member.node.origins.end());
    placed.pin.narrow(member.pin);
    node.body.push_back(std::move(member.node));
  }
  node.origins.erase(std::unique(node.origins.begin(), node.origins.end()), node.origins.end());
  node.name = node.origins.front();
  finish(node, *fused);
  node.fused = std::move(fused);
  return placed;
}

}  // namespace

void fuse_regions(const Backend& backend, const tenon_kernel& steps, const PassSetting& setting,
                  const std::vector<Stage>& stages, std::vector<PlacedNode>& nodes, const RegionFinisher& finish) {
  const std::vector<bool> leaves = leaving_flags(setting, nodes, stages);
  std::vector<PlacedNode> ordered;
  for (const Stage& stage : stages) {
    std::vector<PlacedNode> members;
    for (const std::size_t number : stage.nodes) {
      (stage.is_region ? members : ordered).push_back(std::move(nodes[number]));
    }
    if (stage.is_region) {
      ordered.push_back(fused_region(backend, steps, std::move(members), leaves, finish));
    }
  }
  nodes = std::move(ordered);
}

std::optional<RegionClaim> RegionClaim::of(const Backend& backend) {
  const void* offered = backend.extension(TENON_REGIONS_EXTENSION, TENON_REGIONS_VERSION);
  if (offered == nullptr) {
    return std::nullopt;
  }
  try {
    const auto table = copy_table("tenon_regions", static_cast<const tenon_regions*>(offered), &tenon_regions::kernel);
    if (table.opset != 0 && (table.opset < onnx::oldest_written_opset || table.opset > onnx::newest_known_opset())) {
      invalid("regions can be written in opsets {} to {}, but it asks for {}", onnx::oldest_written_opset,
              onnx::newest_known_opset(), table.opset);
    }
    tenon_kernel steps = copy_kernel_table(table.kernel);
    require_slots("the kernel of tenon_regions", {{"supports", steps.supports}});
    steps.domain = steps.op = steps.device_kind = nullptr;
    return RegionClaim(backend, table.opset, steps);
  } catch (const Error& fault) {
    throw located(fmt::format("backend \"{}\"", backend.name), fault);
  }
}

std::optional<std::string> RegionClaim::refusal(const Node& node, const PassSetting& setting) const {
  if (node.is_open) {
    return "its sizes are not known before it runs, so it can be in no region";
  }
  if (!setting.is_movable(node) || node.definition->execution == Execution::core ||
      !has_only_tensors(setting.graph, node)) {
    return "only pure operators on tensors can be in a region";
  }
  if (std::ranges::count(backend_->hidden_operators, node.definition) > 0 ||
      (opset_ == 0 && node.revision > 1 && node.definition->plugin.empty())) {
    return fmt::format("it knows another form of {}", node.op);
  }
  if (std::optional<std::string> reason =
          opset_ != 0 ? onnx::why_not_in_opset(setting.graph, node, opset_) : std::nullopt) {
    return reason;
  }
  GraphViews views(&setting.host);
  const tenon_node* view = views.node(node, {setting.graph, setting.is_result});
  try {
    call_plugin([&](tenon_error* error) { return steps_.supports(steps_.user, backend_->instance, view, error); });
  } catch (const Error& fault) {
    if (fault.status() == Status::unsupported) {
      return fault.what();
    }
    throw located(fmt::format("{}: {}", heading(setting.graph, node), backend_->name), fault);
  }
  return std::nullopt;
}

void RegionClaim::claim(const PassSetting& setting, std::vector<PlacedNode>& nodes) const {
  std::vector<const Node*> list;
  std::vector<Membership> memberships;
  for (const PlacedNode& placed : nodes) {
    // The elements of a shape are known, and a region that needs them computes them again.
    const bool is_free = placed.choice.backend == nullptr && placed.pin.allows(*backend_) &&
                         placed.node.definition->execution != Execution::contents &&
                         (needs_kernel(placed.node) || !setting.graph.type(placed.node.output()).constant);
    list.push_back(&placed.node);
    if (!is_free || refusal(placed.node, setting)) {
      memberships.push_back(Membership::refused);
    } else {
      memberships.push_back(needs_kernel(placed.node) ? Membership::accepted : Membership::optional);
    }
  }
  if (std::ranges::count(memberships, Membership::accepted) == 0) {
    return;
  }
  const std::vector<Stage> stages = find_regions(setting.graph, list, memberships, setting.is_movable);
  fuse_regions(*backend_, steps_, setting, stages, nodes,
               [&](Node& node, FusedKernel& fused) { finish(setting.graph, node, fused); });
}

void RegionClaim::finish(const Graph& graph, Node& node, FusedKernel& fused) const {
  const std::vector<ValueId> read = std::exchange(node.inputs, region_inputs(graph, node.inputs));
  fused.input_count = node.inputs.size();
  fused.members.resize(node.body.size());
  std::iota(fused.members.begin(), fused.members.end(), std::size_t{0});
  fused.opset = opset_;
  fused.region = std::make_shared<Graph>(cut_out(graph, node.body, node.inputs, node.outputs));
  const std::unordered_set<ValueId> given(node.inputs.begin(), node.inputs.end());
  std::ranges::copy_if(read, std::back_inserter(node.inputs), [&](ValueId input) { return !given.contains(input); });
}

}  // namespace tenon
