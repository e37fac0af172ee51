// Where the parts of a composite go when the first backend lacks some of them.
#include "tenon/kit/definition.hpp"
#include "tests/loader/relay.hpp"
#include "tests/support/plans.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

/// Whole and Parts are -|x| of a square matrix, and Heavy is that times x. No backend has a kernel for Parts.
void fill_composites(kit::Registry& registry) {
  for (const std::string name : {"Whole", "Parts", "Heavy"}) {
    registry.add(kit::Definition("test", name, "x: float32 -> y: float32")
                     .decomposition([name](const kit::Builder& builder, kit::Node node) {
                       const kit::Tensor y = builder.op("Neg", {builder.op("Abs", {node.input(0)})});
                       builder.replace(node.output(), name == "Heavy" ? builder.op("MatMul", {y, node.input(0)}) : y);
                     }));
  }
}

void never_run(const kit::Call& /*call*/) { kit::failed("this kernel is only planned"); }

void fill_first(kit::Registry& registry) {
  registry.backend();
  registry.kernel("Neg", never_run);
  registry.kernel("MatMul", never_run);
}

void fill_later(kit::Registry& registry) {
  registry.backend();
  registry.kernel({"test", "Whole"}, never_run);
  registry.kernel({"test", "Heavy"}, never_run);
}

std::string placed_parts(const std::string& op, const std::map<std::string, std::string>& placement = {}) {
  Config config = config_for({relay(kit::plugin<fill_first>("first", nullptr, nullptr)),
                              relay(kit::plugin<fill_later>("later", nullptr, nullptr)), "reference"});
  config.plugins = {relay(kit::plugin<fill_composites>("composites", nullptr, nullptr))};
  config.op_placement = placement;
  const Program program = load("g (float[2, 2] x) => (float[] y) { y = test." + op + "(x) }", config);
  return steps_of(program, {tensor("float[2, 2] {1}")}, true);
}

TEST_CASE("each part of a composite that nobody takes whole goes to the first backend that takes it") {
  CHECK(placed_parts("Parts") == "Abs@reference Neg@first");
  CHECK(placed_parts("Parts", {{"Parts", "reference"}}) == "Abs@reference Neg@reference");
}

TEST_CASE("a later backend's kernel for the whole wins over trivial parts, but not over a matmul") {
  CHECK(placed_parts("Whole") == "Whole@later");
  CHECK(placed_parts("Heavy") == "Abs@reference Neg@first MatMul@first");
}

}  // namespace
}  // namespace tenon::testing
