// Counts a model's nodes and finds its unknown operators.
#include "core/onnx/survey.hpp"

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/graph/limit_checks.hpp"
#include "core/graph/remedies.hpp"
#include "core/graph/suggestion.hpp"
#include "core/onnx/unknown_operators.hpp"
#include "shape_inference/fail.hpp"

namespace tenon::onnx {
namespace {

struct UnknownOperator {
  Target target;
  std::string_view first_node;
  std::size_t uses = 0;
};

/// Why the operator may be unknown, as the end of a sentence.
std::string hint(const Target& target, const OpRegistry& registry) {
  if (const Definition* later = registry.find(target.domain, target.op)) {
    return fmt::format("; it needs opset {}, and the model imports {}", later->since_version, target.opset);
  }
  if (std::optional<std::string> explanation = explain_missing(target.domain, target.op, registry)) {
    return *explanation;
  }
  std::vector<std::string> names;
  const Definition* namesake = nullptr;
  for (const Definition& definition : registry.definitions()) {
    if (definition.domain == target.domain) {
      names.push_back(definition.name);
    } else if (definition.name == target.op && namesake == nullptr) {
      namesake = &definition;
    }
  }
  if (names.empty()) {
    return fmt::format("; no plugin that is loaded defines this domain, so name one {}", how_to_add_plugin());
  }
  if (namesake != nullptr) {
    return fmt::format("; an operator of this name is in the domain {}",
                       namesake->domain.empty() ? "ai.onnx" : namesake->domain);
  }
  if (explain_missing(std::nullopt, target.op, registry)) {
    return "; an operator of this name is in another domain";
  }
  return suggestion(target.op, names);
}

class Survey {
 public:
  Survey(const Resolver& resolver, const Limits& limits) : resolver_(resolver), limits_(limits) {}

  /// The number of nodes that these become.
  std::size_t visit(std::span<const onnx_NodeProto* const> nodes, const Opsets& opsets, std::size_t depth) {
    check_nesting(depth, limits_);
    std::size_t count = 0;
    for (const auto* node : nodes) {
      count += 1 + visit_inside(node, opsets, depth);
      check_node_count(count, limits_);
    }
    return count;
  }

  void refuse_unknown_operators() const {
    if (unknown_.empty()) {
      return;
    }
    Error fault(Status::unsupported,
                fmt::format("the model uses {} unknown operator{}:", unknown_.size(), unknown_.size() > 1 ? "s" : ""));
    for (const auto& [key, unknown] : unknown_) {
      const Target& target = unknown.target;
      std::string line = fmt::format("{} of domain {}", target.op, target.domain.empty() ? "ai.onnx" : target.domain);
      if (!unknown.first_node.empty()) {
        line += fmt::format(", in node \"{}\"", unknown.first_node);
        line += unknown.uses > 1 ? fmt::format(" and {} more", unknown.uses - 1) : "";
      }
      fault = with_detail(fault, line + hint(target, resolver_.registry()));
    }
    throw Error(fault);
  }

 private:
  std::size_t visit_inside(const onnx_NodeProto* node, const Opsets& opsets, std::size_t depth) {
    const Target target = resolver_.resolve(node, opsets);
    if (target.kind == Target::Kind::unknown) {
      const UnknownOperator first{target, text(onnx_NodeProto_name(node))};
      ++unknown_.try_emplace({target.domain, target.op}, first).first->second.uses;
    }
    std::size_t count = target.kind == Target::Kind::call ? visit_function(target, depth + 1) : 0;
    if (target.has_subgraphs() || target.kind == Target::Kind::call) {
      for (const auto* attribute : repeated(onnx_NodeProto_attribute, node)) {
        if (const onnx_GraphProto* graph = onnx_AttributeProto_g(attribute)) {
          count += visit(repeated(onnx_GraphProto_node, graph), opsets, depth + 1);
        }
      }
    }
    return count;
  }

  std::size_t visit_function(const Target& target, std::size_t depth) {
    const Function& function = *target.function;
    const auto [entry, is_new] = function_sizes_.try_emplace(&function);
    std::optional<std::size_t>& size = entry->second;
    if (is_new) {
      size = visit(repeated(onnx_FunctionProto_node, function.proto), function.opsets, depth);
    }
    if (!size) {
      invalid("the function \"{}\" of domain \"{}\" is recursive, which ONNX forbids", target.op, target.domain);
    }
    return *size;
  }

  const Resolver& resolver_;
  const Limits& limits_;
  /// Empty while the function is being visited.
  std::map<const Function*, std::optional<std::size_t>> function_sizes_;
  std::map<std::pair<std::string_view, std::string_view>, UnknownOperator> unknown_;
};

}  // namespace

void survey(const onnx_GraphProto* graph, const Resolver& resolver, const Limits& limits) {
  Survey walk(resolver, limits);
  walk.visit(repeated(onnx_GraphProto_node, graph), resolver.model_opsets(), 0);
  walk.refuse_unknown_operators();
}

}  // namespace tenon::onnx
