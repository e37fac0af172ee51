// Builds a graph from a model's messages.
#include "core/onnx/import.hpp"

#include <algorithm>
#include <deque>
#include <memory>
#include <set>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "core/graph/limit_checks.hpp"
#include "core/graph/suggestion.hpp"
#include "core/onnx/attribute_reader.hpp"
#include "core/onnx/declared_types.hpp"
#include "core/onnx/message.hpp"
#include "core/onnx/model_metadata.hpp"
#include "core/onnx/resolver.hpp"
#include "core/onnx/scope.hpp"
#include "core/onnx/survey.hpp"
#include "core/onnx/tensor_reader.hpp"
#include "core/ops/app_operators.hpp"
#include "core/os/file_bytes.hpp"
#include "shape_inference/fail.hpp"

namespace tenon::onnx {
namespace {

using Nodes = std::span<const onnx_NodeProto* const>;

/// Runs a step, and puts a place such as `input "x"` in front of its fault.
template <typename Step>
auto within(std::string_view kind, std::string_view name, const Step& step) {
  try {
    return step();
  } catch (const Error& fault) {
    throw located(fmt::format("{} \"{}\"", kind, name), fault);
  }
}

ValueId require(const Scope& scope, std::string_view role, std::string_view name) {
  const auto value = scope.find(name);
  if (!value) {
    invalid("{} \"{}\" is not made by any node, and is no input or initializer", role, name);
  }
  return *value;
}

/// Declares every output first, so that the nodes may come in any order. A function's results are bound already.
void declare_outputs(Nodes nodes, Scope& scope, std::unordered_set<std::string_view>& unmade_results) {
  for (const auto* node : nodes) {
    for (const upb_StringView output : repeated(onnx_NodeProto_output, node)) {
      if (output.size != 0 && unmade_results.erase(text(output)) == 0) {
        scope.declare(text(output));
      }
    }
  }
}

void add_input(const onnx_ValueInfoProto* info, Scope& scope, bool is_main) {
  const std::string_view name = text(onnx_ValueInfoProto_name(info));
  Graph& graph = scope.graph();
  const auto known = scope.find_here(name);
  const ConstantPtr fallback = known ? graph.type(*known).constant : nullptr;
  if (fallback && !is_main) {
    return;  // Old files list a body's weights among its inputs, and no operand feeds them.
  }
  const bool is_default = fallback && !graph.values[*known].declared;
  const ValueId input = is_default ? *known : scope.declare(name);
  graph.inputs.push_back(input);

  auto declared = read_declared_type(info);
  if (is_main && (!declared || declared->dtype == DType::none)) {
    if (!fallback) {
      invalid("it has no element type");
    }
    declared = std::make_shared<const DeclaredType>(DeclaredType{.dtype = fallback->dtype()});
  }
  if (fallback && declared->key_dtype != DType::none) {
    invalid("it is declared with maps, which no initializer can hold");
  }
  if (fallback && (declared->dtype != fallback->dtype() || declared->is_sequence)) {
    invalid("it is declared as {}{}, and its initializer is {}", declared->is_sequence ? "a sequence of " : "",
            declared->dtype, fallback->dtype());
  }
  graph.values[input].declared = std::move(declared);
}

void add_output(const onnx_ValueInfoProto* info, const Scope& scope) {
  const std::string_view name = text(onnx_ValueInfoProto_name(info));
  const ValueId output = require(scope, "output", name);
  if (output == no_value) {
    invalid("output \"{}\" is an input that the call omits", name);
  }
  Graph& graph = scope.graph();
  graph.outputs.push_back(output);
  auto declared = within("output", name, [&] { return read_declared_type(info); });
  if (!graph.values[output].declared) {
    graph.values[output].declared = std::move(declared);
  }
}

void add_hint(const onnx_ValueInfoProto* info, const Scope& scope) {
  const auto value = scope.find_here(text(onnx_ValueInfoProto_name(info)));
  if (!value || scope.graph().values[*value].declared) {
    return;
  }
  try {
    scope.graph().values[*value].declared = read_declared_type(info);
  } catch (const Error&) {
    return;  // A hint that cannot be used is no reason to refuse the model.
  }
}

void add_initializer(std::string_view name, ConstantPtr constant, Scope& scope) {
  const auto known = scope.find_here(name);
  if (known && scope.graph().type(*known).constant->same_as(*constant)) {
    return;
  }
  const ValueId value = scope.declare(name);
  scope.graph().values[value].type = ValueType::of(std::move(constant));
}

void require_initializers(const onnx_GraphProto* proto, const LoadOptions& options) {
  if (options.initializers.empty()) {
    return;
  }
  std::vector<std::string> names;
  for (const auto* tensor : repeated(onnx_GraphProto_initializer, proto)) {
    names.emplace_back(text(onnx_TensorProto_name(tensor)));
  }
  std::ranges::sort(names);
  for (const auto& [name, tensor] : options.initializers) {
    if (!std::ranges::binary_search(names, name)) {
      invalid("the model has no dense initializer named \"{}\"{}", name, suggestion(name, names));
    }
  }
}

class Importer {
 public:
  Importer(const Resolver& resolver, TensorReader& tensors, const Limits& limits, const LoadOptions& options)
      : resolver_(resolver), tensors_(tensors), limits_(limits), options_(options) {}

  Graph import(const onnx_GraphProto* proto) {
    Frame frame;
    const Body body{.opsets = &resolver_.model_opsets()};
    Scope scope(frame, body);
    fill_graph(proto, scope, 0);
    sort_nodes(frame.graph());
    return std::move(frame.graph());
  }

 private:
  void fill_graph(const onnx_GraphProto* proto, Scope& scope, std::size_t depth) {
    scope.graph().name = text(onnx_GraphProto_name(proto));
    add_initializers(proto, scope, depth == 0);
    for (const auto* input : repeated(onnx_GraphProto_input, proto)) {
      within("input", text(onnx_ValueInfoProto_name(input)), [&] { add_input(input, scope, depth == 0); });
    }
    const Nodes nodes = repeated(onnx_GraphProto_node, proto);
    std::unordered_set<std::string_view> no_results;
    declare_outputs(nodes, scope, no_results);
    scope.graph().nodes.reserve(nodes.size());
    add_nodes(nodes, scope, depth);
    for (const auto* output : repeated(onnx_GraphProto_output, proto)) {
      add_output(output, scope);
    }
    for (const auto* hint : repeated(onnx_GraphProto_value_info, proto)) {
      add_hint(hint, scope);
    }
  }

  void add_initializers(const onnx_GraphProto* proto, Scope& scope, bool is_main) {
    for (const auto* tensor : repeated(onnx_GraphProto_initializer, proto)) {
      const std::string_view name = text(onnx_TensorProto_name(tensor));
      const auto given = options_.initializers.find(name);
      const bool is_replaced = is_main && given != options_.initializers.end();
      within("initializer", name, [&] {
        add_initializer(name, is_replaced ? read_replacement(tensor, given->second) : tensors_.read(tensor), scope);
      });
    }
    for (const auto* tensor : repeated(onnx_GraphProto_sparse_initializer, proto)) {
      const onnx_TensorProto* values = onnx_SparseTensorProto_values(tensor);
      const std::string_view name = values != nullptr ? text(onnx_TensorProto_name(values)) : "";
      within("sparse initializer", name, [&] { add_initializer(name, tensors_.read(tensor), scope); });
    }
  }

  void add_nodes(Nodes nodes, const Scope& scope, std::size_t depth) {
    // The survey cannot foresee what graphs that are passed to functions add.
    check_nesting(depth, limits_);
    node_count_ += nodes.size();
    check_node_count(node_count_, limits_);
    for (const auto* proto : nodes) {
      const Target target = resolver_.resolve(proto, *scope.body().opsets);
      Node node{.name = std::string(text(onnx_NodeProto_name(proto))),
                .domain = std::string(target.domain),
                .op = std::string(target.op),
                .opset = target.opset,
                .definition = is_replaceable(target.definition) ? target.definition : nullptr};
      if (!scope.body().prefix.empty()) {
        node.name = scope.body().prefix + (node.name.empty() ? node.op : node.name);
      }
      for (const upb_StringView output : repeated(onnx_NodeProto_output, proto)) {
        node.outputs.push_back(scope.find_here(text(output)).value_or(no_value));
      }
      try {
        fill_node(proto, target, scope, depth, node);
      } catch (const Error& fault) {
        throw located(heading(scope.graph(), node), fault);
      }
      if (target.kind != Target::Kind::constant && target.kind != Target::Kind::call) {
        scope.graph().nodes.push_back(std::move(node));
      }
    }
  }

  void fill_node(const onnx_NodeProto* proto, const Target& target, const Scope& scope, std::size_t depth, Node& node) {
    for (const upb_StringView input : repeated(onnx_NodeProto_input, proto)) {
      node.inputs.push_back(input.size == 0 ? no_value : require(scope, "input", text(input)));
    }
    BoundAttributes attributes = scope.attributes_of(proto);
    if (target.kind == Target::Kind::call) {
      inline_call(node, *target.function, std::move(attributes), scope.frame(), depth + 1);
      return;
    }
    BoundAttributes graphs;
    for (const auto& [name, attribute] : attributes) {
      const onnx_AttributeProto* message = attribute.proto;
      if (target.has_subgraphs() && onnx_AttributeProto_has_g(message)) {
        graphs.emplace(name, attribute);
      } else {
        node.attributes.set(name, within("attribute", name, [&] { return read_attribute(message, tensors_); }));
      }
    }
    if (!graphs.empty()) {
      add_subgraphs(graphs, scope.frame(), depth + 1, node);
    }
    if (target.kind == Target::Kind::constant) {
      if (!node.inputs.empty() || node.outputs.size() != 1 || node.output() == no_value) {
        invalid("it must have no input and one named output");
      }
      scope.graph().values[node.output()].type = ValueType::of(constant_from(node.attributes));
    }
  }

  /// Every subgraph takes all that any of them captures, in the same order.
  void add_subgraphs(const BoundAttributes& graphs, Frame& outer, std::size_t depth, Node& node) {
    std::deque<Frame> frames;
    std::set<ValueId> captured;
    for (const auto& [name, attribute] : graphs) {
      Scope scope(frames.emplace_back(&outer), attribute.scope->body(), attribute.scope);
      const onnx_GraphProto* proto = onnx_AttributeProto_g(attribute.proto);
      within("subgraph", name, [&] { fill_graph(proto, scope, depth); });
      for (const auto& [outside, inside] : scope.frame().captures()) {
        captured.insert(outside);
      }
    }
    auto frame = frames.begin();
    for (const auto& [name, attribute] : graphs) {
      for (const ValueId value : captured) {
        frame->graph().inputs.push_back(frame->reach(outer, value));
      }
      within("subgraph", name, [&] { sort_nodes(frame->graph()); });
      node.subgraphs.push_back({std::string(name), std::make_shared<Graph>(std::move(frame->graph()))});
      ++frame;
    }
    node.inputs.insert(node.inputs.end(), captured.begin(), captured.end());
    node.captured_count = captured.size();
  }

  void inline_call(const Node& call, const Function& function, BoundAttributes arguments, Frame& frame,
                   std::size_t depth) {
    const auto parameters = repeated(onnx_FunctionProto_input, function.proto);
    const auto results = repeated(onnx_FunctionProto_output, function.proto);
    if (call.inputs.size() > parameters.size() || call.outputs.size() > results.size()) {
      invalid("the function has {} inputs and {} outputs, and the call has {} and {}", parameters.size(),
              results.size(), call.inputs.size(), call.outputs.size());
    }
    Body body{&function.opsets, std::move(arguments), (call.name.empty() ? call.op : call.name) + "/"};
    Scope scope(frame, body);
    for (const auto* fallback : repeated(onnx_FunctionProto_attribute_proto, function.proto)) {
      body.arguments.try_emplace(text(onnx_AttributeProto_name(fallback)), BoundAttribute{fallback, &scope});
    }
    for (std::size_t index = 0; index < parameters.size(); ++index) {
      scope.bind(text(parameters[index]), call.input(index));
    }

    std::unordered_set<std::string_view> unmade_results;
    for (std::size_t index = 0; index < call.outputs.size(); ++index) {
      if (call.outputs[index] == no_value) {
        continue;
      }
      const std::string_view name = text(results[index]);
      if (const auto known = scope.find_here(name)) {
        // The function returns one of its inputs, or one value twice.
        frame.graph().nodes.push_back(
            {.name = body.prefix + "Identity", .op = "Identity", .inputs = {*known}, .outputs = {call.outputs[index]}});
      } else {
        scope.bind(name, call.outputs[index]);
        unmade_results.insert(name);
      }
    }
    const Nodes nodes = repeated(onnx_FunctionProto_node, function.proto);
    declare_outputs(nodes, scope, unmade_results);
    if (!unmade_results.empty()) {
      invalid("no node of the function makes its output \"{}\"", *unmade_results.begin());
    }
    add_nodes(nodes, scope, depth);
  }

  const Resolver& resolver_;
  TensorReader& tensors_;
  const Limits& limits_;
  const LoadOptions& options_;
  std::size_t node_count_ = 0;
};

Graph import_file(const std::filesystem::path& path, const std::shared_ptr<const FileBytes>& file,
                  const OpRegistry& registry, const Limits& limits, ModelFiles& files, const LoadOptions& options) {
  constexpr std::string_view wanted = "an ONNX model";
  const auto arena = std::make_shared<const Arena>();
  const auto* model = parse_as<onnx_ModelProto>(file->bytes(), onnx__ModelProto_msg_init, wanted, *arena);
  const onnx_GraphProto* proto = onnx_ModelProto_graph(model);
  if (proto == nullptr) {
    refuse_file(file->bytes(), wanted);
  }
  const Resolver resolver(model, registry);
  survey(proto, resolver, limits);
  require_initializers(proto, options);
  TensorReader tensors(path, file, arena, files, limits, &options);
  Graph graph = Importer(resolver, tensors, limits, options).import(proto);
  graph.metadata = std::make_shared<Metadata>(read_metadata(model));
  // Parsing touched the pages around every weight.
  file->evict_all();
  return graph;
}

}  // namespace
}  // namespace tenon::onnx

namespace tenon {

Graph import_onnx(const std::filesystem::path& file, const OpRegistry& registry, const Limits& limits,
                  ModelFiles& files, const LoadOptions& options) {
  return onnx::import_file(file, files.open(file), registry, limits, files, options);
}

Graph import_onnx_bytes(std::string_view bytes, const OpRegistry& registry, const Limits& limits,
                        const LoadOptions& options, FileAccess access) {
  ModelFiles files{access};
  return onnx::import_file({}, std::make_shared<const FileBytes>(std::string(bytes)), registry, limits, files, options);
}

}  // namespace tenon
