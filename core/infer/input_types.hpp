// Turns the declared types of a model's inputs into symbolic ones.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/infer/static_inferer.hpp"

namespace tenon {

/// Adds a symbol for each named dimension, or for each axis if the variant makes no assumptions.
std::vector<ValueType> feed_types(const Graph& model, const std::map<std::string, DimRange>& dims,
                                  const Variant& variant, SymbolTable& symbols);

}  // namespace tenon
