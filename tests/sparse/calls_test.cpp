// Calls on sparse arrays: the storage of their results, the sparse kernels, and the way through dense copies.
#include <sys/mman.h>

#include "core/eager/array_state.hpp"
#include "core/eager/cell.hpp"
#include "tenon/trace.hpp"
#include "tests/sparse/sparse.hpp"

namespace tenon::testing {
namespace {

constexpr const char* first = "float[3, 4] {0, 0.5, 0, -0.25, 0, 0, 0, 0, 0.75, 0, 0, 0}";
constexpr const char* second = "float[3, 4] {0, 2, 3, 0, 0, -4, 0, 0, 0, 0, 0, 0}";
constexpr const char* full = "float[3, 4] {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}";
constexpr const char* tall = "float[4, 2] {1, 2, 3, 4, 5, 6, 7, 8}";
constexpr const char* flags = "bool[2, 2] {1, 1, 0, 0}";
constexpr const char* bits = "int32[2, 2] {6, 3, 0, 0}";

struct Operand {
  const char* text;
  StorageKind storage = dense;
};

struct FormCase {
  std::string op;
  std::vector<Operand> inputs;
  StorageKind result;
  NamedAttributes attributes;
};

/// A sparse kernel, which a warning would deny, gives what the dense one does.
void check_forms(const std::vector<FormCase>& cases, std::vector<std::string> backends = {"reference"}) {
  const OnHost on(with_warnings(config_for(std::move(backends))));
  for (const FormCase& row : cases) {
    INFO(row.op, " of ", std::string(row.inputs.front().text), " and ", std::string(row.inputs.back().text));
    std::vector<Array> sparse;
    std::vector<Array> plain;
    for (const auto& [text, storage] : row.inputs) {
      sparse.push_back(on.array(text, storage));
      plain.push_back(on.array(text));
    }
    Array result;
    CHECK_EQ(standard_error_of([&] { result = call(row.op, sparse, row.attributes); }), "");
    CHECK((result.storage() == row.result));
    CHECK_EQ(difference(result.read(), call(row.op, plain, row.attributes).read()), "");
  }
}

}  // namespace

TEST_CASE("element-wise operators that keep zeros keep the storage") {
  std::vector<FormCase> cases;
  for (const StorageKind kind : {csr, row_sparse}) {
    for (const char* op : {"Abs",    "Neg",      "Sign",   "Ceil",  "Floor", "Round",     "Sqrt",
                           "Erf",    "IsNaN",    "IsInf",  "Sin",   "Tan",   "Asin",      "Atan",
                           "Sinh",   "Tanh",     "Asinh",  "Atanh", "Relu",  "LeakyRelu", "ThresholdedRelu",
                           "Elu",    "Selu",     "Gelu",   "Mish",  "Swish", "Softsign",  "HardSwish",
                           "Shrink", "Identity", "Dropout"}) {
      cases.push_back({op, {{first, kind}}, kind});
    }
    cases.push_back({"Cast", {{second, kind}}, kind, {{"to", DType::int8}}});
    cases.push_back({"CastLike", {{second, kind}, {bits}}, kind});
    for (const char* op : {"Add", "Sub", "Sum", "Mean", "Min", "Max", "Less", "Greater", "Mul"}) {
      cases.push_back({op, {{first, kind}, {second, kind}}, kind});
      cases.push_back({op, {{"float[3, 4] {0}", kind}, {second, kind}}, kind});
    }
    for (const std::string op : {"And", "Or", "Xor"}) {
      cases.push_back({op, {{flags, kind}, {"bool[2, 2] {1, 0, 1, 0}", kind}}, kind});
      cases.push_back({"Bitwise" + op, {{bits, kind}, {"int32[2, 2] {5, 0, 1, 0}", kind}}, kind});
    }
    for (const char* other : {full, "float {2}", "float[4] {1, 2, 3, 4}", "float[3, 1] {1, 2, 3}", "float[1, 1] {5}"}) {
      cases.push_back({"Mul", {{other}, {first, kind}}, kind});
      cases.push_back({"Div", {{first, kind}, {other}}, kind});
      cases.push_back({"PRelu", {{first, kind}, {other}}, kind});
      cases.push_back({"Mul", {{"float[3, 4] {0}", kind}, {other}}, kind});
    }
    for (const char* op : {"Add", "Sub", "Sum"}) {
      cases.push_back({op, {{first, kind}, {full}}, dense});
      cases.push_back({op, {{full}, {first, kind}}, dense});
    }
    for (const char* op : {"Shape", "Size", "ReduceSum", "ReduceSumSquare", "ReduceL1", "ReduceL2"}) {
      cases.push_back({op, {{first, kind}}, dense});
      cases.push_back({op, {{"float[3, 4] {0}", kind}}, dense});
    }
  }
  check_forms(cases);
}

TEST_CASE("a CSR matrix is multiplied, transposed and summed as it is") {
  const std::vector<FormCase> cases{
      {"MatMul", {{first, csr}, {tall}}, dense},
      {"MatMul", {{first, csr}, {"float[4] {1, 2, 3, 4}"}}, dense},
      {"MatMul", {{"float[2, 3] {1, 2, 3, 4, 5, 6}"}, {first, csr}}, dense},
      {"MatMul", {{"float[3] {1, 2, 3}"}, {first, csr}}, dense},
      {"MatMul", {{"float[0, 4] {}", csr}, {tall}}, dense},
      {"MatMul", {{"float[2, 0] {}", csr}, {"float[0, 3] {}"}}, dense},
      {"MatMul", {{bits, csr}, {"int32[2, 1] {-2, 5}"}}, dense},
      {"Gemm", {{first, csr}, {tall}, {"float[2] {1, 2}"}}, dense, {{"alpha", 2.0}, {"beta", -1.0}}},
      {"Gemm", {{first, csr}, {full}}, dense, {{"transA", 1}}},
      {"Gemm", {{first, csr}, {full}}, dense, {{"transB", 1}}},
      {"Gemm", {{full}, {first, csr}}, dense, {{"transB", 1}}},
      {"Transpose", {{first, csr}}, csr},
      {"Transpose", {{first, csr}}, csr, {{"perm", {0, 1}}}},
      {"ReduceSum", {{first, csr}, {"int64[1] {0}"}}, dense},
      {"ReduceSum", {{first, csr}, {"int64[1] {-1}"}}, dense, {{"keepdims", 0}}},
  };
  check_forms(cases);
  check_forms(cases, {"cpu-onednn", "reference"});
}

TEST_CASE("threads share the rows of a large product, however uneven they are") {
  const OnHost on(config_for({"cpu-onednn", "reference"}));
  for (const DType dtype : {DType::float32, DType::float64}) {
    const Array lengths(random_tensor(dtype, {301, 1}, 1), on.host);
    const Array matrix = relu(Array(random_tensor(dtype, {301, 200}, 2), on.host) + lengths * 2);
    const Array other(random_tensor(dtype, {200, 19}, 3), on.host);
    CHECK_EQ(
        difference(matmul(to_storage(matrix, csr), other).read(), matmul(matrix, other).read(), Tolerance{1e-4, 1e-4}),
        "");
  }
}

TEST_CASE_FIXTURE(OnHost, "a matrix that would take terabytes if it were dense is multiplied") {
  constexpr std::int64_t size = 1 << 20;
  std::vector<std::int64_t> offsets(size + 1, 2);
  offsets[0] = 0;
  const Array matrix = csr_array({size, size}, array("float[2] {2, -3}"), array("int64[2] {7, 1048575}"),
                                 Array::from({size + 1}, offsets, host));
  const Array ones = Array::full(DType::float32, {size}, 1, host);
  CHECK_EQ(mismatch(sum(matmul(relu(matrix) * 5 + matrix, ones)), "float {9}"), "");
}

TEST_CASE("an update by a row-sparse gradient touches only its rows") {
  const OnHost on(config_for({"cpu-onednn", "reference"}));
  const std::int64_t page = sysconf(_SC_PAGESIZE);
  const std::int64_t width = page / std::int64_t{sizeof(float)};
  for (const std::int64_t rows : {5, 2048}) {
    const Array table = Array::full(DType::float32, {rows, width}, 1, on.host);
    const Array slopes = Array::full(DType::float32, {3, width}, 1, on.host);
    const Array step = sum_into_rows(table.shape(), slopes, on.array("int64[3] {-1, 0, -1}"));

    // The pages between the first row and the last can be neither read nor written.
    const auto second_row = reinterpret_cast<std::intptr_t>(ArrayAccess::state(table).cell->storage->data) + page;
    auto* const guarded = reinterpret_cast<void*>((second_row + page - 1) / page * page);
    REQUIRE_EQ(mprotect(guarded, (rows - 3) * page, PROT_NONE), 0);
    CHECK_EQ(error_of([&] { (table -= 0.5 * step).wait(); }), no_error);
    REQUIRE_EQ(mprotect(guarded, (rows - 3) * page, PROT_READ | PROT_WRITE), 0);
    CHECK_EQ(mismatch(mean(call("Gather", {table, on.array("int64[3] {0, 1, -1}")}), {1}), "float[3] {0.5, 1, 0}"), "");
  }
}

TEST_CASE("with no sparse kernel the dense one runs, and a warning says so once") {
  const OnHost on(with_warnings());
  const auto cosine = [&](const char* text, StorageKind storage) {
    const Array result = call("Cos", {on.array(text, storage)});
    CHECK((result.storage() == dense));
    CHECK_EQ(difference(result.read(), call("Cos", {on.array(text)}).read()), "");
  };
  const std::string log = standard_error_of([&] {
    cosine(first, csr);
    cosine(first, csr);
    cosine(tall, csr);
  });
  CHECK_MESSAGE(log.starts_with("tenon: warning: Cos has no sparse kernel on cpu for (CSR) -> (dense)"), log);
  CHECK_EQ(std::ranges::count(log, '\n'), 1);
  CHECK_NE(standard_error_of([&] { cosine(first, row_sparse); }), "");
}

TEST_CASE_FIXTURE(OnHost, "operands that no form takes give the dense answer") {
  const auto check = [&](const char* op, Operand left, Operand right, const NamedAttributes& attributes = {}) {
    const Array result = call(op, {array(left.text, left.storage), array(right.text, right.storage)}, attributes);
    CHECK_MESSAGE(difference(result.read(), call(op, {array(left.text), array(right.text)}, attributes).read()) == "",
                  op);
  };
  check("Add", {first, csr}, {"float {1}"});
  check("Add", {first, csr}, {second, row_sparse});
  check("Mul", {"float[1, 4] {0, 1, 0, 2}", csr}, {full});
  check("Div", {full}, {first, csr});
  check("MatMul", {first, csr}, {tall, csr});
  check("MatMul", {first, csr}, {"float[2, 4, 1] {1, 2, 3, 4, 5, 6, 7, 8}"});
  check("Gemm", {bits, csr}, {bits}, {{"alpha", -3}});
  check("Reshape", {first}, {"int64[1] {12}", row_sparse});
  CHECK_EQ(mismatch(call("NonZero", {array(bits, csr)}), "int64[2, 2] {0, 0, 0, 1}"), "");
  CHECK_EQ(
      mismatch(call("Shrink", {array("float[1, 1] {0}", csr)}, {{"lambd", -1.0}, {"bias", 2.0}}), "float[1, 1] {2}"),
      "");
}

TEST_CASE_FIXTURE(OnHost, "a given output keeps its storage, in every write mode") {
  for (const char* op : {"Neg", "Cos"}) {
    const Array result = call(op, {array(first)});
    for (const StorageKind from : {dense, csr, row_sparse}) {
      for (const StorageKind to : {dense, csr, row_sparse}) {
        INFO(op, " from ", static_cast<int>(from), " to ", static_cast<int>(to));
        const auto check = [&](Output output, const Array& input, const Array& expected) {
          call_into({&output, 1}, op, {input});
          CHECK((output.array.storage() == to));
          CHECK_EQ(difference(output.array.read(), expected.read()), "");
        };
        check({array(second, to), Write::overwrite}, array(first, from), result);
        check({array(second, to), Write::accumulate}, array(first, from), result + array(second));
        check({array(second, to), Write::skip}, array(first, from), array(second));
        const Array both = array(first, to);
        check({both, Write::in_place}, both, result);
      }
    }
  }
}

TEST_CASE_FIXTURE(OnHost, "a wrong call fails where it is made, and writes nothing") {
  CHECK_ERROR("must match, got 4 and 3", matmul(array(first, csr), array(full)));
  CHECK_ERROR("must match, got float32 and int32", array(first, csr) * array("int32 {1}"));
  for (const char* op : {"Neg", "Cos"}) {
    Output output{array(tall, csr)};
    CHECK_ERROR("float32[4, 2]", call_into({&output, 1}, op, {array(first, csr)}));
    CHECK_EQ(mismatch(output.array, tall), "");
    output = {array(first, csr), Write::in_place};
    CHECK_ERROR("in place", call_into({&output, 1}, op, {array(first, csr)}));
  }
}

TEST_CASE_FIXTURE(OnHost, "deferred calls know the storage of their results") {
  const Array matrix = array(first, csr);
  const Array table = array(full);
  std::vector<Array> results;
  CHECK(steps_of([&] {
          const Deferred deferred;
          results = {relu(matrix) * 2, call("Cos", {matrix}), to_storage(table, row_sparse),
                     sum_into_rows({2, 4}, table, array("int64[3] {1}"))};
          matrix += table;
          CHECK((results[0].storage() == csr && results[1].storage() == dense && results[2].storage() == row_sparse));
        }).empty());
  CHECK_EQ(mismatch(components(results[0]).values, "float[3] {1, 0, 1.5}"), "");
  CHECK_EQ(mismatch(results[2], full), "");
  CHECK_EQ(mismatch(components(results[3]).values, "float[1, 4] {15, 18, 21, 24}"), "");
  CHECK((matrix.storage() == csr));
  CHECK_EQ(difference(matrix.read(), (array(first) + table).read()), "");
}

}  // namespace tenon::testing
