// Making sparse arrays, converting them, and moving them.
#include "tests/sparse/sparse.hpp"

namespace tenon::testing {
namespace {

constexpr const char* matrix = "float[3, 4] {0, 1, 0, 2, 0, 0, 0, 0, 3, 0, 0, 0}";

}  // namespace

TEST_CASE_FIXTURE(OnHost, "a CSR array is made of values, columns and offsets, which it copies") {
  const Tensor values = tensor("float[3] {1, 2, 3}");
  const Array made =
      csr_array({3, 4}, Array::borrow(values, runtime), array("int32[3] {1, 3, 0}"), array("int64[4] {0, 2, 2, 3}"));
  values.values<float>()[0] = 9;
  CHECK((made.storage() == csr));
  CHECK_EQ(made.type_name(), "float32[3, 4]");
  components(made).values *= array("float {0}");
  CHECK_EQ(mismatch(made, matrix), "");
  CHECK_EQ(mismatch(components(made).indices, "int64[3] {1, 3, 0}"), "");
}

TEST_CASE_FIXTURE(OnHost, "a row-sparse array is made of values and rows") {
  const Array made = row_sparse_array({3, 1, 2}, array("int8[1, 1, 2] {5, 6}"), array("int64[1] {1}"));
  CHECK((made.storage() == row_sparse));
  CHECK_EQ(mismatch(made, "int8[3, 1, 2] {0, 0, 5, 6, 0, 0}"), "");
  CHECK_FALSE(components(made).offsets);
}

TEST_CASE_FIXTURE(OnHost, "a conversion stores no zeros, and keeps a NaN") {
  const SparseComponents compressed = components(array("float[2, 3] {0, nan, -0, 4, 0, 5}", csr));
  CHECK_EQ(mismatch(compressed.values, "float[3] {nan, 4, 5}"), "");
  CHECK_EQ(mismatch(compressed.indices, "int64[3] {1, 0, 2}"), "");
  CHECK_EQ(mismatch(compressed.offsets, "int64[3] {0, 1, 3}"), "");
  const SparseComponents rows = components(to_storage(array(matrix, csr), row_sparse));
  CHECK_EQ(mismatch(rows.values, "float[2, 4] {0, 1, 0, 2, 3, 0, 0, 0}"), "");
  CHECK_EQ(mismatch(rows.indices, "int64[2] {0, 2}"), "");
}

TEST_CASE_FIXTURE(OnHost, "every storage holds every type and shape that it allows") {
  for (const char* text :
       {"bool[2, 2] {0, 1, 0, 0}", "uint64[2, 1] {0, 7}", "float16[1, 2] {0.5, 0}", "float8_e4m3fn[2, 2] {0, 0, 2, 0}",
        "double[0, 3] {}", "int16[3, 0] {}", "float[2, 2] {0}"}) {
    for (const StorageKind storage : {csr, row_sparse}) {
      const Array made = array(text, storage);
      CHECK_MESSAGE(mismatch(to_storage(made, dense), text) == "", text);
      const Tensor nothing(made.dtype(), made.shape());
      CHECK_MESSAGE(difference(zeros(storage, made.dtype(), made.shape(), host).read(), nothing) == "", text);
    }
  }
}

TEST_CASE_FIXTURE(OnHost, "sum_into_rows adds up the values of rows in any order") {
  const Array sums =
      sum_into_rows({5, 2}, array("float[2, 2, 2] {1, 2, 3, 4, 5, 6, 7, 8}"), array("int32[2, 2] {4, 1, -1, 1}"));
  CHECK_EQ(mismatch(components(sums).indices, "int64[2] {1, 4}"), "");
  CHECK_EQ(mismatch(sums, "float[5, 2] {0, 0, 10, 12, 0, 0, 0, 0, 6, 8}"), "");
  CHECK_ERROR("row 5 is out of range for size 5",
              sum_into_rows({5}, array("float[1] {1}"), array("int64[1] {5}")).read());
}

TEST_CASE_FIXTURE(OnHost, "components that are no sparse array are refused") {
  const Array two = array("float[2] {1, 2}");
  const auto make = [&](const char* columns, const char* offsets) {
    csr_array({2, 3}, two, array(columns), array(offsets));
  };
  CHECK_ERROR("column 3 in row 1 is out of range for size 3", make("int64[2] {0, 3}", "int64[3] {0, 1, 2}"));
  CHECK_ERROR("the columns in row 0 must rise, but 1 follows 1", make("int64[2] {1, 1}", "int64[3] {0, 2, 2}"));
  CHECK_ERROR("the offsets must go from 0 to the number of values, 2", make("int64[2] {0, 1}", "int64[3] {0, 1, 1}"));
  CHECK_ERROR("the offsets must not fall", make("int64[2] {0, 1}", "int64[3] {0, 3, 2}"));
  CHECK_ERROR("the offsets must have the shape [3], got int64[2]", make("int64[2] {0, 1}", "int64[2] {0, 2}"));
  CHECK_ERROR("the values must have the shape [1]", make("int64[1] {0}", "int64[3] {0, 1, 1}"));
  CHECK_ERROR("the columns must be int32 or int64, got float32", make("float[2] {0, 1}", "int64[3] {0, 1, 2}"));
  CHECK_ERROR("the offsets are missing", csr_array({2, 3}, two, array("int64[2] {0, 1}"), {}));
  CHECK_ERROR("row -1 is out of range", row_sparse_array({4}, two, array("int64[2] {-1, 1}")));
  CHECK_ERROR("the values must have the shape [2, 3]", row_sparse_array({4, 3}, two, array("int64[2] {0, 1}")));
  CHECK_ERROR("the values must have the shape [3]", sum_into_rows({4}, two, array("int64[3] {0}")));
  CHECK_ERROR("a CSR array must have rank 2", to_storage(two, csr));
  CHECK_ERROR("a row-sparse array must have rank 1 or more", array("float {1}", row_sparse));
  CHECK_ERROR("got string", array(R"(string[1] {"a"})", row_sparse));
  CHECK_ERROR("has a negative size", zeros(csr, DType::float32, {-1, 2}, host));
  CHECK_ERROR("a dense array has no components", components(two));
}

TEST_CASE("the kernels check components that a caller hands them directly") {
  for (const char* backend : {"reference", "cpu-onednn"}) {
    const OnHost on(config_for({backend}));
    const auto product = [&](const char* columns, const char* offsets) {
      call("CsrMatMul", {on.array("float[1] {1}"), on.array(columns), on.array(offsets), on.array("float[2] {1}")})
          .wait();
    };
    CHECK_ERROR("column 2 in row 0 is out of range for size 2", product("int64[1] {2}", "int64[2] {0, 1}"));
    CHECK_ERROR("the offsets must go from 0", product("int64[1] {0}", "int64[2] {0, 9}"));
  }
}

TEST_CASE_FIXTURE(OnHost, "assign goes between any two kinds of storage, and the target keeps its own") {
  for (const StorageKind from : {dense, csr, row_sparse}) {
    for (const StorageKind to : {dense, csr, row_sparse}) {
      const Array source = array(matrix, from);
      const Array target = array("float[3, 4] {7}", to);
      assign(target, source);
      assign(source, array("float[3, 4] {1}"));
      CHECK((target.storage() == to));
      CHECK_EQ(mismatch(target, matrix), "");
    }
  }
  CHECK_ERROR("the target is float32[3, 4] and the source float32[1, 1]",
              assign(array(matrix, csr), array("float[1, 1] {1}")));
}

TEST_CASE("a sparse array lives on a device, which need have no sparse kernels") {
  const OnHost on(config_for({"foo", "reference"}));
  const Device foo(on.runtime, "foo");
  const Array there = on.array(matrix, csr).to(foo);
  CHECK_EQ(components(there).indices.device().name(), "foo:0");
  CHECK((relu(there).storage() == csr));
  CHECK_EQ(mismatch(there + there, "float[3, 4] {0, 2, 0, 4, 0, 0, 0, 0, 6, 0, 0, 0}"), "");
  const Array rows = to_storage(there, row_sparse);
  CHECK_EQ(rows.device().name(), "foo:0");
  CHECK_EQ(mismatch(rows.to(on.host), matrix), "");
  CHECK_ERROR("the rows are on cpu, but the values are on foo:0",
              row_sparse_array({2}, on.array("float[1] {1}").to(foo), on.array("int64[1] {0}")));
}

}  // namespace tenon::testing
