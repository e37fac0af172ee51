#include "shape_inference/rules/sparse/components.hpp"

namespace tenon::rules {
namespace {

/// A size that an attribute gives.
std::int64_t size_attribute(const Rule& rule, std::string_view name) {
  const std::int64_t size = rule.attributes().integer(name);
  if (size < 0 || size >= largest_size) {
    invalid("{} must be from 0 to {}, got {}", name, largest_size - 1, size);
  }
  return size;
}

Dim rows_of(Rule& rule, std::size_t offsets) {
  const Dim length = rule.require_rank("offsets", offsets, 1).front();
  rule.require_at_least("the number of offsets", length, 1);
  return length - 1;
}

/// The shape of the values at this input, which has their indices after it.
Shape stored_shape(Rule& rule, std::size_t values) {
  Shape shape = rule.require_rank_at_least("values", values, 1);
  const Dim& count = rule.require_rank("indices", values + 1, 1).front();
  shape.front() = rule.require_equal("the numbers of values and indices", shape.front(), count);
  return shape;
}

/// Sets the first two outputs to rows like those of `shape` and their indices, of which there are at most `most`.
void set_some_rows(Rule& rule, Shape shape, const Dim& most) {
  shape.front() = rule.unknown(most);
  rule.set_shape(1, {shape.front()});
  rule.set_shape(0, std::move(shape));
}

}  // namespace

void to_csr(Rule& rule) {
  const Shape& shape = rule.require_rank("dense", 0, 2);
  set_some_rows(rule, Shape(1), product(shape));
  rule.set_shape(2, {shape.front() + 1});
}

void to_row_sparse(Rule& rule) {
  const Shape& shape = rule.require_rank_at_least("dense", 0, 1);
  set_some_rows(rule, shape, shape.front());
}

void sum_rows(Rule& rule) {
  const std::int64_t size = size_attribute(rule, "size");
  const Shape& rows = rule.shape(1);
  const Shape& values = rule.require_rank_at_least("values", 0, std::ssize(rows));
  for (std::size_t axis = 0; axis < rows.size(); ++axis) {
    rule.require_equal("the leading sizes of values and rows", values[axis], rows[axis]);
  }
  Shape sums(1);
  sums.insert(sums.end(), values.begin() + std::ssize(rows), values.end());
  set_some_rows(rule, std::move(sums), min(product(rows), size));
}

void align(Rule& rule) {
  size_attribute(rule, "size");
  if (rule.has_input(4) != rule.has_input(5)) {
    invalid("both arrays must have offsets, or neither");
  }
  Shape shape = stored_shape(rule, 0);
  rule.require_rank("the second values", 2, std::ssize(shape));
  const Shape second = stored_shape(rule, 2);
  for (std::size_t axis = 1; axis < shape.size(); ++axis) {
    shape[axis] = rule.require_equal("the sizes of the rows", shape[axis], second[axis]);
  }
  const Dim runs =
      rule.has_input(4) ? rule.require_equal("the numbers of rows", rows_of(rule, 4), rows_of(rule, 5)) : Dim(1);
  shape.front() = rule.unknown(shape.front() + second.front());
  rule.set_shape(0, shape);
  rule.set_shape(1, shape);
  rule.set_shape(2, {shape.front()});
  rule.set_shape(3, {runs + 1});
}

void csr_coordinates(Rule& rule) {
  size_attribute(rule, "size");
  rows_of(rule, 1);
  rule.set_shape(0, {rule.require_rank("columns", 0, 1).front(), 2});
}

void csr_transpose(Rule& rule) {
  rule.require_rank("values", 0, 1);
  const Shape stored = stored_shape(rule, 0);
  rows_of(rule, 2);
  rule.set_shape(0, stored);
  rule.set_shape(1, stored);
  rule.set_shape(2, {size_attribute(rule, "size") + 1});
}

void csr_matmul(Rule& rule) {
  rule.require_rank("values", 0, 1);
  stored_shape(rule, 0);
  const Dim rows = rows_of(rule, 2);
  if (rule.rank(3) != 1 && rule.rank(3) != 2) {
    invalid("dense must have rank 1 or 2, got {}", rule.rank(3));
  }
  Shape shape = rule.shape(3);
  shape.front() = rows;
  rule.set_shape(0, std::move(shape));
}

}  // namespace tenon::rules
