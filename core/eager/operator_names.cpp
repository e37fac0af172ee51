#include "core/eager/operator_names.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "core/graph/remedies.hpp"
#include "core/graph/suggestion.hpp"
#include "core/onnx/unknown_operators.hpp"
#include "core/ops/app_operators.hpp"

namespace tenon {
namespace {

std::string full_name(const Definition& definition) {
  return definition.domain.empty() ? definition.name : fmt::format("{}.{}", definition.domain, definition.name);
}

std::vector<const Definition*> app_definitions_named(std::string_view name) {
  std::vector<const Definition*> found = app_definitions();
  std::erase_if(found, [&](const Definition* each) { return each->name != name && full_name(*each) != name; });
  return found;
}

/// What to do about a name that is not defined, as the end of a sentence.
std::string hint(std::string_view name, const std::string& nearest, const OpRegistry& registry) {
  if (name == "Constant") {
    return "; make an array of the elements instead";
  }
  const std::size_t dot = name.rfind('.');
  std::optional<std::string_view> domain;
  if (dot != std::string_view::npos) {
    domain = name.substr(0, dot) == "ai.onnx" ? "" : name.substr(0, dot);
  }
  if (std::optional<std::string> explanation =
          onnx::explain_missing(domain, domain ? name.substr(dot + 1) : name, registry)) {
    return *explanation;
  }
  return fmt::format("{} operator that is not built in needs its plugin, named {}",
                     nearest.empty() ? "; an" : nearest + " An", how_to_add_plugin());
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
    if (definition.plugin != contrib_plugin && (standard == nullptr || standard->plugin == contrib_plugin ||
                                                is_standard == (standard->since_version <= default_opset))) {
      by_name_[definition.name].push_back(&definition);
    }
  }
  // The contrib plugin gets the bare names that are left.
  for (const Definition& definition : registry.definitions()) {
    if (definition.plugin == contrib_plugin) {
      by_name_.try_emplace(definition.name, std::vector{registry.find(definition.domain, definition.name)});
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
  const bool may_be_apps = known == by_name_.end() || known->second.front()->yields_to_functions ||
                           app_operator_of(known->second.front()) != nullptr;
  const std::vector<const Definition*> of_app =
      may_be_apps ? app_definitions_named(name) : std::vector<const Definition*>();
  const std::vector<const Definition*>& candidates = known != by_name_.end() && of_app.empty() ? known->second : of_app;
  if (candidates.empty()) {
    std::vector<std::string> names;
    std::ranges::transform(by_name_, std::back_inserter(names), [](const auto& entry) { return entry.first; });
    std::ranges::sort(names);
    unsupported("no operator is named \"{}\"{}", name, hint(name, suggestion(name, names), registry_));
  }
  if (candidates.size() > 1) {
    std::vector<std::string> names;
    std::ranges::transform(candidates, std::back_inserter(names), [](const auto* each) { return full_name(*each); });
    invalid("\"{}\" may be {}; give the name with its domain", name, fmt::join(names, " or "));
  }
  const Definition& newest = *candidates.front();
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
  for (const Definition* definition : app_definitions()) {
    names.insert(full_name(*definition));
  }
  return {names.begin(), names.end()};
}

}  // namespace tenon
