// Keeps operator definitions, and finds the one that serves an opset.
#include "core/ops/registry.hpp"

#include "core/ops/gradients/families.hpp"

namespace tenon {

OpRegistry::OpRegistry() {
  define_tensor_operators(*this);
  define_math_operators(*this);
  define_nn_operators(*this);
  define_flow_operators(*this);
  define_sparse_operators(*this);
  derivatives::of_all_operators(*this);
}

Define OpRegistry::define(std::string name, std::string_view signature, std::int64_t since_version) {
  return define_in({}, std::move(name), signature, since_version);
}

Define OpRegistry::define_in(std::string domain, std::string name, std::string_view signature,
                             std::int64_t since_version) {
  return Define(add({.domain = std::move(domain),
                     .name = std::move(name),
                     .since_version = since_version,
                     .signature = Signature::parse(signature)}));
}

Definition& OpRegistry::add(Definition definition) {
  Definition& kept = definitions_.emplace_back(std::move(definition));
  by_name_.emplace(kept.name, &kept);
  return kept;
}

void OpRegistry::set_gradient(std::string_view name, const Gradient& gradient) {
  const auto [first, last] = by_name_.equal_range(name);
  for (auto entry = first; entry != last; ++entry) {
    if (entry->second->execution != Execution::lowered) {
      entry->second->gradient = gradient;
    }
  }
}

const Definition* OpRegistry::find(std::string_view domain, std::string_view name, std::int64_t opset) const {
  const Definition* newest = nullptr;
  const auto [first, last] = by_name_.equal_range(name);
  for (auto entry = first; entry != last; ++entry) {
    const Definition* candidate = entry->second;
    const bool serves = candidate->domain == domain && (opset == 0 || candidate->since_version <= opset);
    if (serves && (newest == nullptr || candidate->since_version > newest->since_version)) {
      newest = candidate;
    }
  }
  return newest;
}

}  // namespace tenon
