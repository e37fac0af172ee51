// What an operator is, apart from any backend.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/graph/graph.hpp"
#include "core/ops/builder.hpp"
#include "core/ops/signature.hpp"
#include "shape_inference/rule.hpp"

namespace tenon {

class Backward;

struct AttributeSchema {
  std::string name;
  tenon_attribute_kind kind = TENON_ATTRIBUTE_NONE;
  std::optional<Attribute> fallback;
  bool is_required = false;
  std::vector<std::string> choices;  ///< The words that a string may be; empty for any.
};

using ShapeRule = std::function<void(Rule&)>;
/// Returns the value that stands for each of the node's outputs; no_value will do for an omitted one.
using Decomposition = std::function<std::vector<ValueId>(Builder&, const Node&)>;
/// Given the gradients of a node's outputs, writes those of its inputs as operators.
using Gradient = std::function<void(Backward&)>;

/// Rewrites, in place, a node whose opset is older than `before`: an attribute becomes an input, say.
struct Upgrade {
  std::int64_t before = 0;
  std::function<void(Builder&, Node&)> apply;
};

/// Whether a typed node is one that a kernel of an earlier revision could get wrong.
using RevisionTest = std::function<bool(const Builder& types, const Node& node)>;

/// A change to an operator's catalogue form, which only some of its nodes may need.
struct Revision {
  std::string change;  ///< For the catalogue: what a kernel of this revision must also do.
  RevisionTest is_needed;
};

/// Who computes an operator.
enum class Execution : std::uint8_t {
  kernel,    ///< A backend, through a kernel or through the decomposition.
  lowered,   ///< Nobody: the decomposition replaces the node at load. For old forms and aliases.
  view,      ///< Nobody: the first output is the first input's memory under another shape.
  contents,  ///< The core, from the contents that the rule gives, which needs only the input's shape.
  core,      ///< The core, on whole values: control flow, sequences and optionals.
};

struct Definition {
  std::string domain;
  std::string name;
  std::int64_t since_version = 1;
  /// The first revision of the catalogue form: 1, or for a plugin's operator its since-version.
  std::int64_t revision = 1;
  std::string plugin;  ///< Empty for a built-in operator.
  /// What a kernel may rely on, beyond ONNX's specification: above all, the resolved facts.
  std::string form;
  std::vector<Revision> later_revisions;  ///< Oldest first.

  Signature signature;
  std::vector<AttributeSchema> attributes;
  std::vector<Upgrade> upgrades;  ///< Oldest first.
  /// Validates what the schema cannot, and infers. With none, the decomposition gives the shapes.
  ShapeRule rule;
  Decomposition decomposition;
  /// With none, the operator is differentiated through its decomposition.
  Gradient gradient;

  Execution execution = Execution::kernel;
  bool is_data_dependent = false;  ///< Its kernel sizes the outputs that the rule cannot.
  bool is_random = false;
  bool is_stateful = false;
  /// A convolution, a matmul or attention: a backend that takes it is worth splitting a composite for.
  bool is_heavy = false;
  /// Nobody asked for its plugin, so a model's function of the same name wins.
  bool yields_to_functions = false;

  /// The oldest revision whose kernels can run a typed node.
  std::int64_t revision_for(const Builder& types, const Node& node) const;
  /// Whether a kernel or sparse form that names the revision `written_for` may get a node that needs `needed`.
  bool is_served_by(std::int64_t written_for, std::int64_t needed) const {
    return plugin.empty() ? written_for >= needed : written_for == needed;
  }
  /// Whether running the node does more than make its outputs.
  bool has_effects() const;
  /// Whether the same inputs always give the same outputs, and nothing else happens.
  bool is_pure() const { return !is_random && !has_effects(); }
};

/// Fills in a Definition, one clause at a time.
class Define {
 public:
  explicit Define(Definition& definition) : definition_(definition) {}

  /// An attribute with a default, which also gives its kind.
  Define& attribute(std::string name, Attribute fallback);
  /// A string that is one of these words, and by default the first.
  Define& choice(std::string name, std::vector<std::string> words);
  Define& optional(std::string name, tenon_attribute_kind kind);
  Define& required(std::string name, tenon_attribute_kind kind);

  Define& upgrade(std::int64_t before, std::function<void(Builder&, Node&)> apply);
  /// The common upgrade: before that opset, this input was an attribute of integers or floats. A single
  /// float takes the first input's element type.
  Define& was_attribute(std::int64_t before, std::string name, std::size_t input);
  Define& rule(ShapeRule shape_rule);
  Define& decomposition(Decomposition decompose);
  /// An old form or an alias, which is always replaced at load.
  Define& lowered(Decomposition decompose);

  Define& form(std::string text);
  /// Adds the next revision of the form.
  Define& revision(std::string change, RevisionTest is_needed);
  Define& execution(Execution who);
  Define& data_dependent();
  Define& random();
  Define& heavy();

 private:
  Definition& definition_;
};

/// For an operator whose signature has gained the 6-bit floats, which a kernel of revision 1 has never heard of.
Define with_float6_revision(Define definition);

}  // namespace tenon
