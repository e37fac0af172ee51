// Making sparse arrays, and taking them apart. Every call takes them, as it takes dense ones.
//
// They hold numbers of 8 bits or more, or bools. The components of one array are dense and on one device, which
// becomes the array's. Indices may be given as int32 or int64, and are kept as int64.
#pragma once

#include <cstdint>
#include <vector>

#include "tenon/array.hpp"

namespace tenon {

/// A matrix in compressed sparse rows. Row r has the `values` from `offsets[r]` up to `offsets[r + 1]`, in the
/// `columns` at the same positions, which must rise within a row. It copies all three, and waits to check them.
TENON_API Array csr_array(std::vector<std::int64_t> shape, const Array& values, const Array& columns,
                          const Array& offsets);

/// An array of rank 1 or more that is zero but for some rows: `values[i]` is row `rows[i]`, and `rows` must rise.
/// It copies both, and waits to check them.
TENON_API Array row_sparse_array(std::vector<std::int64_t> shape, const Array& values, const Array& rows);

/// The row-sparse array to whose row `rows[i...]` each `values[i...]` is added: the gradient of Gather. `rows` may have
/// any shape and order, repeat, and count from the end. It is queued like a call.
TENON_API Array sum_into_rows(std::vector<std::int64_t> shape, const Array& values, const Array& rows);

/// Zeros, of which a sparse array stores none.
TENON_API Array zeros(StorageKind storage, DType dtype, std::vector<std::int64_t> shape, const Device& device = {});

/// The array itself if it has that storage, else a conversion, which is queued like a call. It leaves out the zeros
/// of a CSR result, and the rows of zeros of a row-sparse one.
TENON_API Array to_storage(const Array& array, StorageKind storage);

struct SparseComponents {
  Array values;
  Array indices;  ///< The columns of a CSR array, or the rows of a row-sparse one.
  Array offsets;  ///< No array if it is row-sparse.
};

/// Copies of what a sparse array holds. Throws if the array is dense.
TENON_API SparseComponents components(const Array& array);

}  // namespace tenon
