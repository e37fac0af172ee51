// An app as written for the C++ API of release 1.0. It takes the folder of the reference backend.
#include <unistd.h>

#include <array>
#include <fstream>
#include <iostream>
#include <source_location>

#include "tenon/tenon.hpp"

using namespace tenon;
namespace fs = std::filesystem;

// Names that the library uses inside are free for an app's own types.
struct Backend {};
struct Observer {};
struct Session {};
struct Storage {};

namespace {

using Floats = std::vector<float>;
using Sizes = std::vector<std::int64_t>;

int failures = 0;

void expect(bool holds, std::source_location place = std::source_location::current()) {
  if (!holds) {
    std::cerr << place.file_name() << ":" << place.line() << ": this no longer holds\n";
    ++failures;
  }
}

Floats floats(const Tensor& tensor) {
  return {tensor.values<const float>().begin(), tensor.values<const float>().end()};
}
Floats floats(const Array& array) { return floats(array.read()); }
Array list(const Floats& values) { return Array::from<float>({std::ssize(values)}, values); }

template <typename Action>
std::optional<Status> status_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.status();
  }
  return std::nullopt;
}

Config configure(const fs::path& folder, const fs::path& backends) {
  std::ofstream(folder / "tenon.toml") << "backends = [\"reference\"]\nthreads = 2\n";
  Config config = Config::from_file(folder / "tenon.toml");
  expect(config.backends == std::vector<std::string>{"reference"} && config.threads == 2);
  Config().apply_environment();
  config.plugins = {};
  config.plugin_path = {backends};
  config.seed = 7;
  config.flush_denormals = false;
  config.log_level = LogLevel::error;
  config.dims["batch"] = DimRange::parse("1..8");
  expect(config.dims["batch"].low == 1 && config.dims["batch"].high == 8);
  config.op_placement["Relu"] = "reference";
  config.node_placement = {};
  config.backend_settings["reference"]["optional"] = "false";
  config.disabled_passes = {"merge-repeats"};
  config.plan_cache_size = 4;
  config.compile_cache = folder / "cache";
  config.limits = Limits{.rank = 8,
                         .nesting = 8,
                         .nodes = 1000,
                         .expression_size = 64,
                         .folded_bytes = 1024,
                         .densified_bytes = 1024,
                         .memory_bytes = 1U << 30U};
  config.eager_device = "cpu";
  config.synchronous = false;
  config.calls_in_flight = 64;
  return config;
}

void use_tensors(const fs::path& folder) {
  static_assert(dtype_of<float> == DType::float32 && dtype_from_name("int4") == dtype_from_number(22));
  static_assert(name_of(DType::boolean) == "bool" && bits_of(DType::int4) == 4 && byte_size(DType::int4, 3) == 2);
  static_assert(is_float(DType::bfloat16) && is_signed(DType::int8) && is_unsigned(DType::uint8));
  static_assert(is_integer(DType::int64));

  const Tensor tensor = Tensor::from<float>({1, 2}, {1, 2});
  expect(tensor.dtype() == DType::float32 && tensor.shape() == Sizes{1, 2} && tensor.count() == 2);
  expect(tensor.byte_size() == 8 && tensor.device() == "cpu" && tensor.type_name() == "float32[1, 2]");
  expect(tensor.to_host().data() == tensor.data() && tensor.clone().data() != tensor.data());
  expect(floats(Tensor(DType::float32, {2})) == Floats{0, 0} && Tensor().dtype() == DType::none);
  expect(Tensor::from_strings({2}, {"a", "bc"}).string(1) == "bc");
  expect(status_of([&] { tensor.values<double>(); }) == Status::invalid);
  expect(Value().is_nothing() && Value(tensor).is_tensor() && Value(std::vector{tensor}).is_sequence());
  expect(Value(std::vector{tensor, tensor}).sequence().size() == 2);
  write_npy(folder / "tensor.npy", tensor);
  expect(floats(read_npy(folder / "tensor.npy")) == Floats{1, 2});
}

void use_arrays(const Runtime& runtime) {
  const Device device(runtime, "cpu");
  expect(device == Device() && device == Device("cpu") && Device(device.runtime()).name() == "cpu");
  const Array x = list({1, -2});
  expect(x && !Array() && x.is(x.to(device)) && x.device() == device && x.dtype() == DType::float32);
  expect(x.shape() == Sizes{2} && x.storage() == StorageKind::dense && !x.is_sequence());
  x.wait();
  expect(x.is_ready() && x.type_name() == "float32[2]" && x.value().is_tensor());
  expect(floats((-x + x * x - x / (x + 0)) * 2) == Floats{-2, 10} &&
         floats(1 + (2 - x) / 1 + 4 / x - 3 * x) == Floats{3, 9});
  expect(floats(relu(x) + scalar_like(x, 1)) == Floats{2, 1} && cast(x, DType::int32).dtype() == DType::int32);
  const Array row = reshape(x, {1, -1});
  expect(floats(matmul(row, transpose(row))) == Floats{5} && floats(sum(x)) == Floats{-1});
  expect(mean(row, {1}, true).shape() == Sizes{1, 1});

  const Array total = Array::full(DType::float32, {2}, 4, device);
  total += x;
  total *= x;
  total -= x;
  total /= x;
  expect(floats(total) == Floats{4, 1});
  assign(total, x);
  expect(floats(total.view()) == Floats{1, -2});
  const Tensor mine(DType::float32, {2});
  assign(Array::borrow(mine, runtime), Array(Tensor::from<float>({2}, {5, 6}), device));
  expect(floats(mine) == Floats{5, 6});
}

void use_calls(const Runtime& runtime) {
  const Array x = list({1, -2});
  const Bulk bulk(4);
  const Training training(false);
  expect(floats(call("LeakyRelu", {x}, {{"alpha", 0.5}})) == Floats{1, -1});
  expect(floats(call("Clip", {x, Array(), scalar_like(x, 0)})) == Floats{0, -2});
  expect(call("Cast", {x}, {{"to", DType::int8}}).dtype() == DType::int8);
  expect(call("Unsqueeze", {x}, {{"axes", {0, 1}}}, {.version = 11}).shape() == Sizes{1, 1, 2});
  expect(floats(call("Pad", {x, Array::from<std::int64_t>({2}, {1, 0})}, {{"mode", "edge"}})) == Floats{1, 1, -2});
  expect(call_for(2, "Split", {x}, {{"num_outputs", 2}}).size() == 2);
  std::array outputs{Output{list({10, 10}), Write::accumulate}};
  call_into(outputs, "Neg", {x}, {}, {.device = Device(), .state = OperatorState()});
  expect(floats(outputs[0].array) == Floats{9, 12} && Output().mode == Write::overwrite);
  expect(status_of([&] { call("Add", {x, list({1, 2, 3})}); }) == Status::invalid);
  expect(operator_names(runtime).size() > 100);

  const auto draw = [&] {
    seed(3, runtime);
    return floats(call("RandomUniformLike", {x}));
  };
  expect(draw() == draw());
  wait_for_all(runtime);
  trim_memory(runtime);
}

void use_sparse_arrays() {
  const auto indices = [](const Sizes& values) { return Array::from<std::int64_t>({std::ssize(values)}, values); };
  const Array matrix = csr_array({2, 2}, list({3}), indices({1}), indices({0, 1, 1}));
  expect(matrix.storage() == StorageKind::csr && floats(matrix * 2) == Floats{0, 6, 0, 0});
  const SparseComponents parts = components(to_storage(matrix, StorageKind::row_sparse));
  expect(floats(parts.values) == Floats{0, 3} && parts.indices.shape() == Sizes{1} && !parts.offsets);
  expect(floats(row_sparse_array({3}, list({4}), indices({1}))) == Floats{0, 4, 0});
  expect(floats(sum_into_rows({2}, list({1, 2}), indices({1, 1}))) == Floats{0, 3});
  expect(floats(zeros(StorageKind::csr, DType::float32, {1, 2})) == Floats{0, 0});
}

void use_gradients() {
  const Array weight = list({1, -2});
  require_gradient(weight, GradientMode::accumulate, StorageKind::dense);
  const Recording recording;
  const Array loss = sum(weight * weight);
  expect(is_tracked(loss) && !is_tracked(detach(loss)) && gradient_mode(loss) == GradientMode::none);
  expect(floats(gradients({loss}, {weight}, {}, {.retains_tape = true, .is_recorded = false})[0]) == Floats{2, -4});
  backward(Inputs{loss}, {}, {.retains_tape = true});
  backward(loss);
  expect(floats(gradient(weight)) == Floats{4, -8});
  clear_gradient(weight);
  expect(!gradient(weight));
}

Program traced() {
  const Array weight = list({2, -1});
  {
    const Deferred deferred;
    expect(is_deferred(-weight));
  }
  Trace trace;
  const Array x = trace.input("x", DType::float32, {"batch", 2});
  trace.name("weight", weight);
  return trace.finish({{"y", relu(x * weight)}});
}

void use_programs(const Runtime& runtime, const fs::path& folder) {
  save_onnx(traced(), folder / "model.onnx", {.external_data = false, .decompose_plugins = false});
  const Program program = runtime.load_bytes(onnx_bytes(runtime.load(folder / "model.onnx")));
  const ValueInfo& input = program.inputs().at(0);
  expect(input.name == "x" && input.dtype == DType::float32 && program.outputs().at(0).name == "y");
  expect(!input.is_sequence && !input.is_optional && !input.has_default);
  const SizeInfo& batch = input.shape->at(0);
  expect(batch.expression == "batch" && !batch.number && input.shape->at(1).number == 2);

  const Value x = Tensor::from<float>({1, 2}, {3, 4});
  const Values inputs{{"x", x}};
  expect(floats(program.run(inputs).at("y").tensor()) == Floats{6, 0});
  expect(floats(call(program, {Array(x)})[0]) == Floats{6, 0});
  std::array<Output, 1> outputs;
  call_into(outputs, program, {Array(x)});
  expect(floats(outputs[0].array) == Floats{6, 0});

  Floats memory{9, 9};
  Value y = Tensor::borrow(DType::float32, {1, 2}, memory.data());
  Context context = program.make_context();
  context.run({&x, 1}, {&y, 1});
  expect(memory == Floats{6, 0});
  context.reset();
  context.keep_on_device("y");
  trim_memory(context);
  trim_memory(program);
  expect(context.run(inputs).size() == 1);

  expect(weight_names(program) == std::vector<std::string>{"weight"});
  const Program step = differentiate(program, {.sources = {"weight"}, .results = {"y"}});
  expect(floats(step.run({{"x", x}, {"y.seed", x}}).at("weight.grad").tensor()) == Floats{9, 0});

  expect(!Cancellation(std::chrono::hours(1)).is_cancelled() && !Cancellation([] { return false; }).is_cancelled());
  const Cancellation cancellation;
  cancellation.cancel();
  expect(status_of([&] { program.run(inputs); }) == Status::failed);
}

void use_monitors() {
  std::vector<NodeEvent> events;
  const Array x = list({1, -2});
  const Profile profile;
  {
    const Monitor monitor([&](const NodeEvent& event) { events.push_back(event); });
    const Scope scope("layer");
    relu(x);
  }
  const NodeEvent& event = events.at(0);
  expect(event.op == "Relu" && event.backend == "reference" && event.nodes.empty() && event.scope == "layer");
  expect(event.inputs.size() == 1 && floats(event.outputs.at(0).tensor()) == Floats{1, 0});
  const ProfileEntry entry = profile.by_node().at(0);
  expect(entry.scope == "layer" && entry.node.empty() && entry.op == "Relu" && entry.backend == "reference");
  expect(entry.runs == 1 && entry.seconds >= 0 && entry.bytes == 8 && !profile.by_scope().empty());
}

}  // namespace

int main(int argc, char** argv) {
  std::string folder = fs::temp_directory_path() / "tenon-app-XXXXXX";
  if (argc != 2 || mkdtemp(folder.data()) == nullptr) {
    return 2;
  }
  [[maybe_unused]] const std::tuple<Backend, Observer, Session, Storage> own_types;
  set_default_runtime(Runtime(configure(folder, argv[1])));
  const Runtime runtime = default_runtime();
  use_tensors(folder);
  use_arrays(runtime);
  use_calls(runtime);
  use_sparse_arrays();
  use_gradients();
  use_programs(runtime, folder);
  use_monitors();
  fs::remove_all(folder);
  return failures == 0 ? 0 : 1;
}
