// The operators on the components of sparse arrays. With the standard ones, they are all that the forms need.
#include "core/ops/sparse/families.hpp"
#include "shape_inference/rules/sparse/components.hpp"

namespace tenon {

void define_sparse_operators(OpRegistry& registry) {
  const auto define = [&](const char* name, const std::string& signature) {
    return registry.define_in(sparse_domain, name, signature);
  };
  const std::string stored = " where T: number|float8|bool";
  const std::string csr = "values: T, columns: int64, offsets: int64";
  const std::string checked = " The kernel checks that the offsets and the indices are those of a sparse array.";

  define("ToCsr", "dense: T -> " + csr + stored)
      .rule(rules::to_csr)
      .data_dependent()
      .form("The elements that are not zero, in order. A NaN is not zero, and -0 is.");
  define("ToRowSparse", "dense: T -> values: T, rows: int64" + stored)
      .rule(rules::to_row_sparse)
      .data_dependent()
      .form("The rows that have an element that is not zero, in order.");
  define("SumRows", "values: T, rows: int32|int64 -> sums: T, distinct_rows: int64 where T: number")
      .required("size", TENON_ATTRIBUTE_INT)
      .rule(rules::sum_rows)
      .data_dependent()
      .form(
          "The sum of the `values` of each distinct row, in rising order of rows. A row may be negative, and the "
          "kernel checks its range against `size`.");
  define("Align",
         "A: T, A_indices: int64, B: T, B_indices: int64, A_offsets?: int64, B_offsets?: int64 -> "
         "A_aligned: T, B_aligned: T, indices: int64, offsets?: int64" +
             stored)
      .required("size", TENON_ATTRIBUTE_INT)
      .choice("keep", {"union", "intersection"})
      .rule(rules::align)
      .data_dependent()
      .form(
          "The values of two arrays on one pattern, with zeros where an array has none. With offsets they are CSR "
          "and have `size` columns; with none, row-sparse with `size` rows." +
          checked);
  define("CsrCoordinates", "columns: int64, offsets: int64 -> coordinates: int64")
      .required("size", TENON_ATTRIBUTE_INT)
      .rule(rules::csr_coordinates)
      .form("The row and the column of each value, of a matrix of `size` columns." + checked);
  define("CsrTranspose", csr + " -> new_values: T, new_columns: int64, new_offsets: int64" + stored)
      .required("size", TENON_ATTRIBUTE_INT)
      .rule(rules::csr_transpose)
      .form("The transpose of a matrix of `size` columns." + checked);
  define("CsrMatMul", csr + ", dense: T -> product: T where T: number")
      .rule(rules::csr_matmul)
      .form("The matmul with a matrix or a vector, which has one row for each column." + checked);

  sparse::add_elementwise_forms(registry);
  sparse::add_matmul_forms(registry);
  sparse::add_selection_forms(registry);
}

}  // namespace tenon
