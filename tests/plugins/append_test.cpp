// A plugin's own kernels that append in place, through abi/append.h.
#include "tenon/kit/append.hpp"

#include <numeric>

#include "tenon/kit/definition.hpp"
#include "tests/execute/step_counts.hpp"
#include "tests/loader/relay.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

constexpr tenon_layout never_made{
    .size = sizeof(tenon_layout),
    .name = "never",
    .byte_size = [](const tenon_layout*, const tenon_tensor*) -> std::uint64_t { return 0; },
    .convert = [](const tenon_layout*, const tenon_call*, tenon_error*) -> tenon_status { return TENON_FAILED; },
};

/// Adds a column of `x` to a matrix, and adds `x` to its first column, so that it both grows and overwrites.
/// A negative `x` fails it once it has written.
void tally(const kit::Call& call, const kit::Append& columns) {
  const float x = call.input(1).data<float>()[0];
  columns.copy_past(call);
  for (std::int64_t row = 0; row < call.output().size(0); ++row) {
    float* const elements = call.output().data<float>() + row * columns.present().strides[0];
    columns.preserve(call, row, 0, call.output().size(1));
    elements[0] += x;
    elements[call.output().size(1) - 1] = x;
  }
  if (x < 0) {
    kit::invalid("x is negative");
  }
}

std::unique_ptr<kit::Prepared> prepare_tally(const kit::Preparation& node) {
  const std::string_view misuse = node.text("misuse");
  if (misuse == "declines" && node.output().size(1) % 5 == 0) {
    kit::unsupported("not these");
  }
  const kit::Append columns(node, 0, 0, misuse == "axis" ? 2 : 1);
  if (misuse == "layout") {
    node.want_layout(0, &never_made);
  }
  return kit::prepared([columns](const kit::Call& call) { tally(call, columns); });
}

void fill_with_appends(kit::Registry& registry) {
  registry.backend<kit::Backend>();
  registry.add(kit::Definition("test", "Tally", "past: float32, x: float32 -> present: float32")
                   .attribute("misuse", "")
                   .rule([](const kit::Rule& rule) { rule.set_shape(0, {rule.shape(0)[0], rule.shape(0)[1] + 1}); }));
  registry.kernel({"test", "Tally"}, {.prepare = prepare_tally});
  // These two know nothing of the extension, like a kernel of release 1.0.
  registry.kernel({"test", "Tally"}, [](const kit::Call& call) {
    const std::int64_t width = call.input(0).size(1);
    for (std::int64_t row = 0; row < call.output().size(0); ++row) {
      float* const elements = call.output().data<float>() + row * (width + 1);
      std::copy_n(call.input(0).data<float>() + row * width, width, elements);
      elements[width] = call.input(1).data<float>()[0];
      elements[0] += elements[width];
    }
  });
  registry.kernel("ReduceSum", [](const kit::Call& call) {
    const std::span<const float> elements = call.input(0).elements<const float>();
    call.output().data<float>()[0] = std::reduce(elements.begin(), elements.end());
  });
}

Context tallying_context(const std::string& misuse) {
  static const std::string plugin = relay(kit::plugin<fill_with_appends>("appends", nullptr, nullptr));
  return load("g (float[2, n] past, float x) => (float[] present, float[] sum) { present = test.Tally<misuse = \"" +
                  misuse + "\">(past, x) sum = ReduceSum<keepdims = 0>(present) }",
              config_for({plugin}))
      .make_context({{"present", "past"}});
}

TEST_CASE("a kernel that both grows and overwrites its state is rolled back, and others see dense tensors") {
  for (const std::string misuse : {"", "declines"}) {
    CAPTURE(misuse);
    Context context = tallying_context(misuse);
    const Tensor one = tensor("float {1}");
    context.run({{"past", tensor("float[2, 1] {0, 10}")}, {"x", one}});
    const StepCounts counts;
    for (int calls = 2; calls < 14; ++calls) {
      if (misuse.empty()) {
        CHECK_ERROR("x is negative", context.run({{"x", tensor("float {-7}")}}));
      }
      CHECK(context.run({{"x", one}}).at("sum").tensor().values<float>()[0] == static_cast<float>(10 + 4 * calls));
    }
    // Each of the two sizes that are declined costs the next call a copy too.
    CHECK(counts.appends_in_place == (misuse.empty() ? 12 : 8));
    CHECK(context.carried("past").tensor().values<float>()[14] == 23);
  }
}

TEST_CASE("a request that the extension forbids fails the preparation") {
  const Values feeds{{"past", tensor("float[2, 1] {0}")}, {"x", tensor("float {1}")}};
  CHECK_ERROR("along an axis that it lacks", tallying_context("axis").run(feeds));
  CHECK_ERROR("a private layout for an operand that may have spare capacity", tallying_context("layout").run(feeds));
}

}  // namespace
}  // namespace tenon::testing
