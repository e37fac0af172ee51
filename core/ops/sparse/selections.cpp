// The sparse forms of Slice and Gather, which take some rows, or some columns of a CSR matrix.
#include <algorithm>

#include "core/ops/math/shaping.hpp"
#include "core/ops/sparse/families.hpp"

namespace tenon::sparse {
namespace {

using math::Term;

Term part_of(const Term& list, std::int64_t first, std::int64_t end) {
  return list.then("Slice", {list.integers({first}), list.integers({end})});
}

Term at(const Term& values, const Term& positions) { return values.then("Gather", {positions}); }

Term up_to(const Term& count) { return count.number(0).then("Range", {math::as_scalar(count), count.number(1)}); }

Term running_sums(const Term& list) { return list.then("CumSum", {list.number(0)}); }

Components csr_rows(const Components& matrix, const Term& rows) {
  Builder& builder = rows.builder();
  const Term offsets(builder, matrix.offsets);
  const Term starts = at(part_of(offsets, 0, -1), rows);
  const Term lengths = at(part_of(offsets, 1, largest_size), rows) - starts;
  const Term new_ends = running_sums(lengths);
  const Term new_offsets = math::joined({rows.integers({0}), new_ends});
  const Term count = part_of(new_offsets, -1, largest_size);
  // A value belongs to the row whose number is that of the rows which end at or before it.
  const Term ends_at = math::filled(count + 1, DType::int64, 0)
                           .then("ScatterElements", {new_ends, math::filled(math::sizes_of(rows), DType::int64, 1)},
                                 {{"reduction", "add"}});
  const Term sources = up_to(count) + at(starts - (new_ends - lengths), part_of(running_sums(ends_at), 0, -1));
  return {StorageKind::csr, at({builder, matrix.values}, sources).id(), at({builder, matrix.indices}, sources).id(),
          new_offsets.id()};
}

Components stored_rows(const Components& array, std::int64_t row_count, const Term& rows) {
  Builder& builder = rows.builder();
  const Term stored(builder, array.indices);
  const Term slots = math::filled(rows.integers({row_count}), DType::int64, -1)
                         .then("ScatterElements", {stored, up_to(math::sizes_of(stored))});
  const Term wanted = at(slots, rows);
  const Term found = math::flattened((wanted > -1).then("NonZero"));
  return {StorageKind::row_sparse, at({builder, array.values}, at(wanted, found)).id(), found.id()};
}

/// A sparse array, from which whole rows or columns are taken.
class Selection {
 public:
  explicit Selection(const SparseNode& call) : call_(call), array_(call.inputs[0]), shape_(call.input_shape(0)) {}

  const Components& array() const { return array_; }
  bool can_take(std::int64_t axis) const { return array_.storage == StorageKind::csr || axis == 0; }

  /// `positions` is a list of `count`.
  void take(std::int64_t axis, const Term& positions, std::int64_t count) {
    if (axis == 1) {
      transpose();
      take(0, positions, count);
      transpose();
    } else {
      array_ =
          array_.storage == StorageKind::csr ? csr_rows(array_, positions) : stored_rows(array_, shape_[0], positions);
      shape_[0] = count;
    }
  }

  Term dense() const {
    Builder& builder = call_.builder;
    const Term values(builder, array_.values);
    const Term places =
        array_.storage == StorageKind::csr
            ? Term(builder, call_.add("CsrCoordinates", {array_.indices, array_.offsets}, 1, {{"size", shape_[1]}})[0])
            : math::unsqueezed({builder, array_.indices}, {1});
    return math::filled(values.integers(shape_), values.dtype(), 0).then("ScatterND", {places, values});
  }

 private:
  void transpose() {
    const std::vector<ValueId> parts =
        call_.add("CsrTranspose", {array_.values, array_.indices, array_.offsets}, 3, {{"size", shape_[1]}});
    array_ = {StorageKind::csr, parts[0], parts[1], parts[2]};
    std::swap(shape_[0], shape_[1]);
  }

  const SparseNode& call_;
  Components array_;
  Integers shape_;
};

Lowered slice(const SparseNode& call) {
  const Integers starts = call.fact("starts");
  const Integers steps = call.fact("steps");
  const Integers before = call.input_shape(0);
  const Integers after = call.output_shape();
  Selection selection(call);
  for (std::int64_t axis = 0; axis < std::ssize(before); ++axis) {
    if (after[axis] == before[axis] && steps[axis] > 0) {
      continue;
    }
    if (!selection.can_take(axis)) {
      return std::nullopt;
    }
    const auto list = [&](std::int64_t number) { return Term(call.builder, call.builder.integers({number})); };
    selection.take(axis, up_to(list(after[axis])) * list(steps[axis]) + list(starts[axis]), after[axis]);
  }
  return std::vector{selection.array()};
}

/// With indices that are not a list, the result has another rank, and is dense.
Lowered gather(const SparseNode& call) {
  const std::int64_t axis = call.fact("axis").front();
  Selection selection(call);
  if (call.inputs[1].is_sparse() || !selection.can_take(axis)) {
    return std::nullopt;
  }
  const Integers shape = call.input_shape(1);
  const Term indices = Term(call.builder, call.inputs[1].values).as(DType::int64);
  selection.take(axis, math::flattened(indices), checked_count(shape));
  if (shape.size() == 1) {
    return std::vector{selection.array()};
  }
  return std::vector{Components::dense(math::reshaped(selection.dense(), indices.integers(call.output_shape())).id())};
}

}  // namespace

void add_selection_forms(OpRegistry& registry) {
  registry.add(SparseForm{.domain = "", .op = "Slice", .lower = slice});
  registry.add(SparseForm{.domain = "", .op = "Gather", .lower = gather});
}

}  // namespace tenon::sparse
