// Sparse kernels that a plugin supplies.
#include "tenon/kit/definition.hpp"
#include "tenon/kit/sparse.hpp"
#include "tests/loader/relay.hpp"
#include "tests/sparse/sparse.hpp"

namespace tenon::testing {
namespace {

void trace_of_csr(const kit::Call& call) {
  const kit::SparsePattern pattern(call.input(1), call.input(2));
  float total = 0;
  for (std::int64_t row = 0; row < pattern.run_count(); ++row) {
    for (std::int64_t position = pattern.begin(row); position < pattern.end(row); ++position) {
      total += pattern.index(position) == row ? call.input(0).data<float>()[position] : 0;
    }
  }
  *call.output().data<float>() = total;
}

void fill(kit::Registry& registry) {
  const auto scalar = [](const kit::Rule& rule) { rule.set_shape(0, {}); };
  const auto same_shape = [](const kit::Rule& rule) { rule.set_shape(0, rule.shape(0)); };
  registry.add(kit::Definition("test", "Trace", "x: float32 -> y: float32").rule(scalar));
  registry.kernel({"test", "Trace"}, [](const kit::Call& call) {
    float& total = *call.output().data<float>() = 0;
    for (std::int64_t row = 0; row < call.input(0).size(0); ++row) {
      total += call.input(0).data<float>()[row * (call.input(0).size(1) + 1)];
    }
  });
  for (const char* name : {"CsrTrace", "TraceWithNoKernel"}) {
    registry.add(
        kit::Definition("test", name, "values: float32, columns: int64, offsets: int64 -> y: float32").rule(scalar));
  }
  registry.kernel({"test", "CsrTrace"}, trace_of_csr);

  registry.add(kit::Definition("test", "Increment", "x&: float32 -> y: float32").rule(same_shape));
  registry.kernel({"test", "Increment"}, [](const kit::Call& call) {
    std::ranges::transform(call.input(0).elements<float>(), call.output().data<float>(), [](float& x) { return x++; });
  });
  registry.add(kit::Definition("test", "Faulty", "x: float32 -> y: float32")
                   .required("fault", TENON_ATTRIBUTE_INT)
                   .rule(same_shape));
}

void lower_with_a_fault(const kit::SparseCall& call) {
  const kit::Components x = call.input(0);
  switch (call.node().integer("fault")) {
    case 0: return;
    case 1: return call.set_output(0, kit::Components::dense(call.builder().op("Neg", {call.node().input(0)})));
    case 2: return call.set_output(0, x.with(x.indices));
    case 3: return call.set_output(0, {TENON_STORAGE_CSR, x.values, x.indices, {}});
    case 4: return call.set_output(1, x);
    case 5: return call.set_output(0, {7, x.values, x.indices, x.offsets});
    case 6: return call.set_output(0, kit::Components::dense(call.node().output()));
    default: return call.set_output(0, x.with(call.builder().node("test", "Increment", {x.values})[0]));
  }
}

void fill_with_forms(kit::Registry& registry) {
  fill(registry);
  for (const char* name : {"TraceWithNoKernel", "CsrTrace"}) {
    registry.add(kit::SparseForm({"test", "Trace"}, [name](const kit::SparseCall& call) {
      const kit::Components x = call.input(0);
      if (!x.is_csr()) {
        kit::unsupported("x is not CSR");
      }
      call.set_output(0,
                      kit::Components::dense(call.builder().node("test", name, {x.values, x.indices, x.offsets})[0]));
    }));
  }
  registry.add(kit::SparseForm("Abs", [](const kit::SparseCall& call) {
    const kit::Tensor values = call.input(0).values;
    call.set_output(0, call.input(0).with(call.builder().op("Max", {values, call.builder().op("Neg", {values})})));
  }));
  registry.add(kit::SparseForm({"test", "Faulty"}, lower_with_a_fault));
}

void fill_badly(kit::Registry& registry) {
  fill(registry);
  registry.add(kit::SparseForm({"", "Abs", 0}, [](const kit::SparseCall& /*call*/) {}));
}

Config with_plugin(std::string file) {
  Config config = config_for();
  config.plugins = {std::move(file)};
  return config;
}

struct WithPlugin : OnHost {
  WithPlugin() : OnHost(with_plugin(file())) {}

  static std::string file() {
    static const std::string path = relay(kit::plugin<fill_with_forms>("forms", nullptr, nullptr));
    return path;
  }
};

constexpr const char* square = "float[2, 2] {0, -1, 0, 3}";

}  // namespace

TEST_CASE_FIXTURE(WithPlugin, "a plugin supplies a sparse kernel, past forms that decline or lack a kernel") {
  for (const StorageKind storage : {csr, csr, row_sparse}) {
    const Array x = array(square, storage);
    const std::vector<std::string> steps = steps_of([&] { CHECK_EQ(mismatch(call("Trace", {x}), "float {3}"), ""); });
    CHECK_EQ(steps.back(), storage == csr ? "CsrTrace" : "Trace");
    CHECK_EQ(steps.size() == 1, storage == csr);
  }
}

TEST_CASE_FIXTURE(WithPlugin, "a plugin's form of a standard operator comes before the built-in one") {
  const Array x = array(square, csr);
  Array y;
  CHECK((steps_of([&] { y = call("Abs", {x}); }) == std::vector<std::string>{"Neg", "Max"}));
  CHECK((y.storage() == csr));
  CHECK_EQ(mismatch(y, "float[2, 2] {0, 1, 0, 3}"), "");
}

TEST_CASE_FIXTURE(WithPlugin, "an input that the dense kernel writes to is converted back") {
  const Array x = array(square, csr);
  CHECK_EQ(mismatch(call("Increment", {x}), square), "");
  CHECK((x.storage() == csr));
  CHECK_EQ(mismatch(components(x).values, "float[3] {1, 1, 4}"), "");
}

TEST_CASE_FIXTURE(WithPlugin, "the fault of a form names its plugin") {
  const char* const reasons[] = {
      "output 0 is dense, so it must have values",   "it reads a sparse input as if it were dense",
      "the values of output 0 must be float32",      "output 0 is CSR, so it must have offsets",
      "it sets output 1, but the call has 1",        "there is no storage with the number 7",
      "an output of the call cannot be a component", "it has Increment write to a component of a sparse input",
  };
  for (std::size_t fault = 0; fault < std::size(reasons); ++fault) {
    CHECK_ERROR(std::string(R"(the sparse form of Faulty in plugin "forms": )") + reasons[fault],
                call("Faulty", {array(square, csr)}, {{"fault", fault}}));
  }
  CHECK_ERROR("the revision of the sparse form of Abs must be at least 1",
              Runtime(with_plugin(relay(kit::plugin<fill_badly>("bad", nullptr, nullptr)))));
}

}  // namespace tenon::testing
