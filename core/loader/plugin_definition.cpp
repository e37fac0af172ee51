// Reads a plugin's schema, and wraps its validator, shape rule and decomposition.
#include "core/loader/plugin_definition.hpp"

#include <algorithm>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "core/loader/abi_tables.hpp"
#include "core/loader/builder_view.hpp"
#include "core/loader/rule_view.hpp"
#include "core/loader/views.hpp"
#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

/// The views of one side of a node.
class OperandViews {
 public:
  void add(const ValueType& type, ValueId value) { pointers_.push_back(&views_.emplace_back(type, value)); }
  void omit() { pointers_.push_back(nullptr); }
  const std::vector<const tenon_tensor*>& pointers() const { return pointers_; }

 private:
  std::deque<TensorView> views_;
  std::vector<const tenon_tensor*> pointers_;
};

/// The element type that the signature gives an output, or none.
DType settled_dtype(const Signature& signature, std::size_t position, std::span<const tenon_tensor* const> inputs) {
  const Operand& output = *signature.output(position);
  for (std::size_t input = 0; input < inputs.size() && !output.variable.empty(); ++input) {
    if (inputs[input] != nullptr && signature.input(input)->variable == output.variable) {
      return static_cast<DType>(inputs[input]->dtype);
    }
  }
  return output.types.only().value_or(DType::none);
}

/// The type with its contents as a constant, where they are numbers, so that a plugin can read them.
ValueType with_constant(ValueType type) {
  if (!type.constant && type.contents && type.shape) {
    const auto shape = constants_of(*type.shape);
    const auto elements = constants_of(*type.contents);
    if (shape && elements) {
      type.constant = Constant::from_integers(type.dtype, *shape, *elements);
    }
  }
  return type;
}

bool has_every_rank(const tenon_node& node) {
  return std::all_of(node.inputs, node.inputs + node.input_count,
                     [](const tenon_tensor* input) { return input == nullptr || input->rank != TENON_UNKNOWN; });
}

/// A plugin's callbacks, with the schema that they are run against.
class PluginOperator {
 public:
  PluginOperator(const tenon_definition& table, Definition schema, const tenon_host& host)
      : table_(table), schema_(std::move(schema)), host_(host) {}

  void infer(Rule& rule) const {
    OperandViews inputs;
    bool has_values = true;
    for (std::size_t input = 0; input < rule.input_count(); ++input) {
      if (!rule.has_input(input)) {
        inputs.omit();
        continue;
      }
      ValueType type = rule.type(input);
      if (schema_.signature.input(input)->is_read_by_rule) {
        has_values = has_values && (type.constant || rule.has_values(input));
        type = with_constant(std::move(type));
      }
      inputs.add(type, input);
    }
    const OperandViews outputs = unsized_outputs(inputs, std::vector<ValueId>(rule.output_count(), 0));
    const Node node{
        .domain = schema_.domain, .op = schema_.name, .attributes = rule.attributes(), .definition = &schema_};
    const NodeView view(node, {}, inputs.pointers(), outputs.pointers(), &host_);

    validate(view);
    if (table_.infer != nullptr) {
      if (!has_values || !has_every_rank(view)) {
        throw CannotTell();
      }
      run_plugin_rule(table_, schema_, view, rule);
    }
  }

  std::vector<ValueId> decompose(Builder& builder, const Node& node) const {
    OperandViews inputs;
    for (const ValueId input : node.inputs) {
      if (input != no_value) {
        inputs.add(with_constant(builder.type(input)), input);
      } else {
        inputs.omit();
      }
    }
    const OperandViews outputs = unsized_outputs(inputs, node.outputs);
    NodeView view(node, {}, inputs.pointers(), outputs.pointers(), &host_);
    view.revision = schema_.revision;
    if (table_.infer == nullptr) {
      validate(view);
    }

    BuilderView built(builder, node.outputs);
    try {
      call_plugin([&](tenon_error* error) { return table_.decompose(table_.user, &view, &built, error); });
    } catch (const Error& fault) {
      if (fault.status() == Status::unsupported && (built.could_not_tell() || !has_every_rank(view))) {
        throw CannotTell();
      }
      throw;
    }
    std::vector<ValueId> results;
    for (std::size_t output = 0; output < node.outputs.size(); ++output) {
      results.push_back(built.replacement(node.outputs[output]));
      if (view.outputs[output] == nullptr) {
        continue;
      }
      if (results.back() == no_value) {
        failed("the decomposition of plugin \"{}\" did not replace output {}", schema_.plugin, output);
      }
      if (const DType dtype = builder.dtype(results.back()); !allows_output(schema_.signature, view, output, dtype)) {
        failed("the decomposition of plugin \"{}\" gave output {} the element type {}, which the signature rules out",
               schema_.plugin, output, dtype);
      }
    }
    return results;
  }

 private:
  OperandViews unsized_outputs(const OperandViews& inputs, std::span<const ValueId> values) const {
    OperandViews outputs;
    for (std::size_t output = 0; output < values.size(); ++output) {
      if (values[output] != no_value) {
        outputs.add({.dtype = settled_dtype(schema_.signature, output, inputs.pointers())}, values[output]);
      } else {
        outputs.omit();
      }
    }
    return outputs;
  }

  void validate(const tenon_node& node) const {
    if (table_.validate != nullptr) {
      call_plugin([&](tenon_error* error) { return table_.validate(table_.user, &node, error); });
    }
  }

  tenon_definition table_;
  Definition schema_;
  const tenon_host& host_;
};

AttributeSchema attribute_schema(const tenon_attribute* entry) {
  const tenon_attribute table = copy_attribute_table(entry);
  AttributeSchema schema{.name = table.name, .kind = table.kind};
  const bool is_optional = schema.name.ends_with('?');
  if (is_optional) {
    schema.name.pop_back();
  }
  if (table.count > 0) {
    schema.fallback = attribute_from_abi(table);
  }
  schema.is_required = table.count == 0 && !is_optional;
  return schema;
}

void check_signature(const Signature& signature, const tenon_definition& table) {
  for (const std::vector<Operand>* side : {&signature.inputs, &signature.outputs}) {
    for (const Operand& operand : *side) {
      if (operand.holds != Operand::Holds::tensor) {
        unsupported("operand {} must be a tensor, since plugins see no sequences, maps or optionals", operand.name);
      }
    }
  }
  for (const Operand& output : signature.outputs) {
    const bool follows_input =
        !output.variable.empty() &&
        std::ranges::find(signature.inputs, output.variable, &Operand::variable) != signature.inputs.end();
    if (!follows_input && !output.types.only() && table.infer == nullptr && table.decompose == nullptr) {
      invalid("nothing settles the element type of output {}: it needs one in the signature, or a rule", output.name);
    }
  }
}

Definition read_schema(const tenon_definition& table, const std::string& plugin) {
  require_slots("tenon_definition", {{"signature", table.signature}});
  if (table.since_version < 1) {
    invalid("since_version must be at least 1, got {}", table.since_version);
  }
  Definition schema{
      .domain = domain_from_abi(table.domain),
      .name = table.name,
      .since_version = table.since_version,
      .revision = table.since_version,
      .plugin = plugin,
      .form = text_from_abi(table.description),
      .signature = Signature::parse(table.signature),
      .is_data_dependent =
          (table.flags & TENON_OP_DATA_DEPENDENT) != 0 || (table.infer == nullptr && table.decompose == nullptr),
      .is_random = (table.flags & TENON_OP_RANDOM) != 0,
      .is_stateful = (table.flags & TENON_OP_STATEFUL) != 0,
  };
  check_signature(schema.signature, table);
  for (const auto* entry : array_from_abi("tenon_definition", "attributes", table.attributes, table.attribute_count)) {
    AttributeSchema attribute = attribute_schema(entry);
    if (std::ranges::find(schema.attributes, attribute.name, &AttributeSchema::name) != schema.attributes.end()) {
      invalid("attribute \"{}\" is listed twice", attribute.name);
    }
    schema.attributes.push_back(std::move(attribute));
  }
  return schema;
}

}  // namespace

Definition definition_from_abi(const tenon_definition* table, const std::string& plugin, const tenon_host& host) {
  const tenon_definition copy = copy_table("tenon_definition", table, &tenon_definition::signature);
  require_slots("tenon_definition", {{"name", copy.name}});
  try {
    Definition definition = read_schema(copy, plugin);
    const auto callbacks = std::make_shared<const PluginOperator>(copy, definition, host);
    if (copy.infer != nullptr || copy.decompose == nullptr) {
      definition.rule = [callbacks](Rule& rule) { callbacks->infer(rule); };
    }
    if (copy.decompose != nullptr) {
      definition.decomposition = [callbacks](Builder& builder, const Node& node) {
        return callbacks->decompose(builder, node);
      };
    }
    return definition;
  } catch (const Error& fault) {
    throw located(fmt::format("operator {}", copy.name), fault);
  }
}

}  // namespace tenon
