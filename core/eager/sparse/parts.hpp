// What a sparse array consists of.
#pragma once

#include <string_view>

#include "core/eager/sparse/storage.hpp"
#include "tenon/sparse.hpp"

namespace tenon {

/// Nothing ever writes to the components, so arrays can share them. Writing to a sparse array gives it new ones.
struct SparseParts {
  Integers shape;
  SparseComponents held;  ///< Under a BriefLock of these parts.
};

/// "dense", "CSR" or "row-sparse".
std::string_view format_as(StorageKind storage);

/// Throws unless an array of this type and shape can have that sparse storage.
void require_storable(StorageKind storage, DType dtype, const Integers& shape);

/// It takes the components as they are, with no check and no copy.
Array sparse_array(StorageKind storage, Integers shape, SparseComponents held);
SparseComponents parts_of(const Array& array);
/// Has a sparse array hold what another of its storage, type and shape does.
void share_parts(const Array& target, const Array& source);

/// A dense array of zeros, of any type that a sparse array can have.
Array dense_zeros(DType dtype, const Integers& shape, const Device& device);
/// `sum_into_rows`, for dense arrays whose types and shapes have been checked.
Array summed_rows(Integers shape, const Array& values, const Array& rows);

}  // namespace tenon
