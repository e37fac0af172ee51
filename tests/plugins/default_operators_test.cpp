// The contrib operators are there unasked, and yield to whatever else has their names.
#include "tenon/eager.hpp"
#include "tenon/kit/definition.hpp"
#include "tests/loader/relay.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

const char* const quick_gelu = "y = com.microsoft.QuickGelu<alpha = 0.0>(x)";

kit::Definition negating(const char* domain, const char* name, std::int64_t since_version = 1) {
  return kit::Definition(domain, name, "x: float32 -> y: float32", since_version)
      .attribute("alpha", 0.0F)
      .decomposition([](const kit::Builder& builder, kit::Node node) {
        builder.replace(node.output(), builder.op("Neg", {node.input(0)}));
      });
}

void fill_namesakes(kit::Registry& registry) {
  registry.add(negating("com.microsoft", "QuickGelu"));
  registry.add(negating("com.microsoft", "MatMulNBits"));
  registry.add(negating("com.microsoft", "FastGelu", 2));
  registry.add(negating("test", "BiasGelu"));
  registry.add(negating("test", "SimplifiedLayerNormalization"));
}

void fill_namesake_backend(kit::Registry& registry) {
  registry.backend();
  fill_namesakes(registry);
}

TEST_CASE("the contrib operators need no setting, and naming their plugin does no harm") {
  Config config = config_for();
  for (const std::vector<std::string>& plugins :
       {std::vector<std::string>{}, {"ort-contrib"}, {"ORT-contrib", "bcq"}}) {
    config.plugins = plugins;
    check_runs({{quick_gelu, {"float[2] {2, -6}"}, {"float[2] {1, -3}"}}}, config);
  }
}

TEST_CASE("another plugin's operator wins over the contrib operator of its name") {
  const std::string operators = relay(kit::plugin<fill_namesakes>("namesakes", nullptr, nullptr));
  std::vector<Config> configs(3, config_for({"cpu-onednn", "reference"}));
  configs[0].plugins = {operators};
  configs[1].plugins = {"ort-contrib", operators};
  configs[2].backends.push_back(relay(kit::plugin<fill_namesake_backend>("namesakes", nullptr, nullptr)));
  for (const Config& config : configs) {
    check_runs({{quick_gelu, {"float[2] {2, -6}"}, {"float[2] {-2, 6}"}},
                // The bundled kernels of this name would read operands that the node lacks.
                {"y = com.microsoft.MatMulNBits(x)", {"float[1] {2}"}, {"float[1] {-2}"}},
                // The other plugin defines only a later version.
                {"y = com.microsoft.FastGelu(x)", {"float[1] {20}"}, {"float[1] {20}"}}},
               config);
  }
}

TEST_CASE("a bare name goes to a contrib operator only if nothing else has it") {
  Config config = config_for();
  config.plugins = {relay(kit::plugin<fill_namesakes>("namesakes", nullptr, nullptr))};
  const Runtime runtime(config);
  const Array x(tensor("float[1] {20}"), Device(runtime));
  CHECK(call("BiasGelu", {x}).read().values<float>()[0] == -20.0F);
  CHECK(call("SimplifiedLayerNormalization", {x}).read().values<float>()[0] == -20.0F);
  CHECK(call("com.microsoft.BiasGelu", {x, x}).read().values<float>()[0] == 40.0F);
  CHECK(call("FusedMatMul", {x, x}).read().values<float>()[0] == 400.0F);
}

TEST_CASE("a model's function wins over a contrib operator, unless the plugin is listed") {
  const std::string model = R"(<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
    g (float[1] x) => (float[1] y) { y = com.microsoft.FastGelu(x) }
    <domain: "com.microsoft", opset_import: ["" : 21]>
    FastGelu (a) => (b) { b = Neg(a) })";
  Config config = config_for();
  check_runs({{model, {"float[1] {20}"}, {"float[1] {-20}"}}}, config);
  config.plugins = {"ort-contrib"};
  check_runs({{model, {"float[1] {20}"}, {"float[1] {20}"}}}, config);
}

}  // namespace
}  // namespace tenon::testing
