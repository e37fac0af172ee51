// Saving Programs as ONNX. ONNX's own checker and shape inference judge each file.
#include <onnx/checker.h>

#include <fstream>

#include "tests/support/scratch_folder.hpp"
#include "tests/tracing/tracing.hpp"

namespace tenon::testing {
namespace {

namespace proto = ONNX_NAMESPACE;

proto::ModelProto parsed(const std::filesystem::path& file) {
  proto::ModelProto model;
  std::ifstream stream(file, std::ios::binary);
  REQUIRE(model.ParseFromIstream(&stream));
  return model;
}

std::int64_t opset_of(const proto::ModelProto& model) { return model.opset_import(0).version(); }

struct Saving : WithEffects {
  /// The file is valid, and gives what the Program does.
  proto::ModelProto check_saved(const Program& program, const std::vector<const char*>& feeds,
                                SaveOptions options = {}) {
    save_onnx(program, file, options);
    CHECK_NOTHROW(proto::checker::check_model(file.string(), true));
    std::vector<Value> inputs;
    inputs.reserve(feeds.size());
    for (const char* feed : feeds) {
      inputs.push_back(value(feed));
    }
    const Program loaded = runtime.load(file);
    const std::vector<Value> expected = run(program, inputs);
    const std::vector<Value> actual = run(loaded, inputs);
    for (std::size_t output = 0; output < expected.size(); ++output) {
      CHECK_EQ(loaded.outputs().at(output).name, program.outputs()[output].name);
      CHECK_EQ(difference(actual.at(output), expected[output]), "");
    }
    return parsed(file);
  }

  Program traced(const std::function<Array(const Array&)>& function) const {
    Trace trace(host);
    return trace.finish({{"y", function(trace.input("x", DType::float32, {"batch", 4}))}});
  }

  ScratchFolder folder;
  std::filesystem::path file = folder.path() / "m.onnx";
};

constexpr const char* rows = "float[2, 4] {1, -2, 3, -4, 0.5, 0, 7, 8}";

}  // namespace

TEST_CASE_FIXTURE(Saving, "a saved trace keeps its names and its symbolic sizes") {
  const Array weight = array("float[4, 1] {1, 2, 3, 4}");
  Trace trace(host);
  trace.name("head.weight", weight);
  const Program program =
      trace.finish({{"y", relu(matmul(trace.input("x", DType::float32, {"batch", 4}), weight)) + 1}});
  const proto::GraphProto graph = check_saved(program, {rows}).graph();
  CHECK_EQ(graph.initializer(0).name(), "head.weight");
  CHECK_EQ(graph.input(0).type().tensor_type().shape().dim(0).dim_param(), "batch");
  CHECK_EQ(graph.output(0).type().tensor_type().shape().dim(0).dim_param(), "batch");
  CHECK_EQ(mismatch(run(runtime.load_bytes(onnx_bytes(program)), {tensor("float[1, 4] {1}")})[0], "float[1, 1] {11}"),
           "");
}

TEST_CASE_FIXTURE(Saving, "a trace is saved in the oldest opset that holds all its calls") {
  const Program old_model = model(R"(g (float[N, 4] x, bool c = {1}) => (y) {
    y = If<then_branch = a () => (t) { t = ReduceMean<axes = [1]>(x) }, else_branch = b () => (e) { e = Softmax(x) }>(c)
  })",
                                  11);
  const std::pair<std::int64_t, std::function<Array(const Array&)>> cases[] = {
      {21, [](const Array& x) { return call_for(2, "Split", {x}, {{"axis", 1}})[1]; }},
      {21, [](const Array& x) { return call("Cast", {x}, {{"to", DType::int8}, {"round_mode", "up"}}); }},
      {21,
       [](const Array& x) {
         return -call("Squeeze", {call("Unsqueeze", {x}, {{"axes", {0}}}, {.version = 11})}, {{"axes", {0}}},
                      {.version = 1});
       }},
      {21, [](const Array& x) { return -call("Softmax", {reshape(x, {-1, 2, 2})}, {}, {.version = 9}); }},
      {21, [&](const Array& x) { return call("Upsample", {x, array("float[2] {1, 2}")}); }},
      {21, [&](const Array& x) { return call("Dropout", {x, array("float {0}"), array("bool {1}")}); }},
      {21, [&](const Array& x) { return -call(old_model, {x})[0]; }},
      {21, [](const Array& x) { return call("ai.onnx.ml.Binarizer", {x}); }},
      {21, [](const Array& x) { return call("MeanVarianceNormalization", {reshape(x, {-1, 1, 2, 2})}); }},
      {21,
       [](const Array& x) {
         return call("TfIdfVectorizer", {cast(x, DType::int64)},
                     {{"min_gram_length", 1},
                      {"max_gram_length", 1},
                      {"max_skip_count", 0},
                      {"ngram_counts", {0}},
                      {"ngram_indexes", {0}},
                      {"pool_int64s", {7}}});
       }},
      {22, [](const Array& x) { return call("Sin", {cast(x, DType::bfloat16)}); }},
      {22,
       [](const Array& x) {
         return call("MaxPool", {reshape(x, {-1, 1, 4})}, {{"kernel_shape", {1}}, {"strides", {2}}, {"ceil_mode", 1}});
       }},
      {23, [&](const Array& x) { return call("RMSNormalization", {x, array("float[4] {2}")}); }},
      {24, [](const Array& x) { return call("Swish", {x}); }},
      {25, [](const Array& x) { return cast(x, DType::int2); }},
      {26, [&](const Array& x) { return call("CumProd", {x, array("int64 {1}")}); }},
  };
  for (const auto& row : cases) {
    INFO("row ", &row - cases);
    CHECK_EQ(opset_of(check_saved(traced(row.second), {rows})), row.first);
  }
}

TEST_CASE_FIXTURE(Saving, "a loaded model is saved, in its own opset if that is a usual one") {
  const struct {
    const char* text;
    std::vector<const char*> feeds;
    std::int64_t opset;
    std::int64_t saved_opset;
  } cases[] = {
      {"g (float[N, 4] x) => (y) { y = Clip<min = 0.0>(x) }", {rows}, 9, 9},
      {"g (float[N, 4] x) => (y) { y = Clip<min = 0.0>(x) }", {rows}, 6, 21},
      {"g (float[N, 4] x, float k = {2}) => (y, k, x) { y = Mul(x, k) }", {rows, "float {3}"}, 27, 21},
      {R"(g (string[1] s) => (y) <string[2] t = {"a", ""}> { y = Concat<axis = 0>(s, t) })",
       {R"(string[1] {"b"})"},
       13,
       13},
      {"g (seq(float[]) s, optional(float[1]) o) => (n, h) { n = SequenceLength(s) h = OptionalHasElement(o) }",
       {"seq(float[1] {1})", "nothing"},
       18,
       18},
      {"g (int64[1] n) => (y) { y = ConstantOfShape<value = int32[1] {7}>(n) }", {"int64[1] {2}"}, 20, 20},
      // The body returns a constant, a value from outside, and one value twice, and reuses a name of the main graph.
      {R"(g (float[N, 4] x, int64 n) => (float[N, 4] y, a, b, c) {
         y, a, b, c = Loop<body = l (int64 i, bool go, float[N, 4] y) => (bool go, float[N, 4] s, s, x, k) <float k = {5}> {
           s = Add(y, x)
         }>(n, , x) })",
       {rows, "int64 {2}"},
       16,
       16},
  };
  for (const auto& row : cases) {
    INFO(std::string(row.text));
    CHECK_EQ(opset_of(check_saved(model(row.text, row.opset), row.feeds)), row.saved_opset);
  }
  const Program scan = model(R"(g (float[1, 2] x) => (y) {
    y = Scan<num_scan_inputs = 1, body = b (float e) => (float f) { f = Neg(e) }>(, x) })",
                             8);
  CHECK_EQ(opset_of(check_saved(scan, {"float[1, 2] {1, 2}"})), 8);
  CHECK_ERROR("Scan is of version 1 of its domain, but the file needs version 21",
              onnx_bytes(traced([&](const Array& x) { return x + sum(call(scan, {array("float[1, 2] {1}")})[0]); })));
}

TEST_CASE_FIXTURE(Saving, "a plugin's operator is saved as itself, or on request as its parts") {
  const Program program = traced([](const Array& x) { return call("Halve", {x}); });
  CHECK_EQ(check_saved(program, {rows}).graph().node(0).domain(), "test");
  CHECK_EQ(check_saved(program, {rows}, {.decompose_plugins = true}).opset_import_size(), 1);
  CHECK_EQ(mismatch(run(Runtime(config_for()).load(file), {tensor("float[1, 4] {1}")})[0], "float[1, 4] {0.5}"), "");
}

TEST_CASE_FIXTURE(Saving, "weights can go to a second file, and saving over a loaded model leaves it whole") {
  const auto network = [&](std::uint64_t seed) {
    const Array first(random_tensor(DType::float32, {4, 4099}, seed), host);
    const Array second(random_tensor(DType::float32, {4099, 2}, seed), host);
    return traced([&](const Array& x) { return matmul(matmul(x, first), second); });
  };
  check_saved(network(1), {rows}, {.external_data = true});
  CHECK_LT(std::filesystem::file_size(file), 1024);
  const Program loaded = runtime.load(file);
  check_saved(network(2), {rows}, {.external_data = true});
  CHECK_EQ(difference(run(loaded, {tensor(rows)})[0], run(network(1), {tensor(rows)})[0]), "");
  check_saved(loaded, {rows}, {.external_data = true});
  CHECK_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 2);
}

TEST_CASE_FIXTURE(Saving, "a file that cannot be written is named, and nothing is left behind") {
  const Program program = traced(relu);
  CHECK_ERROR("missing/m.onnx: cannot create the file: No such file",
              save_onnx(program, folder.path() / "missing/m.onnx"));
  CHECK_ERROR("Is a directory", save_onnx(program, folder.path()));
  CHECK_ERROR("the path names no file", save_onnx(program, ""));
  CHECK(std::filesystem::is_empty(folder.path()));
}

}  // namespace tenon::testing
