// Parses and prints the operands of an operator.
#include "core/ops/signature.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <initializer_list>
#include <utility>

#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

constexpr std::uint64_t bits_for(std::initializer_list<DType> types) {
  std::uint64_t bits = 0;
  for (const DType dtype : types) {
    bits |= std::uint64_t{1} << static_cast<unsigned>(dtype);
  }
  return bits;
}

/// The types up to int2. A class never gains members, since a plugin's signature promises only those that it knew.
constexpr std::uint64_t any_type = (bits_for({DType::int2}) << 1U) - bits_for({DType::float32});
constexpr std::uint64_t floats = bits_for({DType::float16, DType::bfloat16, DType::float32, DType::float64});
constexpr std::uint64_t signed_integers = bits_for({DType::int8, DType::int16, DType::int32, DType::int64});
constexpr std::uint64_t unsigned_integers = bits_for({DType::uint8, DType::uint16, DType::uint32, DType::uint64});

/// A class comes before those that it contains.
constexpr std::array<std::pair<std::string_view, std::uint64_t>, 8> classes{{
    {"any", any_type},
    {"number", floats | signed_integers | unsigned_integers},
    {"float", floats},
    {"int", signed_integers | unsigned_integers},
    {"signed", signed_integers},
    {"unsigned", unsigned_integers},
    {"float8", bits_for({DType::float8_e4m3fn, DType::float8_e4m3fnuz, DType::float8_e5m2, DType::float8_e5m2fnuz})},
    {"float6", bits_for({DType::float6_e2m3, DType::float6_e3m2})},
}};

/// The types that a word names, or none.
std::uint64_t types_named(std::string_view word) {
  for (const auto& [name, bits] : classes) {
    if (name == word) {
      return bits;
    }
  }
  const std::optional<DType> dtype = dtype_from_name(word);
  return dtype ? bits_for({*dtype}) : 0;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  Signature signature() {
    Signature result{.text = std::string(text_)};
    if (!take("->")) {
      result.inputs = operands(true);
      expect("->");
    }
    if (!is_at_end() && peek_word() != "where") {
      result.outputs = operands(false);
    }
    if (take("where")) {
      do {
        bind_variable(result);
      } while (take(","));
    }
    if (!is_at_end()) {
      fail("expected \",\", \"where\" or the end");
    }
    require_bound(result.inputs);
    require_bound(result.outputs);
    return result;
  }

 private:
  std::vector<Operand> operands(bool are_inputs) {
    std::vector<Operand> list;
    do {
      if (!list.empty() && list.back().is_variadic) {
        fail("only the last operand may be variadic");
      }
      Operand& operand = list.emplace_back();
      operand.name = word("an operand's name");
      read_marks(operand, are_inputs);
      expect(":");
      read_type(operand);
    } while (take(","));
    return list;
  }

  void read_marks(Operand& operand, bool is_input) {
    while (true) {
      if (take("?")) {
        operand.is_optional = true;
      } else if (take("...")) {
        operand.is_variadic = true;
      } else if (is_input && take("!")) {
        operand.is_read_by_rule = true;
      } else if (is_input && take("&")) {
        operand.is_mutated = true;
      } else {
        return;
      }
    }
  }

  void read_type(Operand& operand) {
    if (take("seq<")) {
      operand.holds = Operand::Holds::sequence;
    } else if (take("map<")) {
      operand.holds = Operand::Holds::map;
    } else if (take("maps<")) {
      operand.holds = Operand::Holds::map_sequence;
    } else if (take("value<")) {
      operand.holds = Operand::Holds::anything;
    }
    if (types_named(peek_word()) == 0) {
      operand.variable = word("a type");
    } else {
      operand.types = types();
    }
    if (operand.holds != Operand::Holds::tensor) {
      expect(">");
    }
  }

  DTypeSet types() {
    DTypeSet set;
    do {
      const std::uint64_t named = types_named(peek_word());
      if (named == 0) {
        fail("expected an element type or a class");
      }
      word("a type");
      set.bits |= named;
    } while (take("|"));
    return set;
  }

  void bind_variable(Signature& result) {
    const std::string_view variable = word("a variable");
    expect(":");
    const DTypeSet set = types();
    for (std::vector<Operand>* list : {&result.inputs, &result.outputs}) {
      for (Operand& operand : *list) {
        if (operand.variable == variable) {
          operand.types = set;
        }
      }
    }
  }

  void require_bound(const std::vector<Operand>& list) const {
    for (const Operand& operand : list) {
      if (operand.types.bits == 0) {
        invalid("signature \"{}\": \"{}\" is neither a type nor a variable of the where part", text_, operand.variable);
      }
    }
  }

  bool is_at_end() {
    position_ = std::min(text_.find_first_not_of(" \t\n", position_), text_.size());
    return position_ == text_.size();
  }

  std::string_view peek_word() {
    if (is_at_end()) {
      return {};
    }
    const std::string_view rest = text_.substr(position_);
    const auto is_word_letter = [](char letter) {
      return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || (letter >= '0' && letter <= '9') ||
             letter == '_';
    };
    return {rest.begin(), std::find_if_not(rest.begin(), rest.end(), is_word_letter)};
  }

  std::string_view word(std::string_view what) {
    const std::string_view found = peek_word();
    if (found.empty()) {
      fail(fmt::format("expected {}", what));
    }
    position_ += found.size();
    return found;
  }

  bool take(std::string_view token) {
    if (is_at_end() || !text_.substr(position_).starts_with(token)) {
      return false;
    }
    position_ += token.size();
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) {
      fail(fmt::format("expected \"{}\"", token));
    }
  }

  [[noreturn]] void fail(std::string_view reason) {
    const std::string place = is_at_end() ? "the end" : fmt::format("\"{}\"", text_.substr(position_));
    invalid("signature \"{}\": {}, at {}", text_, reason, place);
  }

  std::string_view text_;
  std::size_t position_ = 0;
};

const Operand* operand_at(const std::vector<Operand>& list, std::size_t position) {
  if (position < list.size()) {
    return &list[position];
  }
  return !list.empty() && list.back().is_variadic ? &list.back() : nullptr;
}

}  // namespace

std::optional<DType> DTypeSet::only() const {
  return std::has_single_bit(bits) ? dtype_from_number(std::countr_zero(bits)) : std::nullopt;
}

std::string DTypeSet::to_string() const {
  std::string text;
  std::uint64_t left = bits;
  const auto name_if_present = [&](std::string_view name, std::uint64_t members) {
    if ((left & members) == members) {
      text += text.empty() ? "" : "|";
      text += name;
      left &= ~members;
    }
  };
  for (const auto& [name, members] : classes) {
    name_if_present(name, members);
  }
  for (std::int64_t number = 1; const std::optional<DType> dtype = dtype_from_number(number); ++number) {
    name_if_present(name_of(*dtype), bits_for({*dtype}));
  }
  return text;
}

Signature Signature::parse(std::string_view text) { return Parser(text).signature(); }

const Operand* Signature::input(std::size_t position) const { return operand_at(inputs, position); }

const Operand* Signature::output(std::size_t position) const { return operand_at(outputs, position); }

}  // namespace tenon
