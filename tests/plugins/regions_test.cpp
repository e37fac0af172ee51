// A backend that is handed regions: where they lie, and how their blobs are cached. Python's tests check their ONNX.
#include "tenon/kit/regions.hpp"

#include <iterator>

#include "core/execute/ahead_of_time.hpp"
#include "core/execute/handles.hpp"
#include "core/onnx/region_export.hpp"
#include "tenon/eager.hpp"
#include "tenon/kit/registry.hpp"
#include "tests/loader/relay.hpp"
#include "tests/support/plans.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

Config toy_config() { return config_for({"toycompiler", "reference"}); }

std::string toy_steps(const std::string& nodes, const Config& config = toy_config()) {
  const std::string model = "g (float[N] x) => (float[] y) {" + nodes + "}";
  const std::vector<Value> inputs{value("float[3] {-100, 0, 2}")};
  const Program program = load(model, config);
  CHECK(difference(run(program, inputs).at(0), run(load(model), inputs).at(0)) == "");
  return steps_of(program, inputs);
}

TEST_CASE("a region gathers nodes that the file's order keeps apart") {
  CHECK(toy_steps("a = Abs(x) n = Neg(x) b = LeakyRelu(n) y = Add(a, b)") == "Neg Region Add");
  CHECK(toy_steps("a = LeakyRelu(x) n = Neg(a) b = Abs(n) y = Add(a, b)") == "Region Neg Region Add");
}

TEST_CASE("regions lie on both sides of a size that depends on data") {
  const std::string nodes =
      "a = Abs(x) i = NonZero(a) f = Cast<to = 1>(i) b = LeakyRelu(x) c = Abs(f) d = ReduceSum(c)";
  CHECK(toy_steps(nodes + " y = Add(b, d)") == "Region NonZero Cast Region ReduceSum Add");
}

TEST_CASE("the config can keep a node from the regions, or switch them off") {
  const std::string chain = "a = Abs(x) b = LeakyRelu(a) y = Abs(b)";
  Config config = toy_config();
  config.op_placement = {{"LeakyRelu", "reference"}};
  CHECK(toy_steps(chain, config) == "Region LeakyRelu Region");
  config.disabled_passes = {"toycompiler.regions"};
  CHECK(toy_steps(chain, config) == "Abs LeakyRelu Abs");
}

TEST_CASE("the members of a region that cannot be compiled run one by one, and a plan says why") {
  Config config = toy_config();
  config.disabled_passes = {"fold-constants"};
  const Program program =
      load("g (float[2] x) => (float[] y) <float[2] w = {-1, 2}> { a = Abs(w) y = Add(x, a) }", config);
  const std::vector<Value> inputs{value("float[2] {1, 1}")};
  CHECK(difference(run(program, inputs).at(0), value("float[2] {2, 3}")) == "");
  const PlanReport plan = describe_plan(program, inputs);
  CHECK(plan.steps.at(0).reason.find("the region reads a constant") != std::string::npos);
  CHECK(plan.steps.at(1).reason == "toycompiler: it compiles only float32 LeakyRelu and Abs");
}

TEST_CASE("an eager call is a region of one node") {
  const Runtime runtime(config_for({"toycompiler"}));
  const Array x(tensor("float[2] {-3, 4}"), Device(runtime));
  for (int turn = 0; turn < 3; ++turn) {
    CHECK(difference(call("Abs", {x}).read(), value("float[2] {3, 4}")) == "");
  }
}

std::ptrdiff_t file_count(const ScratchFolder& folder) {
  return std::distance(std::filesystem::directory_iterator(folder.path()), {});
}

TEST_CASE("one blob, compiled ahead of time, serves all sizes") {
  const ScratchFolder cache;
  Config config = toy_config();
  config.compile_cache = cache.path();
  const std::string model = model_bytes("g (float[N] x) => (float[] y) { a = LeakyRelu<alpha = 0.5>(x) y = Abs(a) }");
  const std::vector<Value> pair{value("float[2] {-2, 3}")};
  CHECK(compile_ahead(compiling_runtime(config).load_bytes(model), pair).blobs == 1);

  const Runtime runtime(config);
  const Program program = runtime.load_bytes(model);
  CHECK(difference(run(program, pair).at(0), value("float[2] {1, 3}")) == "");
  CHECK(difference(run(program, {value("float[3] {-8}")}).at(0), value("float[3] {4}")) == "");
  CHECK(RuntimeAccess::platform(runtime).compile_cache.compiled_count() == 0);
  CHECK(file_count(cache) == 1);
}

/// Accepts everything, and caches each region's model as its blob.
struct Archivist : kit::RegionBackend {
  Archivist(kit::Host /*host*/, kit::Settings settings) : RegionBackend(settings.number("opset", 17)) {}

  kit::Refusal refusal_of(kit::Node /*node*/) const override { return {}; }

  Preparer create(kit::Node region) const override {
    const auto compile = [&] {
      const std::string model = kit::onnx_bytes(region);
      const std::span<const std::byte> bytes = std::as_bytes(std::span(model));
      return std::vector(bytes.begin(), bytes.end());
    };
    kit::obtain_compiled(region, {.compile = compile, .load = [](std::span<const std::byte> /*blob*/) {}});
    kit::unsupported("it runs nothing");
  }
};

void fill_archivist(kit::Registry& registry) { registry.backend<Archivist>(); }

TEST_CASE("regions that differ only in their arithmetic on sizes, or in their opset, have different blobs") {
  const ScratchFolder cache;
  Config config = config_for({relay(kit::plugin<fill_archivist>("archivist", nullptr, nullptr)), "reference"});
  config.compile_cache = cache.path();
  const auto entries_after = [&](const std::string& arithmetic) {
    load("g (int64[N] x) => (int64[] y) { n = Shape(x) m = " + arithmetic + "(n, n) y = Add(x, m) }", config);
    return file_count(cache);
  };
  CHECK(entries_after("Add") == 1);
  CHECK(entries_after("Add") == 1);
  CHECK(entries_after("Mul") == 2);
  config.backend_settings["archivist"]["opset"] = "18";
  CHECK(entries_after("Mul") == 3);
  config.backend_settings["archivist"]["opset"] = "0";
  CHECK_ERROR("only if tenon_regions names an opset", entries_after("Mul"));
}

TEST_CASE("a region of over 2 GB needs a data file, to which its weights go with no copy") {
  constexpr std::int64_t weight_bytes = std::int64_t{1} << 22;
  constexpr std::size_t weight_count = 600;
  const std::vector<std::byte> shared_bytes(weight_bytes);
  const OpRegistry registry;
  const ValueType type = ValueType::tensor(DType::uint8, Shape{weight_bytes});
  Graph region;
  Node largest{.op = "Max", .outputs = {region.add_value({}, type)}, .definition = registry.find("", "Max")};
  while (largest.inputs.size() < weight_count) {
    largest.inputs.push_back(region.add_value(
        {},
        ValueType::of(std::make_shared<Constant>(DType::uint8, Integers{weight_bytes}, shared_bytes.data(), nullptr))));
  }
  region.outputs = largest.outputs;
  region.nodes = {largest};
  const std::vector<Shape> shapes(region.values.size(), *type.shape);

  CHECK_ERROR("too much for one protobuf message", export_region(region, shapes, 17, ""));
  const ExportedModel model = export_region(region, shapes, 17, "weights");
  CHECK(model.bytes.find(std::to_string((weight_count - 1) * weight_bytes)) != std::string::npos);
  CHECK(std::ranges::count_if(model.data, [&](std::string_view piece) {
          return piece.data() == reinterpret_cast<const char*>(shared_bytes.data()) && piece.size() == weight_bytes;
        }) == weight_count);
}

}  // namespace
}  // namespace tenon::testing
