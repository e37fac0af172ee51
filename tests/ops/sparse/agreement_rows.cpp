#include "tests/shape_inference/agreement.hpp"

namespace tenon::testing {

std::vector<AgreementRow> sparse_rows() {
  return {
      {"v, c, o = tenon.sparse.ToCsr(x)", {"float[M, N]"}},
      {"v, r = tenon.sparse.ToRowSparse(x)", {"float[M, N, 2]"}},
      {"s, d = tenon.sparse.SumRows<size = 5>(v, r)", {"float[A, B, N]", "int64[A, C]"}},
      {"a, b, i = tenon.sparse.Align<size = 9>(v, r, w, s)", {"float[A, N]", "int64[A]", "float[B, M]", "int64[B]"}},
      {"a, b, i, o = tenon.sparse.Align<size = 9>(v, c, w, d, p, q)",
       {"float[A]", "int64[A]", "float[B]", "int64[B]", "int64[M]", "int64[N]"}},
      {"y = tenon.sparse.CsrCoordinates<size = 4>(c, o)", {"int64[A]", "int64[M]"}},
      {"w, d, p = tenon.sparse.CsrTranspose<size = 4>(v, c, o)", {"float[A]", "int64[B]", "int64[M]"}},
      {"y = tenon.sparse.CsrMatMul(v, c, o, x)", {"float[A]", "int64[B]", "int64[M]", "float[K, N]"}},
  };
}

}  // namespace tenon::testing
