#include "core/onnx/size_writer.hpp"

#include <algorithm>

#include "shape_inference/algebra/polynomial.hpp"

namespace tenon::onnx {

using algebra::Atom;

SizeSources::SizeSources(const Graph& graph, std::span<const ValueId> values) {
  for (const ValueId value : values) {
    const Shape& shape = graph.type(value).shape.value();
    for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      axes_.try_emplace(shape[axis], Axis{value, axis});
    }
  }
}

const SizeSources::Axis* SizeSources::find(const Dim& size) const {
  const auto found = axes_.find(size);
  return found != axes_.end() ? &found->second : nullptr;
}

bool SizeSources::determine(const Dim& size) const {
  if (size.is_constant() || find(size) != nullptr) {
    return true;
  }
  if (const Atom* atom = algebra::sole_atom(size)) {
    return atom->kind != Atom::Kind::symbol &&
           std::ranges::all_of(atom->operands, [&](const Dim& operand) { return determine(operand); });
  }
  return std::ranges::all_of(size.expression()->terms, [&](const algebra::Term& term) {
    return std::ranges::all_of(
        term.factors, [&](const algebra::AtomPtr& factor) { return determine(algebra::sum_of({{1, {factor}}})); });
  });
}

void SizeWriter::define(ValueId value) {
  const ValueType type = graph_.type(value);
  const Integers shape = constants_of(type.shape.value()).value();
  // Each run of numbers is one constant.
  std::vector<ValueId> pieces;
  Integers numbers;
  for (const Dim& element : type.contents.value()) {
    const Size size = compute(element);
    if (size.list == no_value) {
      numbers.push_back(size.number);
      continue;
    }
    if (!numbers.empty()) {
      pieces.push_back(constant(std::exchange(numbers, {})));
    }
    pieces.push_back(size.list);
  }
  if (pieces.empty()) {
    graph_.values[value].type.constant = Constant::from_integers(type.dtype, shape, numbers);
    return;
  }
  if (!numbers.empty()) {
    pieces.push_back(constant(numbers));
  }
  ValueId elements = add("Concat", std::move(pieces), {{"axis", 0}});
  if (shape.size() != 1) {
    elements = add("Reshape", {elements, constant(shape)});
  }
  if (type.dtype != DType::int64) {
    add("Cast", {elements}, {{"to", static_cast<int>(type.dtype)}});
  }
  graph_.nodes.back().outputs = {value};
}

SizeWriter::Size SizeWriter::compute(const Dim& size) {
  if (size.is_constant()) {
    return {size.constant()};
  }
  if (const auto known = computed_.find(size); known != computed_.end()) {
    return known->second;
  }
  const SizeSources::Axis* source = sources_.find(size);
  const Atom* atom = algebra::sole_atom(size);
  Size result;
  if (source != nullptr) {
    result = read(*source);
  } else if (atom == nullptr) {
    result = add_up(size);
  } else if (atom->kind == Atom::Kind::quotient) {
    result = divide(atom->operands[0], atom->operands[1]);
  } else {
    result = compute(atom->operands.at(0));
    for (const Dim& operand : std::span(atom->operands).subspan(1)) {
      const Size next = compute(operand);
      switch (atom->kind) {
        case Atom::Kind::remainder: result = combine("Mod", result, next, modulo); break;
        case Atom::Kind::min: result = combine("Min", result, next, min); break;
        case Atom::Kind::max: result = combine("Max", result, next, max); break;
        default: result = choose_unless_one(result, next);
      }
    }
  }
  computed_.emplace(size, result);
  return result;
}

SizeWriter::Size SizeWriter::read(const SizeSources::Axis& source) {
  if (const Dim& size = graph_.type(source.value).shape.value()[source.axis]; size.is_constant()) {
    return {size.constant()};
  }
  if (!shapes_.contains(source.value)) {
    shapes_.emplace(source.value, add("Shape", {source.value}));
  }
  return {.list = add("Gather", {shapes_.at(source.value), constant({source.axis})})};
}

SizeWriter::Size SizeWriter::add_up(const Dim& size) {
  const auto is_number = [](Size operand, std::int64_t number) {
    return operand.list == no_value && operand.number == number;
  };
  Size total;
  for (const algebra::Term& term : size.expression()->terms) {
    Size product{term.coefficient};
    for (const algebra::AtomPtr& atom : term.factors) {
      const Size factor = compute(algebra::sum_of({{1, {atom}}}));
      product = is_number(product, 1) ? factor : combine("Mul", product, factor, tenon::operator*);
    }
    total = is_number(total, 0) ? product : combine("Add", total, product, tenon::operator+);
  }
  return total;
}

SizeWriter::Size SizeWriter::combine(const std::string& op, Size left, Size right,
                                     Dim (*fold)(const Dim&, const Dim&)) {
  if (left.list == no_value && right.list == no_value) {
    return {fold(left.number, right.number).constant()};
  }
  return {.list = add(op, {list_of(left), list_of(right)})};
}

SizeWriter::Size SizeWriter::divide(const Dim& dividend, const Dim& divisor) {
  Size top = compute(dividend);
  const Size bottom = compute(divisor);
  // Sizes round down, and Div rounds toward zero.
  if (dividend.bounds().low < 0 || divisor.bounds().low < 0) {
    top = combine("Sub", top, combine("Mod", top, bottom, modulo), tenon::operator-);
  }
  return combine("Div", top, bottom, floor_divide);
}

SizeWriter::Size SizeWriter::choose_unless_one(Size left, Size right) {
  if (left.list == no_value) {
    return left.number == 1 ? right : left;
  }
  return {.list = add("Where", {add("Equal", {left.list, constant({1})}), list_of(right), left.list})};
}

ValueId SizeWriter::list_of(Size size) { return size.list != no_value ? size.list : constant({size.number}); }

ValueId SizeWriter::constant(const Integers& numbers) {
  return graph_.add_value("numbers",
                          ValueType::of(Constant::from_integers(DType::int64, {std::ssize(numbers)}, numbers)));
}

ValueId SizeWriter::add(std::string op, std::vector<ValueId> inputs, Attributes attributes) {
  const ValueId output = graph_.add_value("size");
  graph_.nodes.push_back(
      {.op = std::move(op), .inputs = std::move(inputs), .outputs = {output}, .attributes = std::move(attributes)});
  return output;
}

}  // namespace tenon::onnx
