// Reads a formula, which is one or more expressions, separated by `;`, whose last is the result:
//
//   Op<name=value, ...>#2(a, b)   a node, here with two outputs that are both results; a value is 1, 0.5, word or [1,2]
//   com.microsoft.Op(a)           a node of another domain
//   a=EXPRESSION, then a          a name for a value;  !a  makes it a result too
//   x[n,3,h]   @[4,3]   @+[4]     an input, a random constant and a positive one, of the trial's floating type
//   x:int64[n]   @:int8[4]        the same of another type, whose integers are 0 or 1 (to 100 for 8 bits)
//   x[n]*8+-100                   an input whose floats are scaled and then shifted
//   {1,-2}   {0.5,2}   {1}:int32  a list of int64, of float32 and of a named type
//   0.5   _                       a floating scalar, and an omitted input
//
// A letter as a size is open in an input, and stands for its number anywhere else.
#pragma once

#include <map>

#include "cli/plugin_check/trial.hpp"

namespace tenon::cli {

using NamedSizes = std::map<char, std::int64_t>;

struct ParsedFormula {
  Graph graph;
  /// By input.
  std::vector<Distribution> distributions;
  /// The letters that it uses as sizes.
  std::string size_names;
  /// Whether the graph holds only for the given sizes, and only for the given floating type.
  bool has_fixed_sizes = false;
  bool has_floating_type = false;
};

ParsedFormula parse_formula(std::string_view text, DType floating, const NamedSizes& sizes);

}  // namespace tenon::cli
