// Infers If and SequenceMap, and hands Loop and Scan on.
#include "core/infer/subgraphs.hpp"

#include <algorithm>
#include <utility>

#include "core/infer/flow/boundary.hpp"
#include "core/infer/flow/iteration.hpp"
#include "shape_inference/rules/flow/sequences.hpp"

namespace tenon {
namespace {

/// Leaves the subgraphs in the order of these names.
void arrange_subgraphs(Node& node, std::initializer_list<std::string_view> names) {
  for (const Subgraph& subgraph : node.subgraphs) {
    if (std::ranges::find(names, subgraph.name) == names.end()) {
      invalid("has no attribute \"{}\" that holds a graph", subgraph.name);
    }
  }
  std::vector<Subgraph> arranged;
  for (const std::string_view name : names) {
    const auto found = std::ranges::find(node.subgraphs, name, &Subgraph::name);
    if (found == node.subgraphs.end()) {
      invalid("attribute {} is required, but missing", name);
    }
    arranged.push_back(*found);
  }
  node.subgraphs = std::move(arranged);
}

std::vector<ValueType> infer_if(Boundary& boundary, Rule& rule, Node& node) {
  rules::require_single(rule, "cond", 0);
  const std::optional<Dim> condition = rules::single_value(rule.type(0));
  std::vector<TypedBody> possible;
  std::optional<Error> first_fault;
  for (Subgraph& branch : node.subgraphs) {
    boundary.require_arity(branch, 0, node.outputs.size());
    if (condition && proves(equal(*condition, branch.name == "then_branch" ? 0 : 1))) {
      branch.fault = Error(Status::failed, branch.name + " is taken, though inference ruled it out");
      continue;
    }
    TypedBody body = boundary.infer(branch, {});
    body.store_in(branch);
    if (!body.fault) {
      possible.push_back(std::move(body));
    } else if (!first_fault) {
      first_fault = body.fault;
    }
  }
  if (possible.empty()) {
    throw Error(first_fault.value());
  }

  // A node whose contents are known does not run, so they pass only from a branch that cannot fail a check.
  const bool keeps_contents = possible.size() == 1 && !first_fault && possible.front().graph->checks.empty();
  std::vector<ValueType> results;
  for (std::size_t output = 0; output < node.outputs.size(); ++output) {
    ValueType type = possible.front().outputs[output];
    if (possible.size() > 1) {
      type = boundary.joined(fmt::format("output {}", output), type, possible.back().outputs[output]);
    }
    if (!keeps_contents) {
      type.contents.reset();
    }
    results.push_back(boundary.exported(std::move(type)));
  }
  return results;
}

std::vector<ValueType> infer_sequence_map(Boundary& boundary, Rule& rule, Node& node) {
  Subgraph& subgraph = node.subgraphs.front();
  boundary.require_arity(subgraph, rule.input_count(), node.outputs.size());
  std::optional<Dim> length;
  std::vector<ValueType> inputs;
  for (std::size_t input = 0; input < rule.input_count(); ++input) {
    const ValueType& type = rule.type(input);
    if (type.is_optional || type.has_maps()) {
      invalid("input {} must be a tensor or a sequence of tensors, got {}", input, type.to_string());
    }
    if (type.length) {
      length = length ? rule.require_equal("the lengths of the sequences", *length, *type.length) : *type.length;
    }
    inputs.push_back(type.is_sequence ? rules::member_type(rule, type) : type);
  }
  const TypedBody body = boundary.infer(subgraph, std::move(inputs));
  if (body.fault && length && proves(at_least(*length, 1))) {
    throw Error(*body.fault);
  }
  body.store_in(subgraph);

  std::vector<ValueType> results;
  for (std::size_t output = 0; output < node.outputs.size(); ++output) {
    const ValueType member = body.fault ? declared_result(subgraph, output) : body.outputs[output];
    if (!member.is_tensor()) {
      invalid("output {} of body must be a tensor, got {}", output, member.to_string());
    }
    results.push_back(
        boundary.exported({.dtype = member.dtype, .shape = member.shape, .is_sequence = true, .length = length}));
  }
  return results;
}

}  // namespace

void infer_subgraphs(const Inference& inference, Node& node, std::span<const ValueType* const> inputs,
                     RuleResult& result) {
  Boundary boundary(inference, node, inputs);
  Rule rule(boundary.operands(), node.attributes, boundary, result);
  std::vector<ValueType> outputs;
  if (node.is("If")) {
    arrange_subgraphs(node, {"then_branch", "else_branch"});
    outputs = infer_if(boundary, rule, node);
  } else if (node.is("Loop") || node.is("Scan") || node.is("SequenceMap")) {
    arrange_subgraphs(node, {"body"});
    const auto infer_body = node.is("Loop") ? infer_loop : node.is("Scan") ? infer_scan : infer_sequence_map;
    outputs = infer_body(boundary, rule, node);
  } else {
    arrange_subgraphs(node, {});
  }
  outputs.resize(node.outputs.size());
  result.outputs = std::move(outputs);
}

}  // namespace tenon
