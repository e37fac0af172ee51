#include <unordered_map>

#include "core/ops/definition.hpp"
#include "core/passes/dataflow.hpp"
#include "core/passes/simplify.hpp"

namespace tenon {
namespace {

/// Its output's contents say what it makes. Its inputs are the values that bind their symbols.
const Definition sizes_definition = [] {
  Definition sizes;
  sizes.name = "Sizes";
  sizes.signature = Signature::parse("sources...?: any -> sizes: int|bool");
  sizes.execution = Execution::contents;
  return sizes;
}();

class SizeFolder {
 public:
  explicit SizeFolder(Graph& graph) : graph_(graph) {}

  std::vector<Node> run(std::vector<Node> nodes, const Movable& is_movable) {
    for (Node& node : nodes) {
      const std::vector<ValueId> outputs = present(node.outputs);
      if (is_movable(node) && std::ranges::all_of(outputs, [&](ValueId output) { return is_known(output); })) {
        for (const ValueId output : outputs) {
          replace(node, output);
        }
        continue;
      }
      for (const ValueId output : outputs) {
        for (const std::size_t axis : graph_.values[output].defining_axes) {
          definers_.emplace(graph_.type(output).shape.value()[axis].symbol()->id, output);
        }
      }
      kept_.push_back(std::move(node));
    }
    return std::move(kept_);
  }

 private:
  bool is_known(ValueId value) const {
    const ValueType& type = graph_.type(value);
    return type.constant || (type.contents && type.shape && constants_of(*type.shape));
  }

  void replace(const Node& node, ValueId output) {
    ValueType& type = graph_.values[output].type;
    if (type.constant) {
      return;
    }
    if (const std::optional<Integers> elements = constants_of(type.contents.value())) {
      type.constant = Constant::from_integers(type.dtype, constants_of(type.shape.value()).value(), *elements);
      return;
    }
    Node sizes{.name = node.name, .op = sizes_definition.name, .outputs = {output}};
    sizes.definition = &sizes_definition;
    sizes.origins = node.origins;
    for (const Dim& element : type.contents.value()) {
      element.for_each_symbol([&](const Symbol& symbol) {
        const auto definer = definers_.find(symbol.id);
        if (definer != definers_.end() && std::ranges::find(sizes.inputs, definer->second) == sizes.inputs.end()) {
          sizes.inputs.push_back(definer->second);
        }
      });
    }
    kept_.push_back(std::move(sizes));
  }

  Graph& graph_;
  std::vector<Node> kept_;
  std::unordered_map<std::uint32_t, ValueId> definers_;
};

}  // namespace

std::vector<Node> fold_sizes(Graph& graph, std::vector<Node> nodes, const Movable& is_movable) {
  return SizeFolder(graph).run(std::move(nodes), is_movable);
}

void fold_sizes(Graph& graph) {
  const Movable is_movable(graph);
  graph.nodes = fold_sizes(graph, std::move(graph.nodes), is_movable);
}

}  // namespace tenon
