// An operator's operands and their element types, written as one line of text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/dtype.hpp"

namespace tenon {

struct DTypeSet {
  std::uint64_t bits = 0;

  bool contains(DType dtype) const { return ((bits >> static_cast<unsigned>(dtype)) & 1U) != 0; }
  /// The one type in the set, if it has just one.
  std::optional<DType> only() const;
  /// In the words of a signature, with classes where they fit.
  std::string to_string() const;
};

struct Operand {
  enum class Holds : std::uint8_t { tensor, sequence, map, map_sequence, anything };

  std::string name;
  std::string variable;  ///< Operands with the same variable have the same element type.
  DTypeSet types;
  Holds holds = Holds::tensor;
  bool is_optional = false;
  bool is_variadic = false;
  bool is_read_by_rule = false;
  bool is_mutated = false;
};

/// Parsed from text such as "x: T, bias?: T, axes?!: int64 -> y: T where T: float|int32, U: any".
///
/// A type is an element type, a class, several of those joined by |, or a variable from the `where` part.
/// The classes are float (16, b16, 32 and 64 bits), float8 (the four with a mantissa), float6, signed, unsigned and
/// int (8 to 64 bits), number (float and int), and any (all but float6). `seq<T>` is a sequence of tensors,
/// `map<T>` a map to values of T, `maps<T>` a sequence of those, and `value<T>` any value, an optional too. After a
/// name, ? is optional, ... is one or more (...? is any number), ! lets the rule read the input's values, and & lets
/// the kernel write to the input.
struct Signature {
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::string text;

  /// Throws an Error that says where the text is at fault.
  static Signature parse(std::string_view text);

  /// The operand that a position falls under, which for a variadic one may be past its own; else null.
  const Operand* input(std::size_t position) const;
  const Operand* output(std::size_t position) const;
};

}  // namespace tenon
