#include "core/infer/subgraphs.hpp"

namespace tenon {

void infer_subgraphs(const Inference& /*inference*/, Node& node, std::span<const ValueType* const> /*inputs*/,
                     RuleResult& /*result*/) {
  unsupported("{} has subgraphs, which this build cannot infer", node.op);
}

}  // namespace tenon
