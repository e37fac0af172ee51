#include "core/isolation/worker/questions.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "core/infer/validate.hpp"
#include "core/isolation/region.hpp"
#include "core/loader/supervisor.hpp"

namespace tenon::worker {
namespace {

protocol::Schema schema_of(const Definition& definition) {
  protocol::Schema schema{definition.domain, definition.name, definition.since_version, definition.form,
                          definition.signature.text};
  for (const AttributeSchema& attribute : definition.attributes) {
    schema.attributes.push_back({attribute.name, attribute.kind, attribute.is_required});
    if (attribute.fallback) {
      schema.defaults.set(attribute.name, *attribute.fallback);
    }
  }
  schema.has_rule = static_cast<bool>(definition.rule);
  schema.has_decomposition = static_cast<bool>(definition.decomposition);
  schema.is_data_dependent = definition.is_data_dependent;
  schema.is_random = definition.is_random;
  schema.is_stateful = definition.is_stateful;
  return schema;
}

class NoAssumptions final : public RuleContext {
 public:
  explicit NoAssumptions(SymbolTable symbols) : symbols_(std::move(symbols)) {}

  Dim fresh_symbol(Interval range) override { return symbols_.fresh(range); }
  bool may_assume(const Condition& /*condition*/) override { return false; }

 private:
  SymbolTable symbols_;
};

/// Notes each call for the app to repeat, and passes it on, since a decomposition reads the types of what it adds.
class RecordingBuilder final : public Builder {
 public:
  RecordingBuilder(Builder& inner, std::size_t value_count) : inner_(inner), values_(value_count) {
    std::iota(values_.begin(), values_.end(), ValueId{0});
  }

  std::vector<ValueId> add(Node node, std::size_t output_count) override {
    protocol::Decomposed::Step step{nullptr,     node.domain,     node.op,     node.opset,
                                    node.inputs, node.attributes, output_count};
    for (ValueId& input : node.inputs) {
      input = inner_id(input);
    }
    std::vector<ValueId> outputs = inner_.add(std::move(node), output_count);
    steps.push_back(std::move(step));
    for (ValueId& output : outputs) {
      output = numbered(output);
    }
    return outputs;
  }

  ValueId constant(ConstantPtr elements) override {
    steps.push_back({elements});
    return numbered(inner_.constant(std::move(elements)));
  }

  ValueType type(ValueId value) const override { return inner_.type(inner_id(value)); }

  std::vector<protocol::Decomposed::Step> steps;

 private:
  ValueId inner_id(ValueId value) const { return value < values_.size() ? values_[value] : no_value; }

  ValueId numbered(ValueId inner) {
    values_.push_back(inner);
    return values_.size() - 1;
  }

  Builder& inner_;
  /// The inner builder adds values of its own too, so its numbers are not the app's.
  std::vector<ValueId> values_;
};

/// Passes keep the origins of what they replace, so one more origin tells which nodes a placed one stands for.
constexpr char tag_mark = '\0';

std::vector<std::size_t> tags_of(const Node& node) {
  std::vector<std::size_t> tags;
  for (const std::string& origin : node.origins) {
    if (origin.starts_with(tag_mark)) {
      tags.push_back(std::stoul(origin.substr(1)));
    }
  }
  return tags;
}

}  // namespace

protocol::Abilities abilities_of(const Platform& platform) {
  const Backend& backend = isolated_backend(platform);
  protocol::Abilities abilities{backend.device_kind};
  for (const auto& [op, kernel] : backend.kernels) {
    if (protocol::KernelName name{kernel.domain, op, kernel.table.revision};
        std::ranges::count(abilities.kernels, name) == 0) {
      abilities.kernels.push_back(std::move(name));
    }
  }
  std::set<std::string> plugins;
  for (const Definition& definition : platform.plugins.operators().definitions()) {
    plugins.insert(definition.plugin);
    if (definition.plugin == backend.name) {
      abilities.operators.push_back(schema_of(definition));
    }
  }
  abilities.plugins = {plugins.begin(), plugins.end()};
  return abilities;
}

protocol::Inferred infer_node(const Graph& graph) {
  const Node& node = graph.nodes.front();
  const std::vector<const ValueType*> inputs = input_types(graph, node);
  RuleResult result{validate_operands(*node.definition, inputs, node.outputs.size())};
  NoAssumptions context(symbols_around(graph));
  Rule rule(inputs, node.attributes, context, result);
  protocol::Inferred inferred;
  try {
    node.definition->rule(rule);
  } catch (const CannotTell&) {
    inferred.cannot_tell = true;
  }
  for (ValueType& output : result.outputs) {
    inferred.outputs.push_back({output.dtype, std::move(output.shape)});
  }
  inferred.requirements = std::move(result.requirements);
  return inferred;
}

protocol::Decomposed decompose_node(const Platform& platform, Graph graph) {
  const Node& node = graph.nodes.front();
  SymbolTable symbols = symbols_around(graph);
  const Inference inference{platform.plugins.operators(), symbols, nullptr, platform.config.limits};
  CheckList checks;
  NodeInferer inferer(inference, graph, checks);
  inferer.take_place_of(std::array{&node});
  RecordingBuilder builder(inferer, graph.values.size());
  try {
    std::vector<ValueId> results = node.definition->decomposition(builder, node);
    return {std::move(builder.steps), std::move(results)};
  } catch (const CannotTell&) {
    return {.cannot_tell = true};
  }
}

std::optional<std::string> refusal_of_node(const Platform& platform, const Graph& graph) {
  const Node& node = graph.nodes.front();
  const Backend& backend = isolated_backend(platform);
  const std::vector<bool> is_result(graph.values.size());
  std::optional<std::string> refusal = backend.why_no_kernel(*node.definition, node.revision);
  for (const Candidate& candidate : platform.policy.candidates(node, {.only = &backend})) {
    refusal = refusal ? platform.policy.refusal(*candidate.kernel, node, {graph, is_result}) : std::nullopt;
  }
  return refusal;
}

std::vector<std::vector<std::size_t>> survey(const Platform& platform, Graph graph) {
  const std::size_t count = graph.nodes.size();
  for (std::size_t position = 0; position < count; ++position) {
    graph.nodes[position].origins.push_back(tag_mark + std::to_string(position));
  }
  SymbolTable symbols = symbols_around(graph);
  const Inference inference{platform.plugins.operators(), symbols, nullptr, platform.config.limits};
  Refusals refusals;

  // A union-find forest. A composite that was split is taken only if all of its parts are.
  std::vector<std::size_t> parents(count);
  std::iota(parents.begin(), parents.end(), std::size_t{0});
  const auto root_of = [&](std::size_t member) {
    while (parents[member] != member) {
      member = parents[member] = parents[parents[member]];
    }
    return member;
  };
  std::vector<bool> has_taken_part(count);
  std::vector<bool> has_refused_part(count);
  for (const PlacedNode& placed : place(graph, inference, platform.policy, platform.switches, &refusals)) {
    const std::vector<std::size_t> tags = tags_of(placed.node);
    for (const std::size_t tag : tags) {
      if (placed.choice.backend == &isolated_backend(platform)) {
        has_taken_part[tag] = true;
        parents[root_of(tag)] = root_of(tags.front());
      } else if (needs_kernel(placed.node)) {
        has_refused_part[tag] = true;
      }
    }
  }
  std::map<std::size_t, std::vector<std::size_t>> by_root;
  for (std::size_t position = 0; position < count; ++position) {
    if (has_taken_part[position] && !has_refused_part[position]) {
      by_root[root_of(position)].push_back(position);
    }
  }
  std::vector<std::vector<std::size_t>> groups;
  groups.reserve(by_root.size());
  for (auto& [root, members] : by_root) {
    groups.push_back(std::move(members));
  }
  return groups;
}

}  // namespace tenon::worker
