// Raises spelled-out attention, as the kit's matcher finds it, where the Attention operator can express it.
#include <algorithm>
#include <map>
#include <string>

#include "core/passes/raise_composites.hpp"
#include "tenon/kit/attention.hpp"

namespace tenon {
namespace {

/// A match that outlives the views in which it was found.
struct FoundAttention {
  /// Each member, as its operator and the value that it makes.
  std::vector<std::pair<std::string, ValueId>> members;
  Recognised recognised;
};

ValueId viewed_value(kit::Tensor tensor) { return tensor ? TensorView::of(tensor.raw()).value() : no_value; }

/// The operator has one additive mask, and broadcasts neither the queries, nor the keys, nor the values.
bool fits_attention_operator(const kit::AttentionMatch& match) {
  const auto& [fusion, pattern] = match;
  const kit::Node softmax = fusion.members.front();
  const kit::Tensor scores = softmax.output();
  const kit::Tensor query = fusion.inputs[pattern.query.input];
  const kit::Tensor key = fusion.inputs[pattern.key.input];
  const kit::Tensor value = fusion.inputs[pattern.value.input];
  const auto is_full_mask = [&](const kit::ScoreStep& step) {
    const kit::Tensor mask = fusion.inputs[step.mask_input];
    return step.kind == kit::ScoreStep::Kind::add && mask.rank() >= 2 && softmax.same_size(mask, -1, scores, 3);
  };
  if (scores.rank() != 4 || query.rank() != 4 || key.rank() != 4 || value.rank() != 4 || pattern.zeroes_nan ||
      pattern.scale < 0 || !std::ranges::all_of(pattern.steps, is_full_mask)) {
    return false;
  }
  const auto spans = [&](kit::Tensor operand, std::int64_t axis, std::int64_t scores_axis) {
    return softmax.same_size(operand, axis, scores, scores_axis);
  };
  const Integers& order = pattern.key.order;
  return spans(query, 0, 0) && spans(query, 1, 1) && spans(query, 2, 2) && spans(key, order[0], 0) &&
         spans(key, order[2], 3) && spans(value, 0, 0) && softmax.same_size(key, order[1], value, 1) &&
         (spans(value, 1, 1) || !pattern.repeats.empty()) &&
         pattern.only_repeats_heads([&](std::size_t member) { return match.fusion.members[member]; });
}

FoundAttention detach(const kit::AttentionMatch& match) {
  FoundAttention found;
  for (const kit::Node member : match.fusion.members) {
    found.members.emplace_back(member.op(), viewed_value(member.output()));
  }
  std::vector<ValueId> inputs(match.fusion.inputs.size());
  std::ranges::transform(match.fusion.inputs, inputs.begin(), viewed_value);
  found.recognised.result = viewed_value(match.fusion.outputs.front());
  found.recognised.write = [inputs, pattern = match.pattern](Builder& builder) {
    std::vector<ValueId> operands{inputs[pattern.query.input], inputs[pattern.key.input], inputs[pattern.value.input]};
    if (!std::ranges::is_sorted(pattern.key.order)) {
      operands[1] = builder.op("Transpose", {operands[1]}, {{"perm", pattern.key.order}});
    }
    Attributes attributes{{"scale", pattern.scale}};
    if (!pattern.steps.empty()) {
      operands.push_back(inputs[pattern.steps.front().mask_input]);
      attributes.set("spelled_out", 1);
    }
    return builder.op("Attention", operands, attributes);
  };
  return found;
}

/// By the value that the Softmax makes.
using FoundAttentions = std::map<ValueId, FoundAttention>;

void find_attentions(const kit::Graph& graph, FoundAttentions& found) {
  graph.for_each_node([&](kit::Node node) {
    // Repeated heads stay outside if their sizes cannot be proved.
    for (const bool repeated_heads : {true, false}) {
      const std::optional<kit::AttentionMatch> match =
          kit::match_attention(graph, node, {.most_masks = 1, .transposes = false, .repeated_heads = repeated_heads});
      if (match && fits_attention_operator(*match)) {
        found.emplace(viewed_value(node.output()), detach(*match));
        return;
      }
    }
  });
}

}  // namespace

void raise_attention(const Backend& backend, const PassSetting& setting, std::vector<PlacedNode>& nodes,
                     const std::function<bool(const Node&)>& is_wanted) {
  const auto is_waiting_softmax = [](const PlacedNode& placed) {
    return placed.choice.backend == nullptr && placed.node.is("Softmax");
  };
  if (!backend.kernels.contains("Attention") || std::ranges::none_of(nodes, is_waiting_softmax)) {
    return;
  }
  // The matcher reads a graph as a backend's pass sees it, so it runs as a pass that proposes nothing.
  FoundAttentions found;
  Pass search{.name = "raise-composites"};
  search.table.user = &found;
  search.table.run = [](void* user, void* /*instance*/, tenon_graph* graph, tenon_error* error) {
    return kit::guard(error, [&] { find_attentions(kit::Graph(graph, error), *static_cast<FoundAttentions*>(user)); });
  };
  run_backend_pass(search, backend, setting, nodes);

  const Pattern claim = [&](FormulaReader reader, std::size_t number) -> std::optional<Recognised> {
    const Node* softmax = reader.claim(number, "Softmax");
    const auto entry = found.find(softmax != nullptr ? softmax->output() : no_value);
    const auto is_free = [&](const auto& member) { return reader.producer(member.second, member.first) != nullptr; };
    if (entry == found.end() || !std::ranges::all_of(entry->second.members, is_free)) {
      return std::nullopt;
    }
    entry->second.recognised.members = reader.members();
    return entry->second.recognised;
  };
  raise_composites({&claim, 1}, setting, nodes, is_wanted);
}

}  // namespace tenon
