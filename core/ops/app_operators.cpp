// The list only grows at its head, so readers need no lock, and a fork cannot catch one held.
#include "core/ops/app_operators.hpp"

#include <atomic>

namespace tenon {
namespace {

constinit std::atomic<const AppOperator*> newest_app_operator = nullptr;

template <typename Test>
const AppOperator* newest_app_operator_that(const Test& passes) {
  const AppOperator* entry = newest_app_operator;
  while (entry != nullptr && !passes(entry->definition)) {
    entry = entry->older;
  }
  return entry;
}

}  // namespace

const Definition* add_app_operator(Definition definition, AppOperator::Compute compute) {
  definition.execution = Execution::core;
  auto* added = new AppOperator{std::move(definition), std::move(compute)};
  while (!newest_app_operator.compare_exchange_weak(added->older, added)) {
  }
  return &added->definition;
}

std::vector<const Definition*> app_definitions() {
  std::vector<const Definition*> definitions;
  for (const AppOperator* entry = newest_app_operator; entry != nullptr; entry = entry->older) {
    if (find_app_definition(entry->definition.domain, entry->definition.name) == &entry->definition) {
      definitions.push_back(&entry->definition);
    }
  }
  return definitions;
}

const Definition* find_app_definition(std::string_view domain, std::string_view name) {
  const AppOperator* found =
      newest_app_operator_that([&](const Definition& each) { return each.name == name && each.domain == domain; });
  return found != nullptr ? &found->definition : nullptr;
}

const AppOperator* app_operator_of(const Definition* definition) {
  return newest_app_operator_that([&](const Definition& each) { return &each == definition; });
}

bool is_replaceable(const Definition* definition) {
  return definition != nullptr && (definition->yields_to_functions || app_operator_of(definition) != nullptr);
}

}  // namespace tenon
