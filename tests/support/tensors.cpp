// Parses, prints, draws and compares tensors.
#include "tests/support/tensors.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <random>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "tenon/map.hpp"
#include "tests/support/elements.hpp"
#include "tests/support/onnx_text.hpp"

namespace tenon::testing {
namespace {

class ValueReader {
 public:
  explicit ValueReader(std::string_view text) : stream_(std::string(text)) {}

  Value whole() {
    Value result;
    if (const std::string first = word(); first == "seq") {
      result = tensors();
    } else if (first == "map" || first == "maps") {
      const std::vector<Tensor> parts = tensors();
      require(parts.size() == 2, "keys and values");
      result = first == "map" ? Value(Map::from(parts[0], parts[1])) : MapSequence::from_rows(parts[0], parts[1]);
    } else if (first != "nothing") {
      result = tensor(first);
    }
    require(next() == EOF, "the end");
    return result;
  }

 private:
  std::vector<Tensor> tensors() {
    std::vector<Tensor> members;
    list('(', ')', [&] { members.push_back(tensor(word())); });
    return members;
  }

  Tensor tensor(const std::string& type_name) {
    const DType dtype = dtype_named(type_name);
    std::vector<std::int64_t> shape;
    if (next() == '[') {
      list('[', ']', [&] { shape.push_back(std::stoll(word())); });
    }
    std::vector<std::string> items;
    list('{', '}', [&] { items.push_back(word()); });
    if (dtype == DType::string) {
      return Tensor::from_strings(std::move(shape), std::move(items));
    }
    Tensor result(dtype, std::move(shape));
    require(items.size() == 1 || std::cmp_equal(items.size(), result.count()), "one element, or all of them");
    for (std::int64_t index = 0; index < result.count(); ++index) {
      set_element(result, index, number(items[static_cast<std::size_t>(index) % items.size()]));
    }
    return result;
  }

  DType dtype_named(const std::string& name) const {
    for (std::int64_t number = 1; const std::optional<DType> dtype = dtype_from_number(number); ++number) {
      if (name == name_of(*dtype) || name == onnx_name(*dtype)) {
        return *dtype;
      }
    }
    require(false, "an element type");
    return DType::none;
  }

  Number number(const std::string& item) const {
    if (item == "true" || item == "false") {
      return item == "true" ? 1 : 0;
    }
    std::size_t used = 0;
    const Number parsed = std::stold(item, &used);
    require(used == item.size(), "commas between numbers");
    return parsed;
  }

  template <typename Read>
  void list(char open, char close, const Read& read_item) {
    require(take(open), {&open, 1});
    while (!take(close)) {
      read_item();
      require(take(',') || next() == close, "a comma");
    }
  }

  std::string word() {
    std::string text;
    if (next() == '"') {
      stream_ >> std::quoted(text);
      return text;
    }
    while (std::isalnum(stream_.peek()) != 0 || std::string_view("+-._").find(peeked()) != std::string_view::npos) {
      text += static_cast<char>(stream_.get());
    }
    require(!text.empty(), "a word or a number");
    return text;
  }

  char peeked() { return static_cast<char>(stream_.peek()); }
  int next() { return (stream_ >> std::ws).peek(); }
  bool take(char sign) { return next() == sign && stream_.ignore(); }

  void require(bool holds, std::string_view expected) const {
    if (!holds) {
      throw std::logic_error(fmt::format("cannot read {}: expected {}", stream_.str(), expected));
    }
  }

  std::istringstream stream_;
};

std::string element_text(const Tensor& tensor, std::int64_t index) {
  if (tensor.dtype() == DType::string) {
    return fmt::format("{:?}", tensor.string(index));
  }
  const Number number = element(tensor, index);
  if (!is_float(tensor.dtype())) {
    return fmt::format("{:.0f}", number);
  }
  return tensor.dtype() == DType::float64 ? fmt::format("{}", static_cast<double>(number))
                                          : fmt::format("{}", static_cast<float>(number));
}

bool is_close(Number actual, Number expected, Tolerance tolerance) {
  if (!std::isfinite(actual) || !std::isfinite(expected)) {
    return actual == expected || (std::isnan(actual) && std::isnan(expected));
  }
  return std::abs(actual - expected) <= tolerance.absolute + tolerance.relative * std::abs(expected);
}

std::string tensor_difference(const Tensor& actual, const Tensor& expected, std::optional<Tolerance> tolerance) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return fmt::format("got {}, expected {}", to_text(actual), to_text(expected));
  }
  const Tolerance allowed = tolerance && is_float(expected.dtype()) ? *tolerance : Tolerance::of(expected.dtype());
  const std::int64_t count = expected.count();
  for (std::int64_t index = 0; index < count; ++index) {
    const bool agrees = expected.dtype() == DType::string
                            ? actual.string(index) == expected.string(index)
                            : is_close(element(actual, index), element(expected, index), allowed);
    if (!agrees) {
      return fmt::format("element {} is {}, expected {}, in {}", index, element_text(actual, index),
                         element_text(expected, index), to_text(actual));
    }
  }
  return {};
}

}  // namespace

Tensor tensor(std::string_view text) { return value(text).tensor(); }

Value value(std::string_view text) { return ValueReader(text).whole(); }

std::string to_text(const Value& value) {
  constexpr std::int64_t most_shown = 64;
  if (value.is_nothing()) {
    return "nothing";
  }
  if (value.is_map()) {
    return "map(" + to_text(value.map().keys()) + ", " + to_text(value.map().values()) + ")";
  }
  std::string items;
  if (value.is_map_sequence()) {
    for (std::size_t index = 0; index < value.map_sequence().size(); ++index) {
      items += (items.empty() ? "" : ", ") + to_text(value.map_sequence().at(index));
    }
    return "maps(" + items + ")";
  }
  if (value.is_sequence()) {
    for (const Tensor& member : value.sequence()) {
      items += (items.empty() ? "" : ", ") + to_text(member);
    }
    return "seq(" + items + ")";
  }
  const Tensor host = value.tensor().to_host();
  for (std::int64_t index = 0; index < std::min(host.count(), most_shown); ++index) {
    items += (index == 0 ? "" : ", ") + element_text(host, index);
  }
  return host.type_name() + " {" + items + (host.count() > most_shown ? ", ...}" : "}");
}

Tensor random_tensor(DType dtype, std::vector<std::int64_t> shape, std::uint64_t seed, double low, double high) {
  Tensor result(dtype, std::move(shape));
  if (!is_float(dtype) && !is_signed(dtype)) {
    low = std::max(low, 0.0);
  }
  // The standard fixes what an engine draws, but not what a distribution makes of it.
  std::mt19937_64 engine(seed);
  const std::int64_t count = result.count();
  for (std::int64_t index = 0; index < count; ++index) {
    const double unit = static_cast<double>(engine() >> 11U) * 0x1p-53;
    set_element(result, index, is_float(dtype) ? low + unit * (high - low) : low + std::floor(unit * (high - low + 1)));
  }
  return result;
}

Tolerance Tolerance::of(DType dtype) {
  switch (dtype) {
    case DType::float64: return {1e-9, 1e-12};
    case DType::float32: return {1e-5, 1e-6};
    case DType::float16: return {2e-3, 1e-4};
    case DType::bfloat16: return {1.6e-2, 1e-3};
    default: return {};
  }
}

std::string difference(const Value& actual, const Value& expected, std::optional<Tolerance> tolerance) {
  if (actual.is_tensor() && expected.is_tensor()) {
    return tensor_difference(actual.tensor().to_host(), expected.tensor().to_host(), tolerance);
  }
  if (actual.is_sequence() && expected.is_sequence() && actual.sequence().size() == expected.sequence().size()) {
    for (std::size_t index = 0; index < expected.sequence().size(); ++index) {
      const std::string found = difference(actual.sequence()[index], expected.sequence()[index], tolerance);
      if (!found.empty()) {
        return fmt::format("in tensor {}, {}", index, found);
      }
    }
    return {};
  }
  // Maps are only moved about, so their values must be the same to the last digit.
  const bool agrees = !actual.is_tensor() && !actual.is_sequence() && to_text(actual) == to_text(expected);
  return agrees ? "" : fmt::format("got {}, expected {}", to_text(actual), to_text(expected));
}

}  // namespace tenon::testing
