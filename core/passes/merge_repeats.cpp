// The passes that find two values to be one.
#include <numeric>
#include <string_view>
#include <unordered_map>

#include "core/ops/definition.hpp"
#include "core/passes/dataflow.hpp"
#include "core/passes/simplify.hpp"

namespace tenon {
namespace {

/// Comparing larger constants would read weights that may never need to leave the file.
constexpr std::size_t largest_compared_constant = 256;

/// For each value, the one that takes its place.
class Replacements {
 public:
  explicit Replacements(const Graph& graph) : by_value_(graph.values.size()) {
    std::iota(by_value_.begin(), by_value_.end(), ValueId{0});
  }

  void set(ValueId value, ValueId replacement) { by_value_[value] = replacement; }

  void apply(std::vector<ValueId>& values) const {
    for (ValueId& value : values) {
      value = value == no_value ? value : by_value_[value];
    }
  }

  void apply(Node& node) const {
    apply(node.inputs);
    for (Node& member : node.body) {
      apply(member);
    }
  }

 private:
  std::vector<ValueId> by_value_;
};

bool is_one(const ValueType& type) {
  return type.constant && type.constant->count() == 1 && type.constant->doubles()[0] == 1;
}

bool is_copy(const Graph& graph, const Node& node) {
  const bool joins_nothing = node.is("Concat") && node.inputs.size() == 1;
  const bool keeps_elements = node.definition->execution == Execution::view || node.is("Cast") || node.is("Expand") ||
                              joins_nothing ||
                              ((node.is("Mul") || node.is("Div")) && is_one(graph.type(node.input(1))));
  if (!keeps_elements || node.outputs.size() != 1) {
    return false;
  }
  const ValueType& input = graph.type(node.input(0));
  const ValueType& output = graph.type(node.output());
  // A saturating Cast to the same 8-bit float still clamps infinities.
  const bool may_saturate = node.is("Cast") && is_float(input.dtype) && bits_of(input.dtype) <= 8;
  return input.is_tensor() && input.dtype == output.dtype && input.shape == output.shape && !may_saturate;
}

std::size_t mix(std::size_t seed, std::size_t value) { return (seed ^ value) * 0x9E3779B97F4A7C15ULL + (seed >> 29U); }

template <typename T>
std::size_t hash_of(const std::vector<T>* items) {
  std::size_t hash = 0;
  for (const T& item : items != nullptr ? std::span(*items) : std::span<const T>()) {
    hash = mix(hash, std::hash<T>()(item));
  }
  return hash;
}

/// Tells apart the many nodes of one kind that may read one value. Tensors are left out, since they may be large.
std::size_t hash_of(const Attribute& attribute) {
  return hash_of(attribute.values<std::int64_t>()) ^ hash_of(attribute.values<float>()) ^
         hash_of(attribute.values<std::string>());
}

std::size_t hash_of(const Graph& graph, const Node& node) {
  std::size_t hash = std::hash<const Definition*>()(node.definition);
  for (const ValueId input : node.inputs) {
    hash = mix(hash, input);
  }
  for (const auto& [name, attribute] : node.attributes) {
    hash = mix(hash, hash_of(attribute));
  }
  if (node.definition->execution == Execution::contents) {
    for (const Dim& element : graph.type(node.output()).contents.value_or(std::vector<Dim>())) {
      hash = mix(hash, element.hash());
    }
  }
  return hash;
}

bool repeats(const Graph& graph, const Node& node, const Node& earlier) {
  const auto same_output = [&](ValueId left, ValueId right) {
    if (left == no_value || right == no_value) {
      return left == right;
    }
    const ValueType& first = graph.type(left);
    const ValueType& second = graph.type(right);
    return first.dtype == second.dtype && first.shape == second.shape && first.contents == second.contents;
  };
  return node.definition == earlier.definition && node.inputs == earlier.inputs &&
         node.attributes == earlier.attributes && std::ranges::equal(node.outputs, earlier.outputs, same_output);
}

void merge_constants(const Graph& graph, Replacements& replacements) {
  std::unordered_multimap<std::size_t, ValueId> seen;
  for (ValueId value = 0; value < graph.values.size(); ++value) {
    const ConstantPtr& constant = graph.type(value).constant;
    if (!constant || constant->byte_size() > largest_compared_constant) {
      continue;
    }
    const std::string_view bytes(reinterpret_cast<const char*>(constant->unaligned_data()), constant->byte_size());
    const std::size_t hash = std::hash<std::string_view>()(bytes);
    const auto [first, last] = seen.equal_range(hash);
    const auto same = std::find_if(
        first, last, [&](const auto& entry) { return graph.type(entry.second).constant->same_as(*constant); });
    if (same != last) {
      replacements.set(value, same->second);
    } else {
      seen.emplace(hash, value);
    }
  }
}

}  // namespace

void drop_copies(Graph& graph) {
  const Movable is_movable(graph);
  const std::vector<bool> is_result = result_flags(graph);
  Replacements replacements(graph);
  for (Node& node : std::exchange(graph.nodes, {})) {
    replacements.apply(node);
    // A result keeps the node that gives it its name. A view costs nothing anyway.
    if (is_movable(node) && is_copy(graph, node) && !is_result[node.output()]) {
      replacements.set(node.output(), node.input(0));
    } else {
      graph.nodes.push_back(std::move(node));
    }
  }
}

void merge_repeats(Graph& graph) {
  const Movable is_movable(graph);
  Replacements replacements(graph);
  merge_constants(graph, replacements);
  std::unordered_multimap<std::size_t, std::size_t> seen;
  for (Node& node : std::exchange(graph.nodes, {})) {
    replacements.apply(node);
    if (is_movable(node)) {
      const std::size_t hash = hash_of(graph, node);
      const auto [first, last] = seen.equal_range(hash);
      const auto same =
          std::find_if(first, last, [&](const auto& entry) { return repeats(graph, node, graph.nodes[entry.second]); });
      if (same != last) {
        Node& earlier = graph.nodes[same->second];
        earlier.origins.insert(earlier.origins.end(), node.origins.begin(), node.origins.end());
        for (std::size_t position = 0; position < node.outputs.size(); ++position) {
          if (node.outputs[position] != no_value) {
            replacements.set(node.outputs[position], earlier.outputs[position]);
          }
        }
        continue;
      }
      seen.emplace(hash, graph.nodes.size());
    }
    graph.nodes.push_back(std::move(node));
  }
  replacements.apply(graph.outputs);
}

}  // namespace tenon
