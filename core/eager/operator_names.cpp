#include "core/eager/operator_names.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "core/graph/suggestion.hpp"

namespace tenon {
namespace {

std::string full_name(const Definition& definition) {
  return definition.domain.empty() ? definition.name : fmt::format("{}.{}", definition.domain, definition.name);
}

/// What to do about a name that is not defined, as the end of a sentence.
std::string hint(std::string_view name, const std::string& nearest, const OpRegistry& registry) {
  if (name == "Constant") {
    return "; make an array of the elements instead";
  }
  const bool lacks_contrib = registry.find("com.microsoft", "BiasGelu") == nullptr;
  return fmt::format("{} operator that is not standard needs its plugin{}", nearest.empty() ? "; an" : nearest + " An",
                     lacks_contrib ? ", such as ort-contrib" : "");
}

}  // namespace

OperatorNames::OperatorNames(const OpRegistry& registry) : registry_(registry) {
  for (const Definition& definition : registry.definitions()) {
    if (registry.find(definition.domain, definition.name) != &definition) {
      continue;
    }
    const bool is_standard = definition.domain.empty();
    by_name_[is_standard ? "ai.onnx." + definition.name : full_name(definition)] = {&definition};
    const Definition* standard = registry.find("", definition.name);
    if (standard == nullptr || is_standard == (standard->since_version <= default_opset)) {
      by_name_[definition.name].push_back(&definition);
    }
  }
  // An operator that ONNX added later does not take a bare name away from a plugin.
  for (const Definition& definition : registry.definitions()) {
    if (definition.domain.empty()) {
      by_name_.try_emplace(definition.name, std::vector{registry.find("", definition.name)});
    }
  }
}

const Definition& OperatorNames::find(std::string_view name, std::int64_t version) const {
  const auto known = by_name_.find(name);
  if (known == by_name_.end()) {
    std::vector<std::string> names;
    std::ranges::transform(by_name_, std::back_inserter(names), [](const auto& entry) { return entry.first; });
    std::ranges::sort(names);
    unsupported("no operator is named \"{}\"{}", name, hint(name, suggestion(name, names), registry_));
  }
  if (known->second.size() > 1) {
    std::vector<std::string> names;
    std::ranges::transform(known->second, std::back_inserter(names), [](const auto* each) { return full_name(*each); });
    invalid("\"{}\" may be {}; give the name with its domain", name, fmt::join(names, " or "));
  }
  const Definition& newest = *known->second.front();
  if (version == 0) {
    return newest;
  }
  const bool is_known = version > 0 && (!newest.domain.empty() || version <= latest_opset);
  const Definition* definition = is_known ? registry_.find(newest.domain, newest.name, version) : nullptr;
  if (definition == nullptr) {
    unsupported("the operator {} is not defined at version {}", name, version);
  }
  return *definition;
}

std::vector<std::string> OperatorNames::all() const {
  std::set<std::string> names;
  for (const Definition& definition : registry_.definitions()) {
    names.insert(full_name(definition));
  }
  return {names.begin(), names.end()};
}

}  // namespace tenon
