// Which engines the real cuDNN would give us on several cards. Its deviceless mode plans for a card's description.
#include <dlfcn.h>
#include <fmt/ranges.h>

#include "attention/methods.hpp"
#include "cudnn/algorithms.hpp"
#include "tests/backends/cuda/subjects.hpp"

namespace tenon::testing::deviceless {
namespace {

using Integers = std::vector<std::int64_t>;

/// The figures are from data sheets, so a real card's ranking may differ.
struct Card {
  const char* name;
  int version;
  int multiprocessors;
  int shared_bytes;
  int threads;

  cuda::Descriptor properties() const {
    const std::string json = fmt::format(
        R"({{"deviceName": "NVIDIA {}", "deviceVer": {}, "multiProcessorCount": {}, "maxSharedMemoryPerBlockOptin": {},
        "maxThreadsPerSM": {}, "maxCtasPerSM": {}, "warpSize": 32, "maxSharedMemoryPerBlock": 49152,
        "reservedSharedMemoryPerBlock": 1024, "maxRegistersPerSM": 65536, "maxThreadsPerBlock": 1024,
        "maxBlockSize": [1024, 1024, 64], "regsPerBlock": 65536, "totalGlobalMem": 24000000000,
        "smClockRateKHz": 1980000, "l2CacheSize": 52428800, "maxGridSize": [2147483647, 65535, 65535],
        "memClockRateKHz": 2619000, "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1, "cudaDeviceId": 0,
        "driverVer": 13000}})",
        name, version, multiprocessors, shared_bytes, threads, threads / 64);
    return cuda::Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
        .set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, std::vector(json.begin(), json.end()))
        .finalize();
  }
};

constexpr Card cards[]{{"A100", 800, 108, 166912, 2048},
                       {"H100 80GB HBM3", 900, 132, 232448, 2048},
                       {"GeForce RTX 4090", 890, 128, 101376, 1536},
                       {"GeForce RTX 5090", 1200, 170, 101376, 1536}};

[[noreturn]] void skip(const std::string& reason) {
  constexpr int skipped = 77;
  fmt::print("skipped with cuDNN {}: {}\n", cudnnGetVersion(), reason);
  std::exit(skipped);
}

/// Without a driver, it loads the toolkit's stub of one, which refuses every call.
bool load_driver() {
  return dlopen("libcuda.so.1", RTLD_NOW) != nullptr || dlopen(TENON_DRIVER_STUB, RTLD_NOW) != nullptr;
}

/// The first engine that the backend would try, among those whose plan can be built if `builds`.
template <typename Problem>
std::optional<cuda::Engine> first_engine(const Problem& problem, cuda::Precision precision, const Card& card,
                                         bool builds = true) {
  const cuda::CudnnTarget target = card.properties();
  std::optional<cuda::Engine> first;
  cuda::offer_engines(cuda::graph_of(problem), cuda::rules_for(problem, precision), target,
                      [&](std::span<const cuda::Engine> engines) {
                        const auto found = std::ranges::find_if(engines, [&](const cuda::Engine& engine) {
                          return !builds || cudnnBackendFinalize(engine.plan(target).raw()) == CUDNN_STATUS_SUCCESS;
                        });
                        first = found != engines.end() ? std::optional(*found) : std::nullopt;
                        return first.has_value();
                      });
  return first;
}

bool uses_tensor_cores(const cuda::Engine& engine) {
  const auto notes = engine.configuration.parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)
                         .at(0)
                         .get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, 16);
  return std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0;
}

struct Layer {
  const char* name;
  Integers input;
  Integers weight;
  Integers output;
  std::int64_t stride;
  std::int64_t pad_before;
  std::int64_t pad_after;
  bool is_transposed = false;

  cuda::Convolution fitted(DType dtype) const {
    const auto each_axis = [&](std::int64_t value) { return Integers(input.size() - 2, value); };
    return cuda::fit_to_cudnn({dtype, is_transposed, input, weight, output, each_axis(stride), each_axis(1),
                               each_axis(pad_before), each_axis(pad_after)});
  }
};

const std::vector<Layer>& layers() {
  static const std::vector<Layer> rows{
      {"3x3", {1, 64, 56, 56}, {64, 64, 3, 3}, {1, 64, 56, 56}, 1, 1, 1},
      {"1x1 at batch 32", {32, 1024, 14, 14}, {256, 1024, 1, 1}, {32, 256, 14, 14}, 1, 0, 0},
      {"a stem", {1, 3, 224, 224}, {64, 3, 7, 7}, {1, 64, 112, 112}, 2, 3, 3},
      {"grouped", {1, 256, 28, 28}, {256, 8, 3, 3}, {1, 256, 28, 28}, 1, 1, 1},
      {"TensorFlow's SAME at stride 2", {1, 64, 112, 112}, {128, 64, 3, 3}, {1, 128, 56, 56}, 2, 0, 1},
      {"causal", {1, 256, 1000}, {256, 256, 7}, {1, 256, 1000}, 1, 6, 0},
      {"a volume", {1, 32, 16, 16, 16}, {32, 32, 3, 3, 3}, {1, 32, 16, 16, 16}, 1, 1, 1},
      {"a U-Net's transposed", {1, 128, 32, 32}, {128, 64, 2, 2}, {1, 64, 64, 64}, 2, 0, 0, true},
      {"transposed with unequal pads", {1, 128, 32, 32}, {128, 64, 3, 3}, {1, 64, 64, 64}, 2, 0, 1, true},
      {"a vocoder's transposed", {1, 256, 256}, {256, 128, 16}, {1, 128, 2048}, 8, 4, 4, true},
  };
  return rows;
}

/// Some releases of cuDNN want a real driver even so. With the one that is known not to, any failure is ours.
void require_mode() {
  constexpr std::size_t known_to_work = 91900;
  load_driver();
  const std::string refusal = error_of([] {
    if (!first_engine(layers()[0].fitted(DType::float32), cuda::Precision::tf32, cards[0])) {
      kit::unsupported("it builds no plan for a plain convolution");
    }
  });
  if (refusal != no_error && cudnnGetVersion() != known_to_work) {
    skip("its deviceless mode does not work here: " + refusal);
  }
}

TEST_CASE("with no device, no convolution gets the last resort, and the precision decides on tensor cores" *
          doctest::skip()) {
  require_mode();
  for (const Card& card : cards) {
    for (const Layer& layer : layers()) {
      for (const auto& [dtype, precision] :
           {std::pair{DType::float32, cuda::Precision::float32}, std::pair{DType::float32, cuda::Precision::tf32},
            std::pair{DType::float16, cuda::Precision::float16},
            std::pair{DType::bfloat16, cuda::Precision::bfloat16}}) {
        INFO(std::string(card.name), ", ", std::string(layer.name), ", precision ", static_cast<int>(precision));
        const std::optional<cuda::Engine> engine = first_engine(layer.fitted(dtype), precision, card);
        REQUIRE(engine);
        CHECK(engine->number != cuda::Engine::last_resort);
        // With few channels in a group, cuDNN may prefer other engines.
        if (precision == cuda::Precision::float32 || layer.weight[1] > 8) {
          CHECK(uses_tensor_cores(*engine) == (precision != cuda::Precision::float32));
        }
      }
    }
  }
}

TEST_CASE("with no device, a residual, a bias and Relu are fused into a convolution" * doctest::skip()) {
  require_mode();
  for (const Card& card : cards) {
    for (const DType dtype : {DType::float32, DType::float16}) {
      INFO(std::string(card.name), ", ", name_of(dtype));
      cuda::Convolution fused = layers()[0].fitted(dtype);
      fused.adds_residual = fused.adds_bias = fused.applies_relu = true;
      const std::optional<cuda::Engine> engine = first_engine(fused, cuda::Precision::float32, card);
      REQUIRE(engine);
      CHECK(uses_tensor_cores(*engine) == (dtype == DType::float16));
    }
  }
}

/// The operands lie as projections leave them, with their heads side by side.
cuda::AttentionProblem attention_of(DType dtype, std::int64_t groups, std::int64_t queries, std::int64_t keys,
                                    std::int64_t depth) {
  constexpr std::int64_t batch = 2;
  constexpr std::int64_t heads = 8;
  const auto side_by_side = [&](std::int64_t count, std::int64_t length) {
    return cuda::split_heads(cuda::view_of(Integers{batch, length, count * depth}), count);
  };
  return {.query = side_by_side(heads, queries),
          .key = side_by_side(groups, keys),
          .value = side_by_side(groups, keys),
          .result = side_by_side(heads, queries),
          .value_type = dtype,
          .scoring = {.scale = 0.125F, .dtype = dtype, .lengths = {.queries = queries, .capacity = keys}}};
}

std::vector<cuda::FusedAttention> attention_graphs() {
  std::vector<cuda::AttentionProblem> problems{
      attention_of(DType::float16, 8, 512, 512, 64),   attention_of(DType::float16, 8, 197, 197, 64),
      attention_of(DType::float16, 8, 4096, 77, 40),   attention_of(DType::float32, 8, 128, 128, 64),
      attention_of(DType::bfloat16, 2, 999, 999, 128), attention_of(DType::bfloat16, 1, 100, 700, 256),
      attention_of(DType::float16, 2, 300, 300, 64)};
  problems[3].scoring.masking = cuda::Masking::add;
  problems[3].scoring.mask_places = {.sample_stride = 128, .column_stride = 1};
  for (cuda::AttentionProblem& decoder : std::span(problems).subspan(4)) {
    decoder.scoring.window.right = 0;
  }
  problems[5].scoring.lengths.first_query = 600;
  problems[6].scoring.lengths.kind = cuda::SampleLengths::Kind::last_positions;
  std::vector<cuda::FusedAttention> graphs(problems.size());
  std::ranges::transform(problems, graphs.begin(), [](const cuda::AttentionProblem& problem) {
    return cuda::fit_to_cudnn(problem, cuda::Precision::float16).value();
  });
  return graphs;
}

TEST_CASE("with no device, attention gets a fused engine, whose kernel compiles" * doctest::skip()) {
  require_mode();
  if (!load_driver() || dlopen("libnvrtc.so.13", RTLD_NOW) == nullptr) {
    MESSAGE("attention is left out: cuDNN needs NVRTC, and a driver or the toolkit's stub of one");
    return;
  }
  const std::vector<cuda::FusedAttention> graphs = attention_graphs();
  for (const Card& card : cards) {
    for (const cuda::FusedAttention& graph : graphs) {
      INFO(std::string(card.name), ", graph ", &graph - graphs.data());
      const std::optional<cuda::Engine> engine = first_engine(graph, cuda::Precision::float16, card, false);
      REQUIRE(engine);
      CHECK(uses_tensor_cores(*engine));
      // Compiling takes most of a second, so only the graph with every operation is built. A stub cannot load it.
      if (&graph == &graphs.back()) {
        const std::string outcome = error_of([&] { engine->plan(card.properties()).finalize(); });
        CHECK_MESSAGE((outcome == no_error || outcome.find("cuLibraryLoadData") != std::string::npos), outcome);
      }
    }
  }
}

}  // namespace
}  // namespace tenon::testing::deviceless
