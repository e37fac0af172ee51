#include "core/infer/dynamic_inferer.hpp"

#include "core/graph/limit_checks.hpp"
#include "core/infer/faults.hpp"
#include "core/infer/validate.hpp"

namespace tenon {
namespace {

class ConcreteSizes final : public RuleContext {
 public:
  Dim fresh_symbol(Interval range) override { return Dim(Symbol{next_id_++, "unknown", range}); }
  bool may_assume(const Condition& /*condition*/) override { return false; }

 private:
  std::uint32_t next_id_ = 0;
};

}  // namespace

RuleResult infer_concrete(const Graph& graph, const Node& node, std::span<const ValueType* const> inputs,
                          const Limits& limits) {
  const Definition& definition = *node.definition;
  try {
    RuleResult result;
    result.outputs = validate_operands(definition, inputs, node.outputs.size());
    ConcreteSizes context;
    Rule rule(inputs, node.attributes, context, result);
    try {
      if (definition.rule) {
        definition.rule(rule);
      }
    } catch (const CannotTell&) {
      result.is_open = true;
    }
    for (const ValueType& output : result.outputs) {
      check_rank(output.shape ? output.shape->size() : 0, limits);
    }
    for (std::size_t position = 0; position < result.outputs.size() && !definition.is_data_dependent; ++position) {
      const std::optional<Shape>& shape = result.outputs[position].shape;
      if (node.outputs[position] != no_value && !(shape && constants_of(*shape))) {
        failed("the rule leaves output {} without a size, but the operator is not data-dependent", position);
      }
    }
    return result;
  } catch (const Error& reason) {
    throw fault_at(site_of(graph, node, inputs), reason);
  }
}

}  // namespace tenon
