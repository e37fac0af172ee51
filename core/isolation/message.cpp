#include "core/isolation/message.hpp"

#include <algorithm>

#include "shape_inference/algebra/polynomial.hpp"

namespace tenon {
namespace {

using AtomKind = algebra::Atom::Kind;

/// Smaller constants go in the message, since each mapping takes whole pages and a system call.
constexpr std::size_t smallest_shared_weight = std::size_t{32} << 10U;
/// Beyond what the limit on expressions lets through, and well within the stack.
constexpr int deepest_size = 512;

enum class Elements : std::uint8_t { none, here, shared };

}  // namespace

void MessageWriter::write(const Dim& size) {
  const algebra::Terms terms = algebra::terms_of(size);
  write(terms.size());
  for (const algebra::Term& term : terms) {
    (*this)(term.coefficient, term.factors.size());
    for (const algebra::AtomPtr& factor : term.factors) {
      factor->kind == AtomKind::symbol ? (*this)(factor->kind, factor->symbol)
                                       : (*this)(factor->kind, factor->operands);
    }
  }
}

void MessageWriter::write(const ConstantPtr& constant) {
  if (!constant) {
    write(Elements::none);
    return;
  }
  const bool has_text = constant->dtype() == DType::string;
  const bool is_shared = weights_ != nullptr && !has_text && constant->byte_size() >= smallest_shared_weight;
  (*this)(is_shared ? Elements::shared : Elements::here, constant->dtype(), constant->shape());
  if (is_shared) {
    write(*blocks_.emplace_back(weights_->share(constant)));
  } else if (has_text) {
    for (const tenon_string& text : std::span(static_cast<const tenon_string*>(constant->data()), constant->count())) {
      write(std::string_view(text.data, text.length));
    }
  } else {
    bytes_.append(reinterpret_cast<const char*>(constant->unaligned_data()), constant->byte_size());
  }
}

void MessageWriter::write(const Attribute& attribute) {
  const auto write_any = [&](const auto*... lists) { ((lists != nullptr ? write(*lists) : void()), ...); };
  write(attribute.kind());
  write_any(attribute.values<std::int64_t>(), attribute.values<float>(), attribute.values<std::string>(),
            attribute.values<ConstantPtr>());
}

void MessageWriter::write(const Definition* definition) {
  (*this)(definition->domain, definition->name, definition->since_version, definition->plugin);
}

void MessageReader::refuse(std::string_view what) { failed("a message from the worker is malformed: {}", what); }

std::string_view MessageReader::take(std::size_t count) {
  if (count > bytes_.size() - position_) {
    refuse("it ends too soon");
  }
  return std::string_view(bytes_).substr(std::exchange(position_, position_ + count), count);
}

void MessageReader::read(DType& dtype) {
  const auto number = next<std::underlying_type_t<DType>>();
  dtype = dtype_from_number(number).value_or(DType::none);
  if (dtype == DType::none && number != 0) {
    refuse("an element type is unknown");
  }
}

/// A size is put together by arithmetic, which checks it and gives it its canonical form.
Dim MessageReader::read_size(int depth) {
  if (depth > deepest_size) {
    refuse("a size is nested too deeply");
  }
  Dim size;
  for (auto terms = next<std::size_t>(); terms > 0; --terms) {
    Dim term = next<std::int64_t>();
    for (auto factors = next<std::size_t>(); factors > 0; --factors) {
      term = term * read_factor(depth);
    }
    size = size + term;
  }
  return size;
}

Dim MessageReader::read_factor(int depth) {
  const auto kind = next<AtomKind>();
  if (kind == AtomKind::symbol && symbols) {
    return symbols(next<Symbol>());
  }
  using Arithmetic = Dim (*)(const Dim&, const Dim&);
  constexpr std::array<std::pair<AtomKind, Arithmetic>, 5> operations{{{AtomKind::quotient, floor_divide},
                                                                       {AtomKind::remainder, modulo},
                                                                       {AtomKind::min, min},
                                                                       {AtomKind::max, max},
                                                                       {AtomKind::broadcast, broadcast}}};
  const auto* operation = std::ranges::find(operations, kind, &std::pair<AtomKind, Arithmetic>::first);
  auto operands = next<std::size_t>();
  if (operation == operations.end() || operands < 2) {
    refuse("a size has an unknown factor");
  }
  Dim factor = read_size(depth + 1);
  while (--operands > 0) {
    factor = operation->second(factor, read_size(depth + 1));
  }
  return factor;
}

void MessageReader::read(ConstantPtr& constant) {
  const auto where = next<Elements>();
  if (where == Elements::none) {
    return;
  }
  const auto dtype = next<DType>();
  auto shape = next<Integers>();
  const std::int64_t count = checked_count(shape);
  if (dtype == DType::none || (where != Elements::here && weights == nullptr)) {
    refuse("a tensor has no elements");
  }
  if (where != Elements::here) {
    constant = weights->constant_at(next<std::size_t>(), dtype, std::move(shape));
  } else if (dtype == DType::string) {
    std::vector<tenon_string> elements;
    while (std::ssize(elements) < count) {
      const std::string_view text = take(next<std::size_t>());
      elements.push_back({text.data(), text.size()});
    }
    constant = Constant::copy_of(dtype, std::move(shape), elements.data());
  } else {
    const std::string_view elements = take(byte_size(dtype, count));
    if (dtype == DType::boolean && elements.find_first_not_of(std::string_view("\0\1", 2)) != std::string_view::npos) {
      refuse("a bool is neither 0 nor 1");
    }
    constant = Constant::copy_of(dtype, std::move(shape), elements.data());
  }
}

Attribute MessageReader::read_attribute() {
  const auto kind = next<tenon_attribute_kind>();
  const auto of = [&]<typename T>(std::vector<T> values, bool is_list) {
    bool is_sound = is_list || values.size() == 1;
    if constexpr (std::same_as<T, ConstantPtr>) {
      is_sound = is_sound && std::ranges::count(values, nullptr) == 0;
    }
    if (!is_sound) {
      refuse("an attribute lacks its value");
    }
    return Attribute(std::move(values), kind);
  };
  switch (kind) {
    case TENON_ATTRIBUTE_INT:
    case TENON_ATTRIBUTE_INTS: return of(next<Integers>(), kind == TENON_ATTRIBUTE_INTS);
    case TENON_ATTRIBUTE_FLOAT:
    case TENON_ATTRIBUTE_FLOATS: return of(next<std::vector<float>>(), kind == TENON_ATTRIBUTE_FLOATS);
    case TENON_ATTRIBUTE_STRING:
    case TENON_ATTRIBUTE_GRAPH:
    case TENON_ATTRIBUTE_TYPE: return of(next<std::vector<std::string>>(), false);
    case TENON_ATTRIBUTE_STRINGS:
    case TENON_ATTRIBUTE_GRAPHS:
    case TENON_ATTRIBUTE_TYPES: return of(next<std::vector<std::string>>(), true);
    case TENON_ATTRIBUTE_TENSOR:
    case TENON_ATTRIBUTE_SPARSE_TENSOR: return of(next<std::vector<ConstantPtr>>(), false);
    case TENON_ATTRIBUTE_TENSORS:
    case TENON_ATTRIBUTE_SPARSE_TENSORS: return of(next<std::vector<ConstantPtr>>(), true);
    default: refuse("an attribute is of an unknown kind");
  }
}

void MessageReader::read(Attributes& attributes) {
  for (auto left = next<std::size_t>(); left > 0; --left) {
    const auto name = next<std::string>();
    attributes.set(name, read_attribute());
  }
}

void MessageReader::read(const Definition*& definition) {
  const auto domain = next<std::string>();
  const auto name = next<std::string>();
  const auto since_version = next<std::int64_t>();
  const auto plugin = next<std::string>();
  definition = operators != nullptr ? operators->find(domain, name, since_version) : nullptr;
  if (definition == nullptr || definition->since_version != since_version || definition->plugin != plugin) {
    unsupported("it is isolated from the plugin \"{}\", which defines {}", plugin, name);
  }
}

}  // namespace tenon
