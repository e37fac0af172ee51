#include "core/onnx/region_export.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/onnx/model_writer.hpp"
#include "core/onnx/opset_forms.hpp"
#include "core/onnx/size_writer.hpp"

namespace tenon {
namespace {

bool follows_from_sizes(const ValueType& type) { return type.contents && constants_of(type.shape.value()); }

/// Equal sizes get equal names.
DeclaredType labelled_type(const ValueType& type) {
  DeclaredType stated{type.dtype, std::vector<DeclaredSize>()};
  for (const Dim& size : type.shape.value()) {
    stated.shape->push_back(size.is_constant() ? DeclaredSize{size.constant()} : DeclaredSize{{}, size.to_string()});
  }
  return stated;
}

/// Returns their types.
std::vector<DeclaredType> name_in_order(Graph& model, const std::vector<ValueId>& values, std::string_view stem) {
  std::vector<DeclaredType> types;
  for (const ValueId value : values) {
    model.values[value].name = fmt::format("{}{}", stem, types.size());
    types.push_back(labelled_type(model.type(value)));
  }
  return types;
}

}  // namespace

std::vector<ValueId> region_inputs(const Graph& whole, std::span<const ValueId> read) {
  std::vector<ValueId> inputs;
  std::ranges::copy_if(read, std::back_inserter(inputs), [&](ValueId value) {
    return !whole.type(value).constant && !follows_from_sizes(whole.type(value));
  });
  const onnx::SizeSources sources(whole, inputs);
  std::ranges::copy_if(read, std::back_inserter(inputs), [&](ValueId value) {
    const ValueType& type = whole.type(value);
    return !type.constant && follows_from_sizes(type) &&
           !std::ranges::all_of(*type.contents, [&](const Dim& element) { return sources.determine(element); });
  });
  return inputs;
}

Graph cut_out(const Graph& whole, std::span<const Node> members, std::span<const ValueId> inputs,
              std::span<const ValueId> outputs) {
  Graph region{.name = "region",
               .nodes = {members.begin(), members.end()},
               .inputs = {inputs.begin(), inputs.end()},
               .outputs = {outputs.begin(), outputs.end()}};
  std::unordered_map<ValueId, ValueId> own_ids{{no_value, no_value}};
  const auto renumber = [&](std::vector<ValueId>& values) {
    for (ValueId& value : values) {
      const auto [entry, is_new] = own_ids.try_emplace(value, region.values.size());
      if (is_new) {
        region.add_value(whole.values[value].name, whole.type(value));
      }
      value = entry->second;
    }
  };
  renumber(region.inputs);
  renumber(region.outputs);
  for (Node& node : region.nodes) {
    node.body.clear();
    renumber(node.inputs);
    renumber(node.outputs);
  }
  return region;
}

ExportedModel export_region(const Graph& region, std::span<const Shape> shapes, std::int64_t opset,
                            const std::string& data_file) {
  Graph model{region.name, region.values, {}, region.inputs, region.outputs};
  for (ValueId value = 0; value < shapes.size(); ++value) {
    model.values[value].type.shape = shapes[value];
  }
  onnx::ModelOutline outline{{{"", opset}}};
  outline.inputs = name_in_order(model, model.inputs, "input");
  outline.outputs = name_in_order(model, model.outputs, "output");

  const onnx::SizeSources sources(region, region.inputs);
  onnx::SizeWriter sizes(model, sources);
  std::vector<bool> is_defined(region.values.size());
  for (const ValueId input : region.inputs) {
    is_defined[input] = true;
  }
  for (const Node& member : region.nodes) {
    Node node = onnx::in_opset(region, member, opset);
    for (const ValueId input : node.inputs) {
      if (input != no_value && !is_defined[input] && !region.type(input).constant) {
        sizes.define(input);
        is_defined[input] = true;
      }
    }
    for (const ValueId output : node.outputs) {
      if (output != no_value) {
        is_defined[output] = true;
        outline.inner_values.emplace(output, labelled_type(model.type(output)));
      }
    }
    if (!node.domain.empty()) {
      std::int64_t& version = outline.opsets[node.domain];
      version = std::max(version, member.definition->since_version);
    }
    model.nodes.push_back(std::move(node));
  }
  for (const ValueId output : region.outputs) {
    outline.inner_values.erase(output);
  }
  return onnx::write_model(model, outline, {.data_file = data_file, .uses_data_file = !data_file.empty()});
}

}  // namespace tenon
