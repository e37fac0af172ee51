#include "core/infer/input_types.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "core/graph/suggestion.hpp"

namespace tenon {
namespace {

/// Python's keywords, and the functions that expressions call.
constexpr std::array<std::string_view, 38> reserved_words{
    "False",    "None",   "True",  "and",  "as",     "assert",   "async",   "await",    "break", "class",
    "continue", "def",    "del",   "elif", "else",   "except",   "finally", "for",      "from",  "global",
    "if",       "import", "in",    "is",   "lambda", "nonlocal", "not",     "or",       "pass",  "raise",
    "return",   "try",    "while", "with", "yield",  "min",      "max",     "broadcast"};

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// The nearest Python identifier: "past + seq" gives past_seq.
std::string identifier_for(std::string_view text) {
  std::string name;
  bool skipped = false;
  for (const char letter : text) {
    if (is_digit(letter) || letter == '_' || (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z')) {
      name += skipped && !name.empty() ? "_" : "";
      name += letter;
      skipped = false;
    } else {
      skipped = true;
    }
  }
  if (name.empty() || is_digit(name.front())) {
    return "dim_" + name;
  }
  return std::ranges::find(reserved_words, name) != reserved_words.end() ? name + "_" : name;
}

class InputTyper {
 public:
  InputTyper(const Graph& model, const std::map<std::string, DimRange>& dims, bool shares_names, SymbolTable& symbols)
      : dims_(dims), shares_names_(shares_names), symbols_(symbols) {
    for (const ValueId input : model.inputs) {
      const std::shared_ptr<const DeclaredType>& declared = model.values[input].declared;
      for (const DeclaredSize& size : declared && declared->shape ? *declared->shape : std::vector<DeclaredSize>()) {
        labels_.insert(size.label);
      }
    }
  }

  ValueType type_of(const GraphValue& input) {
    if (!input.declared || input.declared->dtype == DType::none) {
      if (input.type.constant) {
        return ValueType::tensor(input.type.dtype, input.type.shape);
      }
      invalid("input \"{}\" has no element type", input.name);
    }
    const DeclaredType& declared = *input.declared;
    ValueType type{declared.dtype, std::nullopt, declared.is_sequence, declared.is_optional, declared.key_dtype};
    if (!declared.shape) {
      return type;
    }
    Shape shape;
    for (const DeclaredSize& size : *declared.shape) {
      if (size.number && *size.number > largest_size) {
        invalid("input \"{}\" has a size of {}, and the most is {}", input.name, *size.number, largest_size);
      }
      if (size.number) {
        shape.emplace_back(*size.number);
      } else if (type.is_tensor()) {
        shape.push_back(symbol_for(size.label, fmt::format("{}_{}", input.name, shape.size())));
      } else if (type.is_sequence) {
        shape.emplace_back(-1);
      } else {
        return type;  // An optional may be absent, and could then bind no symbol.
      }
    }
    type.shape = std::move(shape);
    return type;
  }

  void require_dims_used() const {
    for (const auto& [name, range] : dims_) {
      if (!labels_.contains(name) && !names_.contains(name)) {
        const std::vector<std::string> known(names_.begin(), names_.end());
        invalid("no input has a dimension named \"{}\"{}", name, suggestion(name, known));
      }
    }
  }

 private:
  Dim symbol_for(const std::string& label, const std::string& fallback_name) {
    const auto earlier = by_label_.find(label);
    if (shares_names_ && earlier != by_label_.end()) {
      return earlier->second;
    }
    Symbol symbol{symbols_.count++, unique_name(label, identifier_for(label.empty() ? fallback_name : label))};
    const std::string& shared_name = earlier != by_label_.end() ? earlier->second.symbol()->name : symbol.name;
    for (const std::string& name : {label, shared_name}) {
      if (const auto range = dims_.find(name); range != dims_.end()) {
        symbol.range = {range->second.low, std::min(range->second.high, largest_size)};
      }
    }
    if (symbol.range.low < 0 || symbol.range.low > symbol.range.high) {
      invalid("dimension {} cannot range from {} to {}", symbol.name, symbol.range.low, symbol.range.high);
    }
    const Dim size(std::move(symbol));
    symbols_.inputs.push_back({size, label});
    if (!label.empty()) {
      by_label_.emplace(label, size);
    }
    return size;
  }

  /// An alias never takes a name that the file uses for something else.
  std::string unique_name(const std::string& label, const std::string& wanted) {
    std::string name = wanted;
    int& suffix = last_suffixes_.try_emplace(wanted, 1).first->second;
    while (names_.contains(name) || (name != label && labels_.contains(name))) {
      name = fmt::format("{}_{}", wanted, ++suffix);
    }
    names_.insert(name);
    return name;
  }

  const std::map<std::string, DimRange>& dims_;
  bool shares_names_;
  SymbolTable& symbols_;
  std::set<std::string> labels_;
  std::set<std::string> names_;
  std::map<std::string, int> last_suffixes_;
  std::map<std::string, Dim> by_label_;
};

std::vector<InputDimension> locate_dimensions(const Graph& model, std::span<const ValueType> types,
                                              const SymbolTable& symbols) {
  std::vector<InputDimension> dimensions(symbols.inputs.size());
  for (std::size_t input = 0; input < types.size(); ++input) {
    const std::optional<Shape>& shape = types[input].shape;
    for (std::size_t axis = 0; shape && axis < shape->size(); ++axis) {
      if (const Symbol* symbol = (*shape)[axis].symbol()) {
        const std::string& label = symbols.inputs[symbol->id].label;
        dimensions[symbol->id].axes.push_back({model.values[model.inputs[input]].name, axis});
        dimensions[symbol->id].is_alias = !label.empty() && label != symbol->name;
      }
    }
  }
  return dimensions;
}

}  // namespace

std::vector<ValueType> feed_types(const Graph& model, const std::map<std::string, DimRange>& dims,
                                  const Variant& variant, SymbolTable& symbols) {
  InputTyper typer(model, dims, variant.makes_assumptions, symbols);
  std::vector<ValueType> types;
  types.reserve(model.inputs.size());
  for (const ValueId input : model.inputs) {
    types.push_back(typer.type_of(model.values[input]));
  }
  typer.require_dims_used();
  symbols.input_dimensions =
      std::make_shared<const std::vector<InputDimension>>(locate_dimensions(model, types, symbols));
  return types;
}

}  // namespace tenon
