// A tensor program: nodes over a table of values.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shape_inference/attributes.hpp"
#include "shape_inference/rule.hpp"
#include "shape_inference/value_type.hpp"
#include "tenon/error.hpp"

namespace tenon {

struct Definition;
struct FusedKernel;
struct Graph;
struct Metadata;

/// An index into Graph::values.
using ValueId = std::size_t;
/// An omitted optional operand.
inline constexpr ValueId no_value = static_cast<ValueId>(-1);

/// A size as a file states it: a number, a label, or neither.
struct DeclaredSize {
  std::optional<std::int64_t> number;
  std::string label;
  /// A name such as "?", which stands for any size and so is no label.
  std::string placeholder;
};

/// A type as a file states it. It binds a graph's inputs, and is a hint anywhere else.
struct DeclaredType {
  DType dtype = DType::none;
  std::optional<std::vector<DeclaredSize>> shape;
  bool is_sequence = false;
  bool is_optional = false;
  DType key_dtype = DType::none;  ///< Set for maps.
};

struct GraphValue {
  std::string name;  ///< As in the file; empty for a value that the core made.
  /// Import sets it for constants, which have no node. Inference sets the rest.
  ValueType type;
  std::shared_ptr<const DeclaredType> declared;
  /// The axes whose symbol gets its number from this value's actual shape.
  std::vector<std::size_t> defining_axes;
};

/// A branch or body of a control-flow node.
struct Subgraph {
  std::string name;  ///< The attribute that holds it in ONNX.
  /// Its inputs are those of the file, then one for each of the node's captured inputs.
  std::shared_ptr<Graph> graph;
  /// What inference found wrong, which counts only if the subgraph runs.
  std::optional<Error> fault;
};

struct Node {
  std::string name;
  std::string domain;  ///< Empty for standard operators.
  std::string op;
  std::int64_t opset = 0;  ///< The version of the domain that the file imports; 0 for the default one.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  Attributes attributes;
  std::vector<Subgraph> subgraphs;
  /// How many of the last inputs are outer values that the subgraphs read.
  std::size_t captured_count = 0;

  // Inference sets what follows, and brings the above to the catalogue form.
  const Definition* definition = nullptr;  ///< Null for a fused node.
  std::int64_t revision = 1;  ///< The oldest revision of the catalogue form whose kernels can run this node.
  std::vector<Fact> facts;
  /// Whether the rule must run again on the actual inputs. Otherwise its sizes need only be evaluated.
  bool is_open = false;
  /// The names of the file's nodes that this one stands for.
  std::vector<std::string> origins;
  /// The same computation in simpler nodes, in running order, over the same table of values.
  std::vector<Node> body;
  /// Set on a region that a backend's pass has claimed, whose members are the body.
  std::shared_ptr<const FusedKernel> fused;

  /// The operand at a position, or no_value if it is omitted or past the end.
  ValueId input(std::size_t index) const { return index < inputs.size() ? inputs[index] : no_value; }
  ValueId output(std::size_t index = 0) const { return index < outputs.size() ? outputs[index] : no_value; }
  bool is(std::string_view standard_op) const { return op == standard_op && domain.empty() && !fused; }
};

/// Where the feeds give a symbol its value.
struct InputDimension {
  struct Axis {
    std::string input;
    std::size_t axis = 0;
  };
  std::vector<Axis> axes;
  /// Whether the symbol's name is made up, though the file has one.
  bool is_alias = false;
};

/// A node as errors show it, which outlives the passes that remove the node.
struct Site {
  struct Operand {
    std::string role;
    ValueType type;
  };
  std::string heading;  ///< As in `node "head" (Gemm)`.
  std::vector<Operand> operands;
  /// By symbol, for those of the model's inputs. It may be null.
  std::shared_ptr<const std::vector<InputDimension>> input_dimensions = nullptr;
};

/// A requirement that is checked once its sizes are known.
struct Check {
  Requirement requirement;
  std::shared_ptr<const Site> site;
};

struct Graph {
  std::string name;
  std::vector<GraphValue> values;
  std::vector<Node> nodes;  ///< In running order.
  /// An input that is also a constant has a default, which a caller may override.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<Check> checks;
  /// Set on the main graph of a model that was imported.
  std::shared_ptr<const Metadata> metadata;
  /// Set on the graph of one operator's call. A kernel's fault is told of the call, whichever of its parts met it.
  std::shared_ptr<const Site> call_site;

  ValueId add_value(std::string value_name = {}, ValueType value_type = {});
  const ValueType& type(ValueId value) const { return values[value].type; }
};

/// As in `node "head" (Gemm)`, or `the Gemm node that makes "y"` if it has no name.
std::string heading(const Graph& graph, const Node& node);

/// Puts the nodes in running order, and keeps their order where it already is one. Throws an Error
/// that names the values of a cycle, a value that nothing makes, or one that is made twice.
void sort_nodes(Graph& graph);

}  // namespace tenon
