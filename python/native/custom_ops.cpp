// Operators whose shape rule, kernel and gradient are Python functions. tenon/_custom_ops.py has the user's side.
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include <algorithm>
#include <map>

#include "core/memory/storage.hpp"
#include "core/ops/app_operators.hpp"
#include "core/ops/gradients/backward.hpp"
#include "python/native/bridge.hpp"
#include "python/native/callbacks.hpp"
#include "shape_inference/fail.hpp"

namespace tenon::python {
namespace {

/// A gradient node's first inputs are this many seeds. No Python parameter can have the name.
constexpr const char* seed_count = "seed count";

nb::object attribute_values(const Attribute& attribute) {
  if (const auto* tensors = attribute.values<ConstantPtr>()) {
    std::vector<Tensor> copies;
    for (const ConstantPtr& constant : *tensors) {
      copies.push_back(TensorAccess::of(constant).clone());
    }
    return nb::cast(copies);
  }
  if (const auto* texts = attribute.values<std::string>()) {
    return nb::cast(*texts);
  }
  const auto* floats = attribute.values<float>();
  return floats != nullptr ? nb::cast(*floats) : nb::cast(*attribute.values<std::int64_t>());
}

/// Each as a list, even if it is a single value.
nb::dict attribute_lists(const Attributes& attributes) {
  nb::dict lists;
  for (const auto& [name, attribute] : attributes) {
    lists[nb::cast(name)] = attribute_values(attribute);
  }
  return lists;
}

/// What the rule is shown of each input: its sizes, or its elements if the signature marks it with `!`.
std::vector<std::optional<std::vector<Dim>>> rule_arguments(const Signature& signature, const Rule& rule) {
  std::vector<std::optional<std::vector<Dim>>> arguments(rule.input_count());
  for (std::size_t input = 0; input < arguments.size(); ++input) {
    if (rule.has_input(input)) {
      arguments[input] = signature.input(input)->is_read_by_rule ? rule.values(input) : rule.shape(input);
    }
  }
  return arguments;
}

void infer_in_python(nb::handle operation, const Signature& signature, Rule& rule) {
  // A size that is nothing depends on data.
  using Shapes = std::vector<std::vector<std::optional<Dim>>>;
  using Requirements = std::vector<std::pair<Condition, std::string>>;
  const auto arguments = rule_arguments(signature, rule);
  std::optional<std::pair<Shapes, Requirements>> answer;
  call_python([&] {
    answer = nb::cast<decltype(answer)>(operation.attr("infer")(arguments, attribute_lists(rule.attributes())));
  });
  if (!answer) {
    throw CannotTell();
  }
  for (const auto& [condition, text] : answer->second) {
    rule.require(condition, text);
  }
  for (std::size_t output = 0; output < answer->first.size(); ++output) {
    tenon::Shape shape;
    for (const std::optional<Dim>& size : answer->first[output]) {
      shape.push_back(size ? *size : rule.unknown());
      rule.require_at_least("each size of an output", shape.back(), 0);
    }
    rule.set_shape(output, std::move(shape));
  }
}

/// Tensors are copied both ways, since Python may keep or write to any array that it has seen.
AppOperator::Compute method_as_kernel(nb::handle operation, const char* method) {
  return [operation, method](const Attributes& attributes, std::span<const Value> inputs) {
    std::vector<Value> copies;
    for (const Value& input : inputs) {
      copies.push_back(input.is_tensor() ? input.tensor().clone() : Value());
    }
    std::vector<Tensor> results;
    call_python([&] {
      results = nb::cast<std::vector<Tensor>>(operation.attr(method)(copies, attribute_lists(attributes)));
      std::ranges::transform(results, results.begin(), &Tensor::clone);
    });
    return results;
  };
}

void infer_gradients(Rule& rule) {
  std::size_t output = 0;
  for (std::size_t input = rule.attributes().integer(seed_count); input < rule.input_count(); ++input) {
    if (rule.has_input(input) && carries_gradient(rule.dtype(input))) {
      rule.set_type(output++, {.dtype = rule.dtype(input), .shape = rule.type(input).shape});
    }
  }
}

/// The gradient is one more operator. It takes the seeds and the inputs, and has an output for each input of floats.
Gradient gradient_by(nb::handle operation, const Definition& forward) {
  Definition definition{.domain = forward.domain,
                        .name = forward.name + "Gradient",
                        .plugin = forward.plugin,
                        .signature = Signature::parse("values...?: any -> gradients...: any"),
                        .attributes = forward.attributes,
                        .rule = infer_gradients};
  definition.attributes.push_back({.name = seed_count, .kind = TENON_ATTRIBUTE_INT, .is_required = true});
  const Definition* added = add_app_operator(std::move(definition), method_as_kernel(operation, "differentiate"));
  return [added](Backward& backward) {
    Builder& builder = backward.builder();
    const Node& node = backward.node();
    const auto has_floats = [&](ValueId value) { return value != no_value && carries_gradient(builder.dtype(value)); };
    Node call{.domain = added->domain, .op = added->name, .attributes = node.attributes, .definition = added};
    call.attributes.set(seed_count, std::ssize(node.outputs));
    for (std::size_t output = 0; output < node.outputs.size(); ++output) {
      call.inputs.push_back(has_floats(node.outputs[output]) ? backward.seed(output).id() : no_value);
    }
    call.inputs.insert(call.inputs.end(), node.inputs.begin(), node.inputs.end());
    const std::vector<ValueId> gradients = builder.add(std::move(call), std::ranges::count_if(node.inputs, has_floats));
    auto next = gradients.begin();
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      if (has_floats(node.inputs[input])) {
        backward.give(input, {builder, *next++});
      }
    }
  };
}

/// `attributes` gives each one's kind, and whether it is required.
void define_operator(nb::handle operation, const std::string& domain, const std::string& name,
                     const std::string& signature,
                     const std::map<std::string, std::pair<tenon_attribute_kind, bool>>& attributes,
                     bool has_gradient) {
  Definition definition{.domain = domain, .name = name, .plugin = "Python", .signature = Signature::parse(signature)};
  for (const auto& [key, schema] : attributes) {
    definition.attributes.push_back({.name = key, .kind = schema.first, .is_required = schema.second});
  }
  definition.rule = [operation, parsed = definition.signature](Rule& rule) {
    infer_in_python(operation, parsed, rule);
  };
  allow_callbacks();
  operation.inc_ref();  // Definitions are never freed.
  if (has_gradient) {
    definition.gradient = gradient_by(operation, definition);
  }
  add_app_operator(std::move(definition), method_as_kernel(operation, "run"));
}

/// Each input's and each output's name, type variable and element types as bits, and whether it is variadic, is read by
/// the rule, and is other than a tensor that is only read.
nb::tuple parse_signature(const std::string& text) {
  const auto rows = [](const std::vector<Operand>& operands) {
    nb::list described;
    for (const Operand& each : operands) {
      described.append(nb::make_tuple(each.name, each.variable, each.types.bits, each.is_variadic, each.is_read_by_rule,
                                      each.holds != Operand::Holds::tensor || each.is_mutated));
    }
    return described;
  };
  const Signature signature = Signature::parse(text);
  return nb::make_tuple(rows(signature.inputs), rows(signature.outputs));
}

void bind_sizes(nb::module_& module) {
  using Binary = Dim (*)(const Dim&, const Dim&);
  const std::map<std::string, Binary> operations{{"add", tenon::operator+ },
                                                  {"subtract", tenon::operator- },
                                                   {"multiply", tenon::operator* },
                                                    {"floor_divide", floor_divide},
                                                    {"modulo", modulo},
                                                    {"min", tenon::min},
                                                    {"max", tenon::max}};
  nb::class_<Dim> size(module, "Dim");
  size.def(nb::init_implicit<std::int64_t>())
      .def("__str__", &Dim::to_string)
      .def("number", [](const Dim& self) { return self.is_constant() ? std::optional(self.constant()) : std::nullopt; })
      .def("equal", [](const Dim& left, const Dim& right) { return equal(left, right); })
      .def("at_most", [](const Dim& left, const Dim& right) { return at_most(left, right); });
  for (const auto& [name, operation] : operations) {
    size.def(name.c_str(), operation);
  }
  nb::class_<Condition>(module, "Condition")
      .def("__str__", &Condition::to_string)
      .def("either", [](const Condition& first, const Condition& second) { return either(first, second); })
      .def("decide", [](const Condition& self) {
        const Truth truth = self.decide();
        return truth == Truth::cannot_tell ? std::nullopt : std::optional(truth == Truth::yes);
      });
}

}  // namespace

void bind_custom_ops(nb::module_& module) {
  bind_sizes(module);
  module.def("parse_signature", parse_signature);
  module.def("define_operator", define_operator);
}

}  // namespace tenon::python
