// Operators that the app defines while it runs, as Python's `custom_op` does.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "core/ops/definition.hpp"
#include "tenon/tensor.hpp"

namespace tenon {

/// It belongs to the process, so every runtime has it, one that has already started too. The core runs it on the host.
struct AppOperator {
  /// Gives at least one tensor for each of the node's outputs. An omitted input is nothing. Any thread may call it.
  using Compute = std::function<std::vector<Tensor>(const Attributes&, std::span<const Value> inputs)>;

  Definition definition;
  Compute compute;
  const AppOperator* older = nullptr;
};

/// It hides any older one of the same name. Neither is ever freed, so what was compiled with the older keeps it.
const Definition* add_app_operator(Definition definition, AppOperator::Compute compute);

/// The newest of each name.
std::vector<const Definition*> app_definitions();
const Definition* find_app_definition(std::string_view domain, std::string_view name);
/// Null unless the definition is that of an app's operator.
const AppOperator* app_operator_of(const Definition* definition);
/// Whether the app could define the name anew, so that a node has to remember which definition it means.
bool is_replaceable(const Definition* definition);

}  // namespace tenon
