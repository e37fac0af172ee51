// The public side of sparse arrays, which checks what the caller gives.
#include "tenon/sparse.hpp"

#include <fmt/ranges.h>

#include <array>

#include "core/eager/deferred/deferred.hpp"
#include "core/eager/sparse/parts.hpp"
#include "core/eager/sparse/plain_calls.hpp"
#include "tenon/kit/sparse_pattern.hpp"

namespace tenon {
namespace {

bool is_recorded(const Array& array) {
  return thread_modes().recorder != nullptr && ArrayAccess::state(array).tracking != nullptr;
}

void require_component(std::string_view name, const Array& component, const Array& values) {
  if (!component) {
    invalid("the {} are missing", name);
  }
  if (component.is_sequence() || component.storage() != StorageKind::dense) {
    invalid("the {} must be a dense tensor, got {} {}", name, format_as(component.storage()), component.type_name());
  }
  if (component.device() != values.device()) {
    invalid("the {} are on {}, but the values are on {}", name, component.device().name(), values.device().name());
  }
}

void require_indices(std::string_view name, const Array& indices, const Array& values) {
  require_component(name, indices, values);
  if (indices.dtype() != DType::int32 && indices.dtype() != DType::int64) {
    invalid("the {} must be int32 or int64, got {}", name, indices.dtype());
  }
}

void require_shape(std::string_view name, const Array& component, const Integers& shape) {
  if (component.shape() != shape) {
    invalid("the {} must have the shape [{}], got {}", name, fmt::join(shape, ", "), component.type_name());
  }
}

Integers read_list(std::string_view name, const Array& indices, const Array& values) {
  require_indices(name, indices, values);
  if (indices.shape().size() != 1) {
    invalid("the {} must have rank 1, got {}", name, indices.type_name());
  }
  return elements_of(indices)->integers();
}

/// The shape of the values of some rows of an array.
Integers with_rows(Integers rows, const Integers& shape) {
  rows.insert(rows.end(), shape.begin() + 1, shape.end());
  return rows;
}

void require_values(StorageKind storage, const Integers& shape, const Array& values) {
  require_component("values", values, values);
  require_storable(storage, values.dtype(), shape);
  if (is_recorded(values)) {
    invalid("no gradient flows into the values of a {} array: detach them, or use to_storage", format_as(storage));
  }
}

Array from_checked(StorageKind storage, Integers shape, const Array& values, const Integers& indices,
                   const Integers& offsets) {
  const PlainCalls plain;
  materialise(values);
  const auto list = [&](const Integers& elements) {
    return Array::from({std::ssize(elements)}, elements, values.device());
  };
  return sparse_array(storage, std::move(shape),
                      {snapshot(values), list(indices), offsets.empty() ? Array() : list(offsets)});
}

/// The same sum by standard operators, which a trace can hold and a tape can differentiate.
Array sum_densely(const Integers& shape, const Array& values, const Array& rows) {
  const Array places = call(
      "Unsqueeze", {call("Cast", {rows}, {{"to", DType::int64}}), Array::from<std::int64_t>({1}, {-1}, rows.device())});
  return call("ScatterND", {Array::full(values.dtype(), shape, 0, values.device()), places, values},
              {{"reduction", "add"}});
}

}  // namespace

Array csr_array(std::vector<std::int64_t> shape, const Array& values, const Array& columns, const Array& offsets) {
  require_values(StorageKind::csr, shape, values);
  const Integers column_list = read_list("columns", columns, values);
  const Integers offset_list = read_list("offsets", offsets, values);
  require_shape("offsets", offsets, {shape.front() + 1});
  require_shape("values", values, columns.shape());
  kit::SparsePattern(column_list, offset_list).check(shape.back());
  return from_checked(StorageKind::csr, std::move(shape), values, column_list, offset_list);
}

Array row_sparse_array(std::vector<std::int64_t> shape, const Array& values, const Array& rows) {
  require_values(StorageKind::row_sparse, shape, values);
  const Integers row_list = read_list("rows", rows, values);
  require_shape("values", values, with_rows(rows.shape(), shape));
  kit::SparsePattern(row_list, kit::Sizes()).check(shape.front());
  return from_checked(StorageKind::row_sparse, std::move(shape), values, row_list, {});
}

Array sum_into_rows(std::vector<std::int64_t> shape, const Array& values, const Array& rows) {
  require_component("values", values, values);
  require_indices("rows", rows, values);
  require_storable(StorageKind::row_sparse, values.dtype(), shape);
  if (is_tracing() || is_recorded(values)) {
    return to_storage(sum_densely(shape, values, rows), StorageKind::row_sparse);
  }
  require_shape("values", values, with_rows(rows.shape(), shape));
  if (thread_modes().is_deferring) {
    return defer_work({values, rows}, shape, StorageKind::row_sparse,
                      [shape](Inputs inputs) { return summed_rows(shape, inputs[0], inputs[1]); });
  }
  materialise(values);
  materialise(rows);
  return summed_rows(std::move(shape), values, rows);
}

Array zeros(StorageKind storage, DType dtype, std::vector<std::int64_t> shape, const Device& device) {
  if (storage == StorageKind::dense) {
    return Array::full(dtype, std::move(shape), 0, device);
  }
  require_storable(storage, dtype, shape);
  const PlainCalls plain;
  const bool is_csr = storage == StorageKind::csr;
  SparseComponents parts{Array(Tensor(dtype, is_csr ? Integers{0} : with_rows({0}, shape)), device),
                         Array(Tensor(DType::int64, {0}), device),
                         is_csr ? Array(Tensor(DType::int64, {shape.front() + 1}), device) : Array()};
  return sparse_array(storage, std::move(shape), std::move(parts));
}

Array to_storage(const Array& array, StorageKind storage) {
  if (array.storage() == storage) {
    return array;
  }
  const Modes modes = thread_modes();
  if (!modes.is_deferring) {
    materialise(array);
  }
  Array result = modes.is_deferring ? defer_conversion(array, storage) : converted(array, storage);
  if (modes.recorder != nullptr) {
    modes.recorder->record_copy(array, result);
  }
  return result;
}

SparseComponents components(const Array& array) {
  if (array.storage() == StorageKind::dense) {
    invalid("a dense array has no components; this one is {}", array.type_name());
  }
  const PlainCalls plain;
  materialise(array);
  const auto [values, indices, offsets] = parts_of(array);
  return {snapshot(values), snapshot(indices), offsets ? snapshot(offsets) : Array()};
}

}  // namespace tenon
