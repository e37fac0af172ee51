#include "core/passes/backend_pass.hpp"

#include <exception>
#include <unordered_map>
#include <unordered_set>

#include "core/loader/abi_tables.hpp"
#include "core/loader/builder_view.hpp"
#include "tenon/abi/pass_revisions.h"

namespace tenon {
namespace {

using Region = RegionEditor::Region;

std::vector<const Node*> addresses(const std::vector<PlacedNode>& nodes) {
  std::vector<const Node*> found;
  found.reserve(nodes.size());
  for (const PlacedNode& placed : nodes) {
    found.push_back(&placed.node);
  }
  return found;
}

class PassView : public tenon_graph {
 public:
  PassView(const Pass& pass, const Backend& backend, const PassSetting& setting, std::vector<PlacedNode>& nodes)
      : tenon_graph{sizeof(tenon_graph), &slots, &setting.host},
        pass_(pass),
        backend_(backend),
        setting_(setting),
        nodes_(nodes),
        types_(setting.graph, setting.is_result),
        editor_(addresses(nodes), setting.graph.values.size(), setting.is_result),
        views_(&setting.host),
        node_views_(nodes.size()) {
    // The core's own searches run as passes too, but are not named after the backend.
    const auto* revisions = static_cast<const tenon_pass_revisions*>(
        backend.extension(TENON_PASS_REVISIONS_EXTENSION, TENON_PASS_REVISIONS_VERSION));
    if (revisions != nullptr && pass.name.starts_with(backend.name + ".")) {
      revisions_ = copy_table("tenon_pass_revisions", revisions, &tenon_pass_revisions::latest);
    }
  }

  /// The graph's nodes after the accepted proposals.
  std::vector<PlacedNode> finish() {
    if (fault_) {
      std::rethrow_exception(fault_);
    }
    return in_running_order(editor_, std::move(nodes_), std::move(replacements_));
  }

 private:
  static const tenon_graph_api slots;

  static PassView& of(const tenon_graph* graph) { return *static_cast<PassView*>(const_cast<tenon_graph*>(graph)); }

  bool is_visible(std::size_t number) const {
    if (number >= nodes_.size() || editor_.is_replaced(number)) {
      return false;
    }
    const PlacedNode& placed = nodes_[number];
    return placed.choice.backend == nullptr && placed.pin.allows(backend_) && setting_.is_movable(placed.node) &&
           placed.node.definition->execution != Execution::contents &&
           std::ranges::count(backend_.hidden_operators, placed.node.definition) == 0 && knows_revision_of(placed.node);
  }

  /// A pass would misread a later form of a standard operator than it asks for.
  bool knows_revision_of(const Node& node) const {
    if (node.revision == 1 || !node.definition->plugin.empty()) {
      return true;
    }
    return revisions_.latest != nullptr &&
           node.revision <=
               revisions_.latest(backend_.instance, &pass_.name[backend_.name.size() + 1], node.op.c_str());
  }

  /// Running out of memory hides a node, which is safe until the pass returns. It would then miss its fusion unnoticed.
  const tenon_node* view_of(std::size_t number) noexcept {
    if (!is_visible(number)) {
      return nullptr;
    }
    try {
      if (node_views_[number] == nullptr) {
        const tenon_node* view = views_.node(nodes_[number].node, types_);
        numbers_.emplace(view, number);
        node_views_[number] = view;
      }
    } catch (const std::exception&) {
      fault_ = std::current_exception();
      return nullptr;
    }
    return node_views_[number];
  }

  static ValueId value_of(const tenon_tensor* view) {
    return view != nullptr ? TensorView::of(view).value() : no_value;
  }

  std::string name_of(ValueId value) const {
    const std::string& name = setting_.graph.values[value].name;
    return name.empty() ? fmt::format("%{}", value) : name;
  }

  std::vector<std::size_t> numbers_of(std::span<const tenon_node* const> members) const {
    std::vector<std::size_t> found;
    for (const tenon_node* member : members) {
      const auto known = numbers_.find(member);
      if (known == numbers_.end() || !is_visible(known->second)) {
        invalid("member {} is not a node that this pass may claim", found.size());
      }
      found.push_back(known->second);
    }
    return found;
  }

  Region examine(const std::vector<std::size_t>& members) const {
    Region region = editor_.examine(members);
    for (const std::size_t number : region.dependents) {
      const bool stays =
          number < nodes_.size() && !nodes_[number].node.fused && !setting_.is_movable(nodes_[number].node);
      if (stays) {
        invalid("{} runs amid the region and cannot move", heading(setting_.graph, nodes_[number].node));
      }
    }
    return region;
  }

  bool is_readable(const Region& region, ValueId value) const {
    return value == no_value || region.reads(value) || (setting_.graph.type(value).constant && !region.makes(value));
  }

  void list_operands(const tenon_fusion& fusion, const Region& region, Node& node) const {
    for (const tenon_tensor* input : array_from_abi("a fusion", "inputs", fusion.inputs, fusion.input_count)) {
      if (!is_readable(region, node.inputs.emplace_back(value_of(input)))) {
        invalid("input \"{}\" is not a value that the region reads from outside", name_of(node.inputs.back()));
      }
    }
    const std::unordered_set<ValueId> inputs(node.inputs.begin(), node.inputs.end());
    std::ranges::copy_if(region.inputs, std::back_inserter(node.inputs),
                         [&](ValueId input) { return !inputs.contains(input); });
    std::unordered_set<ValueId> outputs;
    for (const tenon_tensor* output : array_from_abi("a fusion", "outputs", fusion.outputs, fusion.output_count)) {
      if (!region.makes(value_of(output)) || !outputs.insert(value_of(output)).second) {
        invalid("output {} is not a value that the region makes, or is listed twice", node.outputs.size());
      }
      node.outputs.push_back(value_of(output));
    }
    for (const ValueId output : region.outputs) {
      if (!outputs.contains(output)) {
        invalid("value \"{}\" is read outside the region, so it must be among the outputs", name_of(output));
      }
    }
  }

  void fuse(const tenon_fusion* table) {
    const tenon_fusion fusion = copy_table("a fusion", table, &tenon_fusion::kernel);
    // It is owned before anything else is allocated, so that it is released whatever fails.
    std::shared_ptr<void> user;
    if (fusion.release_user != nullptr) {
      user = {copy_table("a kernel", fusion.kernel, &tenon_kernel::user).user, fusion.release_user};
    }
    auto fused = std::make_shared<FusedKernel>();
    fused->user = std::move(user);
    require_slots("a fusion", {{"name", fusion.name}});
    tenon_kernel steps = copy_kernel_table(fusion.kernel);
    steps.domain = steps.op = steps.device_kind = nullptr;
    steps.supports = nullptr;
    fused->kernel = {steps, backend_.name, fusion.name, backend_.device_kind, backend_.name, backend_.instance};
    fused->input_count = fusion.input_count;

    const std::vector<std::size_t> listed =
        numbers_of(array_from_abi("a fusion", "members", fusion.members, fusion.member_count));
    const Region region = examine(listed);
    PlacedNode placed{{.domain = backend_.name, .op = fusion.name}, {&backend_, &fused->kernel}};
    Node& node = placed.node;
    list_operands(fusion, region, node);
    std::unordered_map<std::size_t, std::size_t> body_positions;
    // The members are copied, since the pass may still hold their views.
    for (const std::size_t member : region.members) {
      body_positions.emplace(member, node.body.size());
      node.body.push_back(nodes_[member].node);
      node.origins.insert(node.origins.end(), node.body.back().origins.begin(), node.body.back().origins.end());
      placed.pin.narrow(nodes_[member].pin);
    }
    for (const std::size_t member : listed) {
      fused->members.push_back(body_positions.at(member));
    }
    node.origins.erase(std::unique(node.origins.begin(), node.origins.end()), node.origins.end());
    node.name = node.origins.front();
    node.fused = std::move(fused);
    placed.reason = nodes_[listed.front()].reason;
    replacements_.emplace_back().push_back(std::move(placed));
    editor_.replace(region);
  }

  /// Requires what cannot be proved of a value that takes the place of another.
  void require_same_type(ValueId old_value, ValueId new_value, const Node& first, CheckList& checks) const {
    const ValueType& before = setting_.graph.type(old_value);
    const ValueType& after = setting_.graph.type(new_value);
    bool is_same = before.dtype == after.dtype && after.is_tensor() && after.shape && before.shape &&
                   before.shape->size() == after.shape->size();
    for (std::size_t axis = 0; is_same && axis < before.shape->size(); ++axis) {
      const Dim& old_size = (*before.shape)[axis];
      const Dim& new_size = (*after.shape)[axis];
      const Truth truth = equal(old_size, new_size).decide();
      is_same = truth != Truth::no;
      if (truth == Truth::cannot_tell) {
        const std::string text =
            fmt::format("the pass {} changes size {} of a value from {{}} to {{}}", pass_.name, axis);
        auto site = std::make_shared<Site>(site_of(setting_.graph, first));
        site->input_dimensions = setting_.inference.symbols.input_dimensions;
        checks.add({{equal(old_size, new_size), text, {old_size, new_size}}, std::move(site)});
      }
    }
    if (!is_same) {
      invalid("value \"{}\" would change from {} to {}", name_of(old_value), before.to_string(), after.to_string());
    }
  }

  std::vector<Node> build(const tenon_rewrite& rewrite, const Region& region, CheckList& checks) {
    std::vector<const Node*> members;
    members.reserve(region.members.size());
    for (const std::size_t member : region.members) {
      members.push_back(&nodes_[member].node);
    }
    NodeInferer inferer(setting_.inference, setting_.graph, checks);
    inferer.take_place_of(members);
    BuilderView builder(inferer, region.made);
    call_plugin([&](tenon_error* error) { return rewrite.build(rewrite.user, &builder, error); });

    for (const ValueId output : region.outputs) {
      const ValueId replacement = builder.replacement(output);
      if (replacement == no_value) {
        invalid("value \"{}\" is read outside the region, so it must be replaced", name_of(output));
      }
      require_same_type(output, replacement, nodes_[editor_.producer(output)].node, checks);
      inferer.redirect(replacement, output, true);
    }
    return inferer.take_nodes();
  }

  void rewrite(const tenon_rewrite* table) {
    const tenon_rewrite rewrite = copy_table("a rewrite", table, &tenon_rewrite::build);
    require_slots("a rewrite", {{"build", rewrite.build}});
    const Region region =
        examine(numbers_of(array_from_abi("a rewrite", "members", rewrite.members, rewrite.member_count)));
    const ValueId first_new_value = setting_.graph.values.size();
    const std::unordered_set<ValueId> outputs(region.outputs.begin(), region.outputs.end());
    CheckList checks;
    std::vector<PlacedNode> added;
    for (Node& node : build(rewrite, region, checks)) {
      for (const ValueId input : node.inputs) {
        if (input < first_new_value && !outputs.contains(input) && !is_readable(region, input)) {
          invalid("the new nodes read \"{}\", which the region does not", name_of(input));
        }
      }
      if (node.is_open || !node.definition->is_pure()) {
        invalid("the new node {} must have no effects, and sizes that follow from its inputs' sizes", node.op);
      }
      added.push_back({std::move(node), {}, {}, nodes_[region.members.front()].reason});
    }
    for (Check& check : checks.take()) {
      setting_.checks.add(std::move(check));
    }
    replacements_.push_back(std::move(added));
    editor_.replace(region);
  }

  const Pass& pass_;
  const Backend& backend_;
  tenon_pass_revisions revisions_{};
  const PassSetting& setting_;
  std::vector<PlacedNode>& nodes_;
  TypeSource types_;
  RegionEditor editor_;
  GraphViews views_;
  std::vector<const tenon_node*> node_views_;
  std::unordered_map<const tenon_node*, std::size_t> numbers_;
  std::vector<std::vector<PlacedNode>> replacements_;
  std::exception_ptr fault_;
};

const tenon_graph_api PassView::slots{
    .size = sizeof(tenon_graph_api),
    .node_count = [](const tenon_graph* graph) -> std::uint64_t { return of(graph).nodes_.size(); },
    .node = [](const tenon_graph* graph, std::uint64_t index) { return of(graph).view_of(index); },
    .producer =
        [](const tenon_graph* graph, const tenon_tensor* value) {
          return of(graph).view_of(of(graph).editor_.producer(value_of(value)));
        },
    .consumer_count = [](const tenon_graph* graph, const tenon_tensor* value) -> std::uint64_t {
      return of(graph).editor_.consumers(value_of(value)).size();
    },
    .consumer =
        [](const tenon_graph* graph, const tenon_tensor* value, std::uint64_t index) {
          const std::span<const std::size_t> consumers = of(graph).editor_.consumers(value_of(value));
          return index < consumers.size() ? of(graph).view_of(consumers[index]) : nullptr;
        },
    .fuse = [](tenon_graph* graph, const tenon_fusion* fusion,
               tenon_error* error) { return kit::guard(error, [&] { of(graph).fuse(fusion); }); },
    .rewrite = [](tenon_graph* graph, const tenon_rewrite* rewrite,
                  tenon_error* error) { return kit::guard(error, [&] { of(graph).rewrite(rewrite); }); },
};

}  // namespace

std::vector<PlacedNode> in_running_order(const RegionEditor& editor, std::vector<PlacedNode> nodes,
                                         std::vector<std::vector<PlacedNode>> replacements) {
  if (replacements.empty()) {
    return nodes;
  }
  std::vector<PlacedNode> ordered;
  for (const std::size_t number : editor.order()) {
    if (number < nodes.size()) {
      ordered.push_back(std::move(nodes[number]));
    } else {
      std::ranges::move(replacements[number - nodes.size()], std::back_inserter(ordered));
    }
  }
  return ordered;
}

void run_backend_pass(const Pass& pass, const Backend& backend, const PassSetting& setting,
                      std::vector<PlacedNode>& nodes) {
  PassView view(pass, backend, setting, nodes);
  try {
    call_plugin([&](tenon_error* error) { return pass.table.run(pass.table.user, backend.instance, &view, error); });
  } catch (const Error& fault) {
    throw located("the pass " + pass.name, fault);
  }
  nodes = view.finish();
}

}  // namespace tenon
