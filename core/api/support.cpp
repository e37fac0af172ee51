#include "tenon/support.hpp"

#include <algorithm>
#include <map>

#include "core/api/entry.hpp"
#include "core/execute/feeds.hpp"
#include "core/execute/handles.hpp"
#include "core/onnx/import.hpp"
#include "core/passes/placement.hpp"
#include "core/plan/planner.hpp"

namespace tenon {
namespace {

std::vector<OperandInfo> operand_infos(const std::vector<Operand>& operands) {
  std::vector<OperandInfo> infos;
  for (const Operand& operand : operands) {
    OperandInfo info{operand.name, operand.variable, {}, operand.is_optional, operand.is_variadic};
    for (std::int64_t number = 1; const std::optional<DType> dtype = dtype_from_number(number); ++number) {
      if (operand.types.contains(*dtype)) {
        info.dtypes.push_back(*dtype);
      }
    }
    infos.push_back(std::move(info));
  }
  return infos;
}

OperatorInfo operator_info(const Definition& definition) {
  OperatorInfo info{definition.domain, definition.name, definition.since_version, definition.plugin};
  info.inputs = operand_infos(definition.signature.inputs);
  info.outputs = operand_infos(definition.signature.outputs);
  return info;
}

/// Simplifies and places a graph as a load does, but folds no constants and creates no kernels.
Refusals refusals_in(Graph graph, const CompileSettings& settings) {
  simplify(graph, settings);
  Refusals refusals;
  for (const PlacedNode& placed : place(graph, settings.inference, settings.policy, settings.switches, &refusals)) {
    for (const Subgraph& subgraph : placed.node.subgraphs) {
      const auto refuse = [&](std::string_view reason) {
        refusals.try_emplace(placed.node.origins.front(), fmt::format("in its {}: {}", subgraph.name, reason));
      };
      if (subgraph.fault && subgraph.fault->status() == Status::unsupported) {
        refuse(subgraph.fault->what());
      } else if (const Refusals inner = subgraph.fault ? Refusals() : refusals_in(*subgraph.graph, settings);
                 !inner.empty()) {
        refuse(inner.begin()->second);
      }
    }
  }
  return refusals;
}

std::optional<Integers> shape_with(const ValueType& type, const SymbolTable& symbols, Bindings bindings) {
  if (!type.is_tensor() || !type.shape) {
    return std::nullopt;
  }
  Integers shape;
  for (const Dim& size : *type.shape) {
    bool is_bound = true;
    size.for_each_symbol(
        [&](const Symbol& symbol) { is_bound = is_bound && symbols.is_input(symbol) && bindings[symbol.id] >= 0; });
    if (!is_bound || shape.emplace_back(size.evaluate(bindings)) < 0) {
      return std::nullopt;
    }
  }
  return shape;
}

}  // namespace

std::vector<OperatorInfo> defined_operators(const Runtime& runtime) {
  return with_errors_only([&] {
    std::vector<OperatorInfo> infos;
    std::ranges::transform(RuntimeAccess::platform(runtime).plugins.operators().definitions(),
                           std::back_inserter(infos), operator_info);
    return infos;
  });
}

std::vector<OperatorInfo> installed_operators(const Config& config) {
  return with_errors_only([&] {
    Config bare;
    bare.backends.clear();
    bare.plugin_path = config.plugin_path;
    bare.log_level = LogLevel::off;
    Platform platform(std::move(bare));

    std::vector<std::string> names = config.plugins;
    std::ranges::copy(config.backends, std::back_inserter(names));
    for (const auto& [name, file] : installed_plugins(config)) {
      names.push_back(name);
    }
    std::erase_if(names, [&](const std::string& name) { return is_isolated(name, config); });
    for (const std::string& name : names) {
      try {
        platform.plugins.load(name);
      } catch (const Error&) {
        continue;  // Whoever names it for a runtime gets the reason.
      }
    }
    std::vector<OperatorInfo> infos;
    for (const Definition& definition : platform.plugins.operators().definitions()) {
      if (!definition.plugin.empty()) {
        infos.push_back(operator_info(definition));
      }
    }
    return infos;
  });
}

std::vector<UnsupportedNode> unsupported_nodes(const Runtime& runtime, std::string_view model,
                                               const LoadOptions& options) {
  return with_errors_only([&] {
    const Platform& platform = RuntimeAccess::platform(runtime);
    const OpRegistry& operators = platform.plugins.operators();
    const Config& config = platform.config;
    TypedGraph typed =
        infer(import_onnx_bytes(model, operators, config.limits, options), operators, config.dims, {}, config.limits);
    const Inference inference{operators, typed.symbols, &typed.assumptions, config.limits};
    std::vector<UnsupportedNode> nodes;
    for (auto& [name, reason] :
         refusals_in(std::move(typed.graph), {config, inference, platform.policy, platform.switches})) {
      nodes.push_back({name, std::move(reason)});
    }
    return nodes;
  });
}

std::vector<std::optional<Integers>> output_shapes(const Program& program, const Values& inputs) {
  return with_errors_only([&] {
    const Model& model = *RuntimeAccess::model(program);
    const std::vector<Value> feeds = inputs_by_position(model, inputs);
    const std::shared_ptr<const Compiled> compiled = model.compiled(model.variant_for(feeds, true));
    Integers bindings(compiled->symbols.count, -1);
    std::vector<std::optional<Integers>> shapes(model.outputs().size());
    if (match_feeds(*compiled, feeds, bindings)) {
      const Graph& graph = compiled->main->graph();
      // Sizes that break a condition could give any shape, and a caller would allocate it.
      enforce(compiled->main->checks_before(0), bindings);
      std::ranges::transform(graph.outputs, shapes.begin(), [&](ValueId output) {
        return shape_with(graph.type(output), compiled->symbols, bindings);
      });
    }
    return shapes;
  });
}

}  // namespace tenon
