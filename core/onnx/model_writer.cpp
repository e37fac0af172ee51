#include "core/onnx/model_writer.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "core/graph/unique_names.hpp"
#include "core/onnx/message_writer.hpp"
#include "core/onnx/model_metadata.hpp"

namespace tenon::onnx {
namespace {

/// What protobuf holds, less room for the graph.
constexpr std::size_t largest_inline_payload = (std::size_t{2} << 30U) - (std::size_t{128} << 20U);

/// The oldest that can hold the opset and its element types.
std::int64_t ir_version_for(std::int64_t opset) {
  constexpr std::array<std::int64_t, 6> first_opsets{19, 21, 23, 24, 25, 28};
  return 8 + std::ranges::count_if(first_opsets, [&](std::int64_t first) { return opset >= first; });
}

/// Writes one graph. In ONNX a subgraph sees the names around it, so none is used twice in the whole model.
class GraphWriter {
 public:
  struct Shared {
    MessageWriter messages;
    UniqueNames value_names;
    UniqueNames node_names;
  };

  GraphWriter(Shared& shared, const Graph& graph, onnx_GraphProto* proto)
      : shared_(shared),
        messages_(shared.messages),
        graph_(graph),
        proto_(allocated(proto)),
        names_(graph.values.size()) {}

  void write_main(const ModelOutline& outline) {
    // Whatever else is renamed, these are not.
    for (const auto* side : {&graph_.inputs, &graph_.outputs}) {
      for (const ValueId value : *side) {
        name(value);
      }
    }
    for (std::size_t position = 0; position < graph_.inputs.size(); ++position) {
      const ValueId input = graph_.inputs[position];
      describe(onnx_GraphProto_add_input(proto_, messages_.arena()), name(input), &outline.inputs[position]);
      if (graph_.type(input).constant) {
        add_initializer(input);
      }
      defined_.insert(input);
    }
    write_nodes("main");
    for (std::size_t position = 0; position < graph_.outputs.size(); ++position) {
      describe(onnx_GraphProto_add_output(proto_, messages_.arena()), read(graph_.outputs[position]),
               &outline.outputs[position]);
    }
    for (const auto& [value, type] : outline.inner_values) {
      describe(onnx_GraphProto_add_value_info(proto_, messages_.arena()), name(value), &type);
    }
  }

 private:
  void write_subgraph(const std::string& role, std::span<const std::string> captured) {
    const std::size_t own_inputs = graph_.inputs.size() - captured.size();
    for (std::size_t position = 0; position < graph_.inputs.size(); ++position) {
      const ValueId input = graph_.inputs[position];
      if (position < own_inputs) {
        describe(onnx_GraphProto_add_input(proto_, messages_.arena()), name(input),
                 graph_.values[input].declared.get());
      } else {
        names_[input] = captured[position - own_inputs];
      }
      defined_.insert(input);
    }
    std::set<ValueId> unclaimed_results = write_nodes(role);
    for (const ValueId output : graph_.outputs) {
      // ONNX Runtime wants a node of the subgraph behind each of its outputs.
      const std::string result = unclaimed_results.erase(output) > 0 ? name(output) : add_identity(read(output));
      describe(onnx_GraphProto_add_output(proto_, messages_.arena()), result, graph_.values[output].declared.get());
    }
  }

  const std::string& name(ValueId value) {
    if (names_[value].empty()) {
      const std::string& own = graph_.values[value].name;
      names_[value] = shared_.value_names.claim(own.empty() ? "value" : own);
    }
    return names_[value];
  }

  /// What no input and no earlier node gives is a constant.
  std::string read(ValueId value) {
    if (value == no_value) {
      return {};
    }
    if (defined_.insert(value).second) {
      add_initializer(value);
    }
    return name(value);
  }

  void add_initializer(ValueId value) {
    onnx_TensorProto* tensor = onnx_GraphProto_add_initializer(proto_, messages_.arena());
    messages_.fill(tensor, graph_.type(value).constant);
    onnx_TensorProto_set_name(tensor, messages_.kept(name(value)));
  }

  void describe(onnx_ValueInfoProto* info, const std::string& value_name, const DeclaredType* type) {
    onnx_ValueInfoProto_set_name(allocated(info), messages_.kept(value_name));
    if (type != nullptr && type->dtype != DType::none) {
      messages_.fill(onnx_ValueInfoProto_mutable_type(info, messages_.arena()), *type);
    }
  }

  onnx_NodeProto* add_node(const std::string& op, std::span<const std::string> inputs,
                           std::span<const std::string> outputs) {
    onnx_NodeProto* proto = allocated(onnx_GraphProto_add_node(proto_, messages_.arena()));
    onnx_NodeProto_set_op_type(proto, messages_.kept(op));
    for (const std::string& input : inputs) {
      MessageWriter::check(onnx_NodeProto_add_input(proto, messages_.kept(input), messages_.arena()));
    }
    for (const std::string& output : outputs) {
      MessageWriter::check(onnx_NodeProto_add_output(proto, messages_.kept(output), messages_.arena()));
    }
    return proto;
  }

  std::string add_identity(const std::string& input) {
    std::string output = shared_.value_names.claim(input);
    add_node("Identity", {&input, 1}, {&output, 1});
    return output;
  }

  onnx_AttributeProto* add_attribute(onnx_NodeProto* node, const std::string& attribute_name) {
    onnx_AttributeProto* attribute = allocated(onnx_NodeProto_add_attribute(node, messages_.arena()));
    onnx_AttributeProto_set_name(attribute, messages_.kept(attribute_name));
    return attribute;
  }

  /// Returns the values that the nodes make.
  std::set<ValueId> write_nodes(const std::string& fallback_name) {
    onnx_GraphProto_set_name(proto_, messages_.kept(graph_.name.empty() ? fallback_name : graph_.name));
    std::set<ValueId> results;
    for (const Node& node : graph_.nodes) {
      std::vector<std::string> inputs;
      inputs.reserve(node.inputs.size());
      for (const ValueId input : node.inputs) {
        inputs.push_back(read(input));
      }
      std::vector<std::string> outputs;
      for (const ValueId output : node.outputs) {
        outputs.push_back(output != no_value ? name(output) : "");
        defined_.insert(output);
        results.insert(output);
      }
      const std::span<const std::string> operands = inputs;
      onnx_NodeProto* proto = add_node(node.op, operands.first(inputs.size() - node.captured_count), outputs);
      onnx_NodeProto_set_name(proto, messages_.kept(shared_.node_names.claim(node.name)));
      onnx_NodeProto_set_domain(proto, messages_.kept(node.domain));
      for (const auto& [attribute_name, attribute] : node.attributes) {
        messages_.fill(add_attribute(proto, attribute_name), attribute);
      }
      for (const Subgraph& subgraph : node.subgraphs) {
        onnx_AttributeProto* attribute = add_attribute(proto, subgraph.name);
        onnx_AttributeProto_set_type(attribute, TENON_ATTRIBUTE_GRAPH);
        GraphWriter(shared_, *subgraph.graph, onnx_AttributeProto_mutable_g(attribute, messages_.arena()))
            .write_subgraph(subgraph.name, operands.last(node.captured_count));
      }
    }
    return results;
  }

  Shared& shared_;
  MessageWriter& messages_;
  const Graph& graph_;
  onnx_GraphProto* proto_;
  std::vector<std::string> names_;
  std::set<ValueId> defined_;
};

}  // namespace

ExportedModel write_model(const Graph& model, const ModelOutline& outline, const ExportSettings& settings) {
  GraphWriter::Shared shared;
  const MessageWriter& messages = shared.messages;
  onnx_ModelProto* proto = allocated(onnx_ModelProto_new(messages.arena()));
  onnx_ModelProto_set_ir_version(proto, ir_version_for(outline.opsets.at("")));
  write_metadata(model.metadata ? *model.metadata : Metadata{.producer_name = "tenon"}, messages, proto);
  for (const auto& [domain, version] : outline.opsets) {
    auto* entry = allocated(onnx_ModelProto_add_opset_import(proto, messages.arena()));
    onnx_OperatorSetIdProto_set_domain(entry, messages.kept(domain));
    onnx_OperatorSetIdProto_set_version(entry, version);
  }
  GraphWriter(shared, model, onnx_ModelProto_mutable_graph(proto, messages.arena())).write_main(outline);

  ExportedModel exported;
  const bool is_too_large = messages.payload_bytes() > largest_inline_payload;
  if (is_too_large && settings.data_file.empty()) {
    unsupported("the weights take {} bytes, which is too much for one protobuf message; save the model to a file",
                messages.payload_bytes());
  }
  if (is_too_large || settings.uses_data_file) {
    messages.move_payloads(settings.data_file, exported);
  }
  exported.bytes = serialize(proto, onnx__ModelProto_msg_init);
  return exported;
}

}  // namespace tenon::onnx
