#include "cli/plugin_check/formula_parser.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>

namespace tenon::cli {
namespace {

Distribution usual_distribution(DType dtype) { return {.highest_integer = bits_of(dtype) == 8 ? 100 : 1}; }

class FormulaParser {
 public:
  FormulaParser(std::string_view text, DType floating, const NamedSizes& sizes)
      : rest_(text), floating_(floating), sizes_(sizes) {}

  ParsedFormula parse() {
    ValueId result = expression();
    while (accept(';')) {
      result = expression();
    }
    add_result(result);
    return std::move(parsed_);
  }

 private:
  bool accept(char letter) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
    const bool is_next = rest_.starts_with(letter);
    rest_.remove_prefix(is_next ? 1 : 0);
    return is_next;
  }

  std::string word() {
    accept(' ');
    const auto end = std::ranges::find_if(rest_, [](char letter) {
      return std::isalnum(letter) == 0 && letter != '_' && letter != '.' && letter != '-';
    });
    std::string found(rest_.begin(), end);
    rest_.remove_prefix(found.size());
    return found;
  }

  std::vector<std::string> words_until(char closer) {
    std::vector<std::string> words;
    for (; !accept(closer); accept(',')) {
      if (words.emplace_back(word()).empty()) {
        failed("a formula is cut short or misspelt at \"{}\"", rest_);
      }
    }
    return words;
  }

  static bool is_number(const std::string& text) { return std::isdigit(text[0]) != 0 || text[0] == '-'; }
  static bool is_real(const std::string& text) { return text.find('.') != std::string::npos; }

  bool is_size(const std::string& text) const { return text.size() == 1 && sizes_.contains(text[0]); }

  std::int64_t integer(const std::string& text) {
    if (!is_size(text)) {
      return std::stoll(text);
    }
    parsed_.has_fixed_sizes = true;
    parsed_.size_names += text;
    return sizes_.at(text[0]);
  }

  Integers integers(const std::vector<std::string>& words) {
    Integers values(words.size());
    std::ranges::transform(words, values.begin(), [&](const std::string& text) { return integer(text); });
    return values;
  }

  ValueId constant(ConstantPtr elements) { return graph_.add_value({}, ValueType::of(std::move(elements))); }

  void add_result(ValueId value) {
    if (std::ranges::find(graph_.outputs, value) == graph_.outputs.end()) {
      graph_.outputs.push_back(value);
    }
  }

  DType floating() {
    parsed_.has_floating_type = true;
    return floating_;
  }

  DType dtype() { return accept(':') ? dtype_from_name(word()).value_or(DType::none) : floating(); }

  ValueId expression() {
    if (accept('!')) {
      const ValueId value = expression();
      add_result(value);
      return value;
    }
    if (accept('@')) {
      return random_constant();
    }
    if (accept('{')) {
      return list();
    }
    const std::string name = word();
    if (name == "_") {
      return no_value;
    }
    if (is_number(name)) {
      return constant(Constant::from_doubles(floating(), {}, std::array{std::stod(name)}));
    }
    if (std::isupper(name[0]) != 0 || name.find('.') != std::string::npos) {
      return node(name);
    }
    if (!names_.contains(name) || rest_.starts_with('[') || rest_.starts_with(':')) {
      const ValueId value = accept('=') ? expression() : input();
      names_[name] = value;
    }
    return names_.at(name);
  }

  ValueId list() {
    const std::vector<std::string> words = words_until('}');
    std::vector<double> values(words.size());
    std::ranges::transform(words, values.begin(), [](const std::string& text) { return std::stod(text); });
    const DType usual = std::ranges::any_of(words, is_real) ? DType::float32 : DType::int64;
    return constant(Constant::from_doubles(rest_.starts_with(':') ? dtype() : usual, {std::ssize(words)}, values));
  }

  ValueId random_constant() {
    const bool is_positive = accept('+');
    const DType type = dtype();
    accept('[');
    const ConstantPtr drawn = random_elements(type, integers(words_until(']')), random_, usual_distribution(type));
    std::vector<double> values = drawn->doubles();
    for (double& value : values) {
      // Small weights keep a deep region's values, and so its rounding, in bounds.
      value = is_positive ? std::abs(value) / 4 + 0.25 : (is_float(type) ? value / 4 : value);
    }
    return constant(Constant::from_doubles(type, drawn->shape(), values));
  }

  ValueId input() {
    const DType type = dtype();
    accept('[');
    std::vector<DeclaredSize> shape;
    for (const std::string& size : words_until(']')) {
      shape.push_back(is_number(size) ? DeclaredSize{std::stoll(size)} : DeclaredSize{std::nullopt, size});
      parsed_.size_names += is_number(size) ? "" : size;
    }
    Distribution& distribution = parsed_.distributions.emplace_back(usual_distribution(type));
    distribution.scale = accept('*') ? std::stod(word()) : 1;
    distribution.offset = accept('+') ? std::stod(word()) : 0;
    return add_input(graph_, type, std::move(shape));
  }

  Attribute attribute() {
    if (accept('[')) {
      return integers(words_until(']'));
    }
    const std::string text = word();
    if (!is_number(text) && !is_size(text)) {
      return text;
    }
    return is_real(text) ? Attribute(std::stof(text)) : Attribute(integer(text));
  }

  ValueId node(const std::string& full_name) {
    const std::size_t dot = full_name.rfind('.');
    const std::string op = full_name.substr(dot + 1);
    Node made{.name = fmt::format("{}{}", op, node_count_++),
              .domain = dot != std::string::npos ? full_name.substr(0, dot) : "",
              .op = op};
    for (const bool has_attributes = accept('<'); has_attributes && !accept('>'); accept(',')) {
      const std::string name = word();
      if (!accept('=')) {
        failed("a formula lacks an attribute's value at \"{}\"", rest_);
      }
      made.attributes.set(name, attribute());
    }
    const int output_count = accept('#') ? std::stoi(word()) : 1;
    for (bool has_more = accept('('); has_more; has_more = accept(',')) {
      made.inputs.push_back(expression());
    }
    accept(')');
    for (int output = 0; output < output_count; ++output) {
      made.outputs.push_back(graph_.add_value(fmt::format("{}.{}", made.name, output)));
      if (output > 0) {
        add_result(made.outputs.back());
      }
    }
    return graph_.nodes.emplace_back(std::move(made)).output();
  }

  std::string_view rest_;
  DType floating_;
  const NamedSizes& sizes_;
  Random random_{1};
  ParsedFormula parsed_;
  Graph& graph_ = parsed_.graph;
  int node_count_ = 0;
  std::map<std::string, ValueId> names_;
};

}  // namespace

ParsedFormula parse_formula(std::string_view text, DType floating, const NamedSizes& sizes) {
  return FormulaParser(text, floating, sizes).parse();
}

}  // namespace tenon::cli
