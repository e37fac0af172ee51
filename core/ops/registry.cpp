// Keeps operator definitions, and finds the one that serves an opset.
#include "core/ops/registry.hpp"

#include <ranges>

#include "core/ops/app_operators.hpp"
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
  const bool is_defaulted = opset == 0 && domain.empty();
  const std::int64_t limit = is_defaulted ? default_opset : opset;
  const Definition* newest = nullptr;
  const Definition* oldest = nullptr;
  const auto [first, last] = by_name_.equal_range(name);
  for (const auto& [key, candidate] : std::ranges::subrange(first, last)) {
    if (candidate->domain != domain) {
      continue;
    }
    const std::int64_t since = candidate->since_version;
    if ((limit == 0 || since <= limit) && (newest == nullptr || since > newest->since_version)) {
      newest = candidate;
    }
    if (oldest == nullptr || since < oldest->since_version) {
      oldest = candidate;
    }
  }
  // The app's own operator, like a model's function, wins over one that nobody asked for.
  if (oldest == nullptr || oldest->yields_to_functions) {
    const Definition* of_app = find_app_definition(domain, name);
    return of_app != nullptr ? of_app : newest;
  }
  return newest == nullptr && is_defaulted ? oldest : newest;
}

}  // namespace tenon
