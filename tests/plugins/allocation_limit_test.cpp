// A device that states its largest allocation, and refuses any larger one.
#include "tenon/eager.hpp"
#include "tests/support/plans.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

/// A buffer holds up to 1,088 floats.
Config small_device() {
  Config config = config_for({"toydevice", "reference"});
  config.backend_settings["toydevice"]["largest_allocation"] = "4400";
  return config;
}

/// Five values are live on the device at once.
const char* const wide_model = R"(g (float[N] x) => (float[] y) {
  a = LeakyRelu<alpha = 0.5>(x)
  b = LeakyRelu<alpha = 0.25>(x)
  c = LeakyRelu<alpha = 2.0>(x)
  d = LeakyRelu<alpha = 3.0>(x)
  y = Sum(a, b, c, d)
})";

bool runs_on_device(const Program& program, std::int64_t count) {
  return steps_of(program, {random_tensor(DType::float32, {count}, 1)}, true).find("LeakyRelu@toydevice") !=
         std::string::npos;
}

TEST_CASE("an arena is spread over buffers that the device can give, while its sizes grow past them") {
  const Program program = load(wide_model, small_device());
  const Program oracle = load(wide_model);
  Context context = program.make_context();
  for (const std::int64_t count : {10, 100, 200, 300, 500, 700, 1000, 1050, 1088, 1089, 2000, 1088, 10}) {
    const std::vector<Value> inputs{random_tensor(DType::float32, {count}, 1)};
    std::vector<Value> outputs(1);
    context.run(inputs, outputs);
    CHECK_MESSAGE(difference(outputs[0], run(oracle, inputs)[0]) == "", count);
  }
  CHECK(runs_on_device(program, 1088));
  CHECK_FALSE(runs_on_device(program, 1089));
}

TEST_CASE("a node whose weight is too large for a buffer goes to the next backend") {
  Config config = small_device();
  config.disabled_passes = {"fold-constants"};
  const auto first_step = [&](std::int64_t count) {
    const Tensor weight = random_tensor(DType::float32, {count}, 1);
    const Program program = Runtime(config).load_bytes(model_around("y = LeakyRelu(w)", {{.constant = weight}}));
    return describe_plan(program, {}).steps.at(0);
  };
  CHECK(first_step(1088).backend == "toydevice");
  CHECK(first_step(1089).reason.ends_with("a tensor needs 4356 bytes, and its largest allocation is 4352"));
}

TEST_CASE("an eager array may fill a buffer, and a larger one is an error that says so") {
  const Runtime runtime(small_device());
  const auto upload = [&](std::int64_t count) {
    const Tensor elements = random_tensor(DType::float32, {count}, 1);
    CHECK(difference(Array(elements, Device(runtime, "toydevice")).read(), elements) == "");
  };
  upload(1088);
  CHECK_ERROR("the largest allocation of toydevice is 4352", upload(1089));
}

}  // namespace
}  // namespace tenon::testing
