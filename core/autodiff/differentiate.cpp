// Writes the source of a Program that also computes gradients. It is then compiled like any other.
#include "core/autodiff/differentiate.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <set>
#include <unordered_set>

#include "core/autodiff/chain_rule.hpp"
#include "core/autodiff/subgraph_writer.hpp"
#include "core/autodiff/weights.hpp"
#include "core/execute/handles.hpp"
#include "core/graph/suggestion.hpp"
#include "core/ops/gradients/backward.hpp"
#include "core/ops/math/shaping.hpp"
#include "core/passes/dataflow.hpp"
#include "tenon/gradients.hpp"

namespace tenon {
namespace {

struct Request {
  std::shared_ptr<const Model> model;
  std::vector<std::string> weights;  ///< Constants that become inputs, after the model's own.
  std::vector<std::size_t> sources;  ///< Positions among all those inputs.
  std::vector<std::size_t> results;  ///< Positions among the outputs.
  /// Whether the model has run already, so that the Program gives only gradients and must repeat that run.
  bool is_repeat = false;
};

/// A write is no node's output, so the chain rule does not follow it.
void refuse_writes(const Graph& graph, const std::vector<Node>& forward, const BackwardNodes& backward) {
  for (const Node& node : forward) {
    for (std::size_t position = 0; position < node.inputs.size() - node.captured_count; ++position) {
      const ValueId input = node.inputs[position];
      if (input == no_value || !node.definition->signature.input(position)->is_mutated) {
        continue;
      }
      const auto reads = [input](const Node& reader) {
        return reader.definition->execution != Execution::contents && std::ranges::count(reader.inputs, input) > 0;
      };
      if (backward.active.contains(input) || std::ranges::any_of(backward.nodes, reads)) {
        const std::string reason = fmt::format("it writes to input {}, which the gradients depend on", position);
        throw fault_at(site_of(graph, node), Error(Status::unsupported, reason));
      }
    }
  }
}

class GradientWriter {
 public:
  GradientWriter(const Request& request, Variant variant)
      : request_(request), platform_(*request.model->platform()), registry_(platform_.plugins.operators()) {
    const auto keep_first = [&](std::size_t count) {
      Variant restricted = variant;
      std::erase_if(restricted.overridden, [count](std::size_t position) { return position >= count; });
      return restricted;
    };
    source_ = request.model->source_for(keep_first(request.model->inputs().size()));
    expose_weights(source_, request.weights);
    keep_what_is_drawn();
    typed_ =
        infer(source_, registry_, platform_.config.dims, keep_first(source_.inputs.size()), platform_.config.limits);
    for (const GraphValue& value : source_.values) {
      names_.insert(value.name);
    }
  }

  Graph write() {
    Graph& graph = typed_.graph;
    const Inference inference{registry_, typed_.symbols, nullptr, platform_.config.limits};
    std::vector<Node> nodes = std::exchange(graph.nodes, {});
    if (request_.is_repeat) {
      refuse_unrepeatable(nodes);
      graph.outputs.clear();
    }
    CheckList checks;
    NodeInferer inferer(inference, graph, checks);
    std::vector<Seed> seeds;
    seeds.reserve(request_.results.size());
    for (const std::size_t position : request_.results) {
      seeds.push_back(add_seed(inferer, source_.outputs[position]));
    }
    std::vector<ValueId> sources;
    sources.reserve(request_.sources.size());
    for (const std::size_t position : request_.sources) {
      sources.push_back(source_.inputs[position]);
    }

    BackwardNodes backward = apply_chain_rule(inference, graph, nodes, sources, seeds);
    refuse_writes(graph, nodes, backward);
    std::ranges::move(inferer.take_nodes(), std::back_inserter(nodes));
    std::ranges::move(backward.nodes, std::back_inserter(nodes));
    for (std::size_t index = 0; index < sources.size(); ++index) {
      add_gradient(inferer, sources[index], backward.gradients[index]);
    }
    std::ranges::move(inferer.take_nodes(), std::back_inserter(nodes));
    return as_source(std::move(nodes));
  }

 private:
  void keep_what_is_drawn() {
    for (Node& node : source_.nodes) {
      const Definition* definition = registry_.find(node.domain, node.op, node.opset);
      const std::size_t count = definition != nullptr ? outputs_to_keep(*definition) : 0;
      node.outputs.resize(std::max(node.outputs.size(), count), no_value);
      for (ValueId& output : std::span(node.outputs).first(count)) {
        output = output != no_value ? output : source_.add_value();
      }
    }
  }

  void refuse_unrepeatable(const std::vector<Node>& nodes) const {
    const auto found = std::ranges::find_if(nodes, is_unrepeatable);
    if (found != nodes.end()) {
      unsupported(
          "the tape would run the Program again, but {} draws random numbers or has effects; use differentiate, which "
          "gives outputs and gradients from one run",
          heading(typed_.graph, *found));
    }
  }

  std::string unused_name(ValueId value, std::string_view ending) {
    std::string name = typed_.graph.values[value].name;
    do {
      name += ending;
    } while (!names_.insert(name).second);
    return name;
  }

  /// A size keeps its name if it is one of the inputs'.
  std::shared_ptr<const DeclaredType> declared(const ValueType& type) const {
    auto stated = std::make_shared<DeclaredType>(type.dtype);
    if (type.shape) {
      stated->shape.emplace();
      for (const Dim& size : *type.shape) {
        DeclaredSize& axis = stated->shape->emplace_back();
        if (size.is_constant()) {
          axis.number = size.constant();
        } else if (size.symbol() != nullptr && typed_.symbols.is_input(*size.symbol())) {
          axis.label = typed_.symbols.inputs[size.symbol()->id].label;
        }
      }
    }
    return stated;
  }

  Seed add_seed(NodeInferer& inferer, ValueId result) {
    Graph& graph = typed_.graph;
    const ValueType type = ValueType::tensor(graph.type(result).dtype, graph.type(result).shape);
    const std::string name = unused_name(result, ".seed");
    const ValueId seed = graph.add_value(name, type);
    graph.values[seed].declared = declared(type);
    graph.inputs.push_back(seed);
    if (type.shape && type.shape->empty()) {
      const double one = 1;
      defaults_.emplace_back(seed, Constant::from_doubles(type.dtype, {}, {&one, 1}));
    }
    if (type.shape && constants_of(*type.shape)) {
      return {result, seed};
    }
    // Stacking the two requires equal shapes. That check outlives the nodes, which nothing reads.
    const Node credited{.origins = {name}};
    inferer.take_place_of(std::array<const Node*, 1>{&credited});
    const math::Term given(inferer, seed);
    const math::Term computed(inferer, result);
    math::unsqueezed(computed, {0}).then("Concat", {math::unsqueezed(given, {0})}, {{"axis", 0}});
    return {result, math::reshaped(given, math::sizes_of(computed)).id()};
  }

  void add_gradient(NodeInferer& inferer, ValueId source, ValueId gradient) {
    const std::string name = unused_name(source, ".grad");
    const Node credited{.origins = {name}};
    inferer.take_place_of(std::array<const Node*, 1>{&credited});
    const ValueId output =
        gradient != no_value ? inferer.op("Identity", {gradient}) : math::zeros_like({inferer, source}).id();
    typed_.graph.values[output].name = name;
    typed_.graph.outputs.push_back(output);
  }

  Graph as_source(std::vector<Node> nodes) {
    Graph& typed = typed_.graph;
    Graph graph{source_.name, std::move(typed.values), {}, std::move(typed.inputs), std::move(typed.outputs), {}};
    for (Node& node : nodes) {
      for (const ValueId output : present(node.outputs)) {
        graph.values[output].type = {};
      }
      graph.nodes.push_back(untyped(std::move(node), registry_));
    }
    for (GraphValue& value : graph.values) {
      value.defining_axes.clear();
      value.type = value.type.constant ? value.type : ValueType();
    }
    for (const ValueId input : source_.inputs) {
      graph.values[input] = source_.values[input];
    }
    for (const auto& [seed, one] : defaults_) {
      graph.values[seed].type = ValueType::of(one);
    }
    return graph;
  }

  const Request& request_;
  const Platform& platform_;
  const OpRegistry& registry_;
  Graph source_;
  TypedGraph typed_;
  std::unordered_set<std::string> names_;
  std::vector<std::pair<ValueId, ConstantPtr>> defaults_;
};

/// Gradients are written from inferred sizes, which differ between variants.
Program compile(Request request) {
  std::shared_ptr<const Platform> platform = request.model->platform();
  SourceWriter write = [request = std::move(request)](const Variant& variant) {
    return GradientWriter(request, variant).write();
  };
  Graph usual = write({});
  return RuntimeAccess::load(std::move(platform), std::move(usual), std::move(write));
}

bool holds_floats(const ValueInfo& value) {
  return carries_gradient(value.dtype) && !value.is_sequence && !value.is_optional && value.key_dtype == DType::none;
}

std::vector<std::string> names_of(const std::vector<ValueInfo>& values) {
  std::vector<std::string> names;
  std::ranges::transform(values, std::back_inserter(names), &ValueInfo::name);
  return names;
}

void refuse_repeats(const std::vector<std::string>& names, std::string_view role) {
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    if (!seen.insert(name).second) {
      invalid("the {} \"{}\" is listed twice", role, name);
    }
  }
}

/// The position of the named value, or the count if there is none.
std::size_t find_floats(const std::vector<ValueInfo>& values, const std::string& name) {
  const auto found = std::ranges::find(values, name, &ValueInfo::name);
  if (found != values.end() && !holds_floats(*found)) {
    invalid("\"{}\" is no tensor of floats, so it has no gradient", name);
  }
  return found - values.begin();
}

/// Those that hold floats and have no default.
std::vector<std::size_t> usual_positions(const std::vector<ValueInfo>& values) {
  std::vector<std::size_t> positions;
  for (std::size_t position = 0; position < values.size(); ++position) {
    if (holds_floats(values[position]) && !values[position].has_default) {
      positions.push_back(position);
    }
  }
  return positions;
}

void choose_sources(Request& request, const std::vector<std::string>& names, const std::vector<std::string>& weights) {
  const std::vector<ValueInfo>& inputs = request.model->inputs();
  refuse_repeats(names, "source");
  for (const std::string& name : names) {
    if (const std::size_t position = find_floats(inputs, name); position < inputs.size()) {
      request.sources.push_back(position);
    } else if (std::ranges::find(weights, name) != weights.end()) {
      request.sources.push_back(inputs.size() + request.weights.size());
      request.weights.push_back(name);
    } else {
      std::vector<std::string> known = names_of(inputs);
      known.insert(known.end(), weights.begin(), weights.end());
      invalid("the model has no input or weight of floats named \"{}\"{}", name, suggestion(name, known));
    }
  }
  if (names.empty()) {
    request.sources = usual_positions(inputs);
  }
  if (request.sources.empty()) {
    invalid("the model has no input of floats without a default, so its sources must be named");
  }
}

void choose_results(Request& request, const std::vector<std::string>& names) {
  const std::vector<ValueInfo>& outputs = request.model->outputs();
  refuse_repeats(names, "result");
  for (const std::string& name : names) {
    request.results.push_back(find_floats(outputs, name));
    if (request.results.back() == outputs.size()) {
      invalid("the model has no output named \"{}\"{}", name, suggestion(name, names_of(outputs)));
    }
  }
  if (names.empty()) {
    request.results = usual_positions(outputs);
  }
  if (request.results.empty()) {
    invalid("the model has no output of floats to differentiate");
  }
}

}  // namespace

Program backward_program(const Program& program, const std::vector<std::size_t>& sources,
                         const std::vector<std::size_t>& results) {
  const std::string key = fmt::format("{} from {}", fmt::join(sources, ","), fmt::join(results, ","));
  auto& state = RuntimeAccess::state(program);
  struct BackwardPrograms {
    RecentCache<std::string, Program> by_request{most_variants};
  };
  return state.attachments.get<BackwardPrograms>()->by_request.obtain(
      key, [&] { return compile({.model = state.model, .sources = sources, .results = results, .is_repeat = true}); });
}

Program differentiate(const Program& program, const DifferentiateOptions& options) {
  Request request{RuntimeAccess::model(program)};
  choose_sources(request, options.sources, weight_names(program));
  choose_results(request, options.results);
  return compile(std::move(request));
}

}  // namespace tenon
