// Turns a formula into trials. A formula is one or more expressions, separated by `;`, whose last is the result:
//
//   Op<name=value, ...>#2(a, b)   a node, here with two outputs that are both results; a value is 1, 0.5, word or [1,2]
//   a=EXPRESSION, then a          a name for a value;  !a  makes it a result too
//   x[n,3,h]   @[4,3]   @+[4]     an input, a random constant and a positive one, of the trial's floating type
//   x:int64[n]   @:int8[4]        the same of another type, whose integers are 0 or 1 (to 100 for 8 bits)
//   {1,-2}   {0.5,2}   0.5   _    an int64 list, a float32 list, a floating scalar, an omitted input
#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>

#include "cli/plugin_check/trial.hpp"

namespace tenon::cli {
namespace {

/// The sizes of n, h, w and k in each feed.
constexpr std::array<std::array<std::int64_t, 4>, 5> size_sets{
    {{3, 7, 5, 13}, {2, 19, 33, 67}, {1, 1, 1, 1}, {0, 7, 5, 13}, {1, 8, 16, 0}}};
constexpr std::string_view size_names = "nhwk";

int highest_integer(DType dtype) { return bits_of(dtype) == 8 ? 100 : 1; }

class FormulaParser {
 public:
  FormulaParser(std::string_view text, DType floating) : rest_(text), floating_(floating) {}

  Graph parse() {
    ValueId result = expression();
    while (accept(';')) {
      result = expression();
    }
    add_result(result);
    return std::move(graph_);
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

  static Integers integers(const std::vector<std::string>& words) {
    Integers values(words.size());
    std::ranges::transform(words, values.begin(), [](const std::string& text) { return std::stoll(text); });
    return values;
  }

  ValueId constant(ConstantPtr elements) { return graph_.add_value({}, ValueType::of(std::move(elements))); }

  void add_result(ValueId value) {
    if (std::ranges::find(graph_.outputs, value) == graph_.outputs.end()) {
      graph_.outputs.push_back(value);
    }
  }

  DType dtype() { return accept(':') ? dtype_from_name(word()).value_or(DType::none) : floating_; }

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
      return constant(Constant::from_doubles(floating_, {}, std::array{std::stod(name)}));
    }
    if (std::isupper(name[0]) != 0) {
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
    return constant(Constant::from_doubles(std::ranges::any_of(words, is_real) ? DType::float32 : DType::int64,
                                           {std::ssize(words)}, values));
  }

  ValueId random_constant() {
    const bool is_positive = accept('+');
    const DType type = dtype();
    accept('[');
    const ConstantPtr drawn = random_elements(type, integers(words_until(']')), random_, 0, highest_integer(type));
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
    }
    return add_input(graph_, type, std::move(shape));
  }

  Attribute attribute() {
    if (accept('[')) {
      return integers(words_until(']'));
    }
    const std::string text = word();
    if (!is_number(text)) {
      return text;
    }
    return is_real(text) ? Attribute(std::stof(text)) : Attribute(std::int64_t{std::stoll(text)});
  }

  ValueId node(const std::string& op) {
    Node made{.name = fmt::format("{}{}", op, node_count_++), .op = op};
    for (bool has_more = accept('<'); has_more; has_more = accept(',')) {
      const std::string name = word();
      accept('=');
      made.attributes.set(name, attribute());
    }
    accept('>');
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
  Random random_{1};
  Graph graph_;
  int node_count_ = 0;
  std::map<std::string, ValueId> names_;
};

Feed feed_for(const Graph& graph, const std::array<std::int64_t, 4>& sizes, Random& random) {
  Feed feed;
  for (const ValueId input : graph.inputs) {
    const DeclaredType& declared = *graph.values[input].declared;
    Integers shape;
    for (const DeclaredSize& size : declared.shape.value_or(std::vector<DeclaredSize>())) {
      shape.push_back(size.number ? *size.number : sizes.at(size_names.find(size.label)));
    }
    feed.emplace_back(as_tensor(random_elements(declared.dtype, shape, random, 0, highest_integer(declared.dtype))));
  }
  return feed;
}

}  // namespace

std::vector<Trial> trials_from(const Formula& formula) {
  std::vector<Trial> trials;
  Random random(2);
  for (const DType floating : {DType::float32, DType::float16, DType::bfloat16, DType::float64}) {
    Trial& trial = trials.emplace_back(Trial{std::string(formula.text), FormulaParser(formula.text, floating).parse()});
    for (const auto& sizes : size_sets) {
      trial.feeds.push_back(feed_for(trial.graph, sizes, random));
    }
  }
  return trials;
}

}  // namespace tenon::cli
