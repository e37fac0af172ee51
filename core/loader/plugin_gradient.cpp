#include "core/loader/plugin_gradient.hpp"

#include <algorithm>
#include <deque>
#include <vector>

#include "core/loader/abi_tables.hpp"
#include "core/loader/builder_view.hpp"
#include "core/ops/gradients/backward.hpp"

namespace tenon {
namespace {

void run_gradient(const tenon_gradient& table, const tenon_host& host, Backward& backward) {
  const Node& node = backward.node();
  Builder& builder = backward.builder();
  std::deque<TensorView> views;
  const auto view_of = [&](ValueId value) -> const tenon_tensor* {
    return value != no_value ? &views.emplace_back(builder.type(value), value) : nullptr;
  };
  std::vector<const tenon_tensor*> inputs;
  std::vector<std::uint8_t> wanted;
  for (std::size_t position = 0; position < node.inputs.size(); ++position) {
    inputs.push_back(view_of(node.inputs[position]));
    wanted.push_back(backward.wants(position) ? 1 : 0);
  }
  std::vector<const tenon_tensor*> outputs;
  std::vector<const tenon_tensor*> seeds;
  for (std::size_t position = 0; position < node.outputs.size(); ++position) {
    const ValueId output = node.outputs[position];
    const bool has_floats = output != no_value && carries_gradient(builder.dtype(output));
    outputs.push_back(view_of(output));
    seeds.push_back(has_floats ? view_of(backward.seed(position).id()) : nullptr);
  }

  const NodeView view(node, node.facts, inputs, outputs, &host);
  BuilderView built(builder, {});
  std::vector<const tenon_tensor*> gradients(inputs.size());
  const tenon_backward request{sizeof(tenon_backward), &view, &built, seeds.data(), wanted.data(), gradients.data()};
  call_plugin([&](tenon_error* error) { return table.differentiate(table.user, &request, error); });

  for (std::size_t position = 0; position < gradients.size(); ++position) {
    if (gradients[position] == nullptr) {
      continue;
    }
    const ValueId gradient = TensorView::of(gradients[position]).value();
    if (gradient == no_value) {
      failed("the gradient of input {} is a tensor attribute: make a constant of it", position);
    }
    backward.give(position, {builder, gradient});
  }
}

}  // namespace

void attach_gradient(const tenon_gradient* table, std::span<Definition> definitions, const tenon_host& host) {
  const tenon_gradient copy = copy_table("tenon_gradient", table, &tenon_gradient::differentiate);
  require_slots("tenon_gradient", {{"name", copy.name}, {"differentiate", copy.differentiate}});
  const std::string domain = domain_from_abi(copy.domain);
  const auto found = std::ranges::find_if(definitions, [&](const Definition& definition) {
    return definition.domain == domain && definition.name == copy.name &&
           definition.since_version == copy.since_version;
  });
  if (found == definitions.end()) {
    invalid(R"(it has a gradient for version {} of {} in the domain "{}", which it has not defined)",
            copy.since_version, copy.name, domain);
  }
  if (found->gradient) {
    invalid("it has two gradients for version {} of {}", copy.since_version, copy.name);
  }
  found->gradient = [copy, &host](Backward& backward) { run_gradient(copy, host, backward); };
}

}  // namespace tenon
