// Recognises composite operators that an exporter has spelled out.
#pragma once

#include <functional>
#include <optional>

#include "core/ops/builder.hpp"
#include "core/passes/formula_reader.hpp"

namespace tenon {

struct Recognised {
  std::vector<std::size_t> members;
  /// The one value that the members make for others.
  ValueId result = no_value;
  /// Writes the same with the composite, as the last node.
  std::function<ValueId(Builder&)> write;
};

/// Each tries the node with this number as the heart of its formula.
using Pattern = std::function<std::optional<Recognised>(FormulaReader reader, std::size_t number)>;

/// Around an Erf or a Tanh, with the factors in any order.
std::optional<Recognised> recognise_gelu(FormulaReader reader, std::size_t number);
/// LayerNormalization or RMSNormalization, around a Sqrt.
std::optional<Recognised> recognise_normalization(FormulaReader reader, std::size_t number);

}  // namespace tenon
