#include "core/plan/shape_table.hpp"

namespace tenon {

void ShapeTable::add(ValueId value) {
  if (value == no_value || rows_[value].rank) {
    return;
  }
  const std::optional<Shape>& shape = graph_.type(value).shape;
  if (!shape) {
    return;
  }
  rows_[value] = {axes_.size(), shape->size()};
  for (const Dim& size : *shape) {
    const auto [entry, is_new] = index_of_.try_emplace(size, sizes_.size());
    if (is_new) {
      sizes_.push_back(size);
      numbers_.emplace_back();
    }
    axes_.push_back(entry->second);
  }
}

std::optional<Integers> ShapeTable::evaluate(ValueId value, Bindings bindings) {
  const auto [first, rank] = rows_[value];
  if (!rank) {
    return std::nullopt;
  }
  Integers shape(*rank);
  for (std::size_t axis = 0; axis < *rank; ++axis) {
    std::optional<std::int64_t>& number = numbers_[axes_[first + axis]];
    if (!number) {
      number = sizes_[axes_[first + axis]].evaluate(bindings);
    }
    shape[axis] = *number;
  }
  return shape;
}

}  // namespace tenon
