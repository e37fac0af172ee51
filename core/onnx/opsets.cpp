#include "core/onnx/opsets.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "core/infer/node_inferer.hpp"

namespace tenon::onnx {
namespace {

/// The oldest that ONNX Runtime takes.
constexpr std::int64_t oldest_kept_opset = 7;
/// The oldest in which every operator has its catalogue form. The older the opset, the more runtimes read it.
constexpr std::int64_t catalogue_opset = 21;
constexpr std::int64_t catalogue_ml_opset = 4;
constexpr std::string_view ml_domain = "ai.onnx.ml";
/// That of the operators which the core makes for itself.
constexpr std::string_view own_domain = "tenon";

struct LateAttribute {
  std::string_view op;
  std::string_view name;
  std::int64_t since_opset;
};

constexpr std::array late_attributes{
    // Before, a last window could start in the padding.
    LateAttribute{"AveragePool", "ceil_mode", 22},
    LateAttribute{"LpPool", "ceil_mode", 22},
    LateAttribute{"MaxPool", "ceil_mode", 22},
    LateAttribute{"QuantizeLinear", "precision", 23},
    LateAttribute{"DequantizeLinear", "output_dtype", 23},
    LateAttribute{"Cast", "round_mode", 24},
    LateAttribute{"Attention", "left_window_size", 25},
    LateAttribute{"Attention", "right_window_size", 25},
    LateAttribute{"Range", "stash_type", 27},
    LateAttribute{"SpaceToDepth", "mode", 28},
    LateAttribute{"CausalConvWithState", "dilation", 29},
    LateAttribute{"HammingWindow", "alpha", 29},
    LateAttribute{"HammingWindow", "beta", 29},
    LateAttribute{"LinearAttention", "v_num_heads", 29},
    LateAttribute{"MeanVarianceNormalization", "epsilon", 29},
};

std::int64_t first_opset_for(const Node& node, DType dtype) {
  const auto is_one_of = [&](std::initializer_list<std::string_view> ops) {
    return std::ranges::count(ops, node.op) > 0;
  };
  const bool is_narrow = dtype == DType::bfloat16 || bits_of(dtype) < 8 || (is_float(dtype) && bits_of(dtype) == 8);
  if (bits_of(dtype) == 6 || (node.is("Celu") && dtype != DType::float32) ||
      (node.is("BitShift") && is_signed(dtype)) ||
      (node.is("Mod") && is_float(dtype) && !node.attributes.has("fmod")) ||
      (dtype == DType::bfloat16 && is_one_of({"Compress", "Einsum", "OneHot", "ReverseSequence", "Unique"})) ||
      (is_narrow && node.op.starts_with("Optional"))) {
    return 28;
  }
  if (node.is("Range") && (dtype == DType::float16 || dtype == DType::bfloat16)) {
    return 27;
  }
  switch (dtype) {
    case DType::bfloat16: return 22;
    case DType::float4_e2m1: return 23;
    case DType::float8_e8m0: return 24;
    case DType::int2:
    case DType::uint2: return 25;
    default: return catalogue_opset;
  }
}

bool has_operands_of_opset_29(const Node& node, const Graph& typed) {
  const Attribute* reduction = node.attributes.find("reduction");
  return (node.op.starts_with("Scatter") && reduction != nullptr && *reduction == Attribute("mean")) ||
         ((node.is("GatherND") || node.is("ScatterND")) && typed.type(node.input(1)).dtype == DType::int32) ||
         (node.is("LinearAttention") && node.output(2) != no_value);
}

/// Of a standard node in catalogue form.
std::int64_t first_opset_for(const Node& node, const Definition& definition, const Graph& typed) {
  std::int64_t opset = std::max(definition.since_version, has_operands_of_opset_29(node, typed) ? 29 : catalogue_opset);
  for (const LateAttribute& late : late_attributes) {
    opset = node.op == late.op && node.attributes.has(late.name) ? std::max(opset, late.since_opset) : opset;
  }
  if (node.is("Attention") && (node.input(3) != no_value || node.input(6) != no_value)) {
    opset = std::max<std::int64_t>(opset, 24);
  }
  for (const auto* side : {&node.inputs, &node.outputs}) {
    for (const ValueId value : *side) {
      opset = value != no_value ? std::max(opset, first_opset_for(node, typed.type(value).dtype)) : opset;
    }
  }
  return opset;
}

template <typename Visit>
void for_each_node(Graph& graph, const Visit& visit) {
  for (Node& node : graph.nodes) {
    visit(node);
    for (const Subgraph& subgraph : node.subgraphs) {
      for_each_node(*subgraph.graph, visit);
    }
  }
}

class Settler {
 public:
  Settler(const OpRegistry& registry, SymbolTable& symbols, const ExportSettings& settings)
      : inference_{registry, symbols, nullptr, settings.limits}, decomposes_(settings.decomposes) {}

  std::map<std::string, std::int64_t> settle(Graph& model, const Graph& typed) {
    const std::optional<std::int64_t> kept = single_opset(model);
    std::map<std::string, std::int64_t> versions;
    if (!kept) {
      rewrite(model, typed);
    }
    for_each_node(model, [&](const Node& node) {
      const std::int64_t natural =
          std::max(definition(node).since_version, node.domain == ml_domain ? catalogue_ml_opset : 1);
      versions[node.domain] = std::max(versions[node.domain], node.opset != 0 ? node.opset : natural);
    });
    versions[""] = kept.value_or(opset_);
    for_each_node(model, [&](Node& node) {
      if (versions[""] >= 29) {
        spell_hamming_coefficients(node);
      }
      const Definition* in_file = inference_.registry.find(node.domain, node.op, versions[node.domain]);
      // The standard operators that were defined again after the default opset only take more than they did.
      const bool extends = in_file != nullptr && node.domain.empty() && in_file->plugin.empty() &&
                           in_file->since_version > default_opset;
      if (in_file != &definition(node) && !extends) {
        unsupported("{} is of version {} of its domain, but the file needs version {}, in which it differs", node.op,
                    definition(node).since_version, versions[node.domain]);
      }
    });
    return versions;
  }

 private:
  const Definition& definition(const Node& node) const {
    return *inference_.registry.find(node.domain, node.op, node.opset);
  }

  bool is_split(const Node& node) const {
    const Definition& defined = definition(node);
    return defined.decomposition && (node.domain == own_domain || (decomposes_ && !defined.plugin.empty()));
  }

  bool is_old(const Node& node) const {
    const Definition& defined = definition(node);
    const auto is_pending = [&](const Upgrade& step) { return node.opset != 0 && node.opset < step.before; };
    return node.domain.empty() && defined.plugin.empty() &&
           (defined.execution == Execution::lowered || std::ranges::any_of(defined.upgrades, is_pending));
  }

  /// The opset in which the nodes can all stay as they are, as those of most loaded models can.
  std::optional<std::int64_t> single_opset(Graph& model) const {
    std::set<std::int64_t> opsets;
    for_each_node(model, [&](const Node& node) {
      if (node.domain == own_domain || is_split(node)) {
        opsets.insert(0);
      } else if (node.domain.empty() && !(node.op == "Identity" && node.opset == 0)) {
        opsets.insert(node.opset);
      }
    });
    const bool is_kept =
        opsets.size() == 1 && *opsets.begin() >= oldest_kept_opset && *opsets.begin() <= catalogue_opset;
    return is_kept ? std::optional(*opsets.begin()) : std::nullopt;
  }

  void rewrite(Graph& graph, const Graph& typed) {
    Graph table{.values = typed.values};
    auto twin = typed.nodes.begin();
    for (Node& node : graph.nodes) {
      if (!node.subgraphs.empty()) {
        twin = std::find_if(twin, typed.nodes.end(), [](const Node& other) { return !other.subgraphs.empty(); });
        rewrite_subgraphs(node, *twin++, table);
      }
      add(std::move(node), table);
    }
    graph.nodes = std::move(table.nodes);
    graph.values.insert(graph.values.end(), table.values.begin() + std::ssize(graph.values), table.values.end());
  }

  void rewrite_subgraphs(Node& node, const Node& typed, const Graph& table) {
    for (Subgraph& subgraph : node.subgraphs) {
      const Subgraph& twin = *std::ranges::find(typed.subgraphs, subgraph.name, &Subgraph::name);
      auto copy = std::make_shared<Graph>(*subgraph.graph);
      rewrite(*copy, twin.fault ? typed_with_no_shapes(*copy, node, table) : *twin.graph);
      subgraph.graph = std::move(copy);
    }
  }

  /// For a subgraph that cannot run on the sizes that it gets, or that a constant condition rules out.
  Graph typed_with_no_shapes(const Graph& subgraph, const Node& node, const Graph& table) {
    std::vector<ValueType> inputs;
    for (const ValueId input : std::span(subgraph.inputs).first(subgraph.inputs.size() - node.captured_count)) {
      const DeclaredType declared = subgraph.values[input].declared ? *subgraph.values[input].declared : DeclaredType();
      inputs.push_back({declared.dtype, std::nullopt, declared.is_sequence, declared.is_optional, declared.key_dtype});
    }
    for (const ValueId captured : std::span(node.inputs).last(node.captured_count)) {
      const ValueType& type = table.type(captured);
      inputs.push_back({type.dtype, std::nullopt, type.is_sequence, type.is_optional, type.key_dtype});
    }
    return infer_graph(inference_, subgraph, inputs);
  }

  /// Adds to the table's nodes those that stand for one in the file.
  void add(Node node, Graph& table) {
    if (!is_old(node) && !is_split(node)) {
      add_current(std::move(node), table);
      return;
    }
    NodeInferer inferer(inference_, table, checks_);
    inferer.place(std::move(node));
    for (Node& placed : inferer.take_nodes()) {
      if (!is_split(placed)) {
        placed.opset = placed.domain.empty() ? 0 : placed.opset;
        add_current(std::move(placed), table);
        continue;
      }
      for (Node& part : parts_of(placed, table)) {
        add(std::move(part), table);
      }
    }
  }

  std::vector<Node> parts_of(const Node& node, Graph& table) {
    try {
      return node.body.empty() ? decompose(inference_, table, checks_, node, true) : node.body;
    } catch (const CannotTell&) {
      unsupported("{} cannot be written as its parts while the rank of an input is unknown", heading(table, node));
    }
  }

  void add_current(Node node, Graph& table) {
    if (node.domain == own_domain && node.op == "TrainingDropout") {
      node.domain.clear();
      node.op = "Dropout";
    }
    const Definition& defined = definition(node);
    if (node.domain.empty() && defined.plugin.empty()) {
      spell_attributes(node, defined);
      opset_ = std::max(opset_, first_opset_for(node, defined, table));
    }
    table.nodes.push_back(std::move(node));
  }

  const Inference inference_;
  bool decomposes_;
  CheckList checks_;
  std::int64_t opset_ = catalogue_opset;
};

}  // namespace

void spell_attributes(Node& node, const Definition& definition) {
  for (const AttributeSchema& schema : definition.attributes) {
    const Attribute* given = node.attributes.find(schema.name);
    const bool is_needed = (node.is("TfIdfVectorizer") && schema.name == "mode") ||
                           (node.is("MeanVarianceNormalization") && schema.name == "axes");
    if (is_needed && given == nullptr) {
      node.attributes.set(schema.name, schema.fallback.value());
    } else if (!is_needed && given != nullptr && schema.fallback == *given) {
      node.attributes.erase(schema.name);
    }
  }
  if (node.is("Split") && node.input(1) == no_value) {
    node.attributes.set("num_outputs", std::ssize(node.outputs));
  }
}

void spell_hamming_coefficients(Node& node) {
  for (const auto& [name, value] : Attributes{{"alpha", 25.0F / 46}, {"beta", 21.0F / 46}}) {
    if (node.is("HammingWindow") && !node.attributes.has(name)) {
      node.attributes.set(name, value);
    }
  }
}

std::map<std::string, std::int64_t> settle_opsets(Graph& model, TypedGraph& typed, const OpRegistry& registry,
                                                  const ExportSettings& settings) {
  return Settler(registry, typed.symbols, settings).settle(model, typed.graph);
}

}  // namespace tenon::onnx
