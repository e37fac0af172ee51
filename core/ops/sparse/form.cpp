#include "core/ops/sparse/form.hpp"

#include <algorithm>

#include "core/ops/registry.hpp"

namespace tenon {

bool can_be_sparse(DType dtype) {
  // float8_e8m0 has no zero.
  const bool is_number = is_integer(dtype) || (is_float(dtype) && dtype != DType::float8_e8m0);
  return dtype == DType::boolean || (is_number && bits_of(dtype) >= 8);
}

Integers SparseNode::fact(std::string_view name) const {
  const auto found = std::ranges::find(node.facts, name, &Fact::name);
  if (found == node.facts.end()) {
    failed("the rule of {} resolves no {}", node.op, name);
  }
  return constants_of(found->values).value();
}

std::vector<ValueId> SparseNode::add(std::string op, std::vector<ValueId> operands, std::size_t output_count,
                                     Attributes attributes) const {
  return builder.add({.domain = sparse_domain,
                      .op = std::move(op),
                      .inputs = std::move(operands),
                      .attributes = std::move(attributes)},
                     output_count);
}

void OpRegistry::add(SparseForm form) {
  std::string op = form.op;
  sparse_forms_.emplace(std::move(op), std::make_shared<const SparseForm>(std::move(form)));
}

std::vector<const SparseForm*> OpRegistry::sparse_forms(const Node& node) const {
  const Definition& definition = *node.definition;
  std::vector<const SparseForm*> forms;
  const auto [first, last] = sparse_forms_.equal_range(definition.name);
  for (auto entry = first; entry != last; ++entry) {
    const SparseForm& form = *entry->second;
    const bool fits = form.plugin.empty() || definition.is_served_by(form.revision, node.revision);
    if (fits && form.domain == definition.domain) {
      forms.push_back(&form);
    }
  }
  std::ranges::stable_partition(forms, [](const SparseForm* form) { return !form->plugin.empty(); });
  return forms;
}

}  // namespace tenon
