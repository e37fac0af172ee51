// Configs, runtimes and Programs, and the reports that the `tenon` program also gives.
#include <nanobind/stl/map.h>

#include <algorithm>
#include <map>

#include "core/execute/handles.hpp"
#include "core/files/config_text.hpp"
#include "core/os/file_bytes.hpp"
#include "core/report/plan_report.hpp"
#include "core/report/shapes_report.hpp"
#include "core/report/timeline.hpp"
#include "python/native/bridge.hpp"
#include "shape_inference/fail.hpp"
#include "tenon/cancellation.hpp"
#include "tenon/gradients.hpp"
#include "tenon/trace.hpp"

namespace tenon::python {
namespace {

using Names = std::vector<std::string>;
using NamedTensors = std::map<std::string, Tensor>;

/// Applies the keys that a call gave, as the program applies its flags.
void override_with(Config& config, const Config& other, const Names& keys) {
  const auto is_given = [&](std::string_view key) { return std::ranges::find(keys, key) != keys.end(); };
  config.backends = is_given("backends") ? other.backends : config.backends;
  config.isolate = is_given("isolate") ? other.isolate : config.isolate;
  config.threads = is_given("threads") ? other.threads : config.threads;
  config.seed = is_given("seed") ? other.seed : config.seed;
  config.plugins.insert(config.plugins.end(), other.plugins.begin(), other.plugins.end());
  for (const auto& [name, range] : other.dims) {
    config.dims[name] = range;
  }
  for (const auto& [backend, settings] : other.backend_settings) {
    config.backend_settings[backend] = settings;
  }
}

/// Ctrl-C does not stop a load as such, but it ends an isolated backend that hangs in one.
template <typename Make>
auto made_interruptibly(const Make& make) {
  std::optional<decltype(make())> made;
  interruptibly([&] { made.emplace(make()); });
  return std::move(*made);
}

nb::bytes read_file(const std::string& file) {
  try {
    const std::shared_ptr<const FileBytes> contents = FileBytes::open(file);
    return nb::bytes(contents->bytes().data(), contents->bytes().size());
  } catch (const Error& fault) {
    throw located(file, fault);
  }
}

void bind_config(nb::module_& module) {
  module.def("read_file", read_file);
  nb::class_<Config>(module, "Config")
      .def_static("parse",
                  [](const std::string& text, const std::string& folder) { return parse_config(text, folder); })
      .def("apply_environment", &Config::apply_environment)
      .def("override", override_with)
      .def("add_folders", [](Config& config, const Names& folders) {
        config.plugin_path.insert(config.plugin_path.end(), folders.begin(), folders.end());
      });
}

nb::object shape_tuple(const std::optional<std::vector<SizeInfo>>& shape) {
  if (!shape) {
    return nb::none();
  }
  nb::list sizes;
  for (const SizeInfo& size : *shape) {
    sizes.append(size.number               ? nb::cast(*size.number)
                 : size.expression.empty() ? nb::none()
                                           : nb::cast(size.expression));
  }
  return nb::tuple(sizes);
}

/// The fields of a ValueInfo for each.
nb::list described(const std::vector<ValueInfo>& values) {
  nb::list rows;
  for (const ValueInfo& value : values) {
    nb::dict row;
    row["name"] = value.name;
    row["dtype"] = value.dtype;
    row["shape"] = shape_tuple(value.shape);
    row["is_sequence"] = value.is_sequence;
    row["is_optional"] = value.is_optional;
    row["has_default"] = value.has_default;
    row["key_dtype"] = value.key_dtype;
    row["declared_shape"] = shape_tuple(value.declared_shape);
    rows.append(row);
  }
  return rows;
}

nb::dict metadata_of(const Program& program) {
  const Metadata& metadata = program.metadata();
  nb::dict fields;
  fields["producer_name"] = metadata.producer_name;
  fields["producer_version"] = metadata.producer_version;
  fields["domain"] = metadata.domain;
  fields["model_version"] = metadata.model_version;
  fields["doc_string"] = metadata.doc_string;
  fields["graph_name"] = metadata.graph_name;
  fields["graph_doc_string"] = metadata.graph_doc_string;
  fields["properties"] = metadata.properties;
  return fields;
}

template <typename Runner>
Values run(Runner& runner, const Values& feeds) {
  Values outputs;
  interruptibly([&] { outputs = runner.run(feeds); });
  return outputs;
}

template <typename Runner>
Values run_into(Runner& runner, const Values& feeds, Values outputs) {
  interruptibly([&] { runner.run_into(feeds, outputs); });
  return outputs;
}

std::string plan_report(const Program& program, const std::vector<Value>& feed) {
  std::string report;
  interruptibly([&] { report = document(as_json(describe_plan(program, feed))); });
  return report;
}

std::string profile_report(const Program& program, const std::vector<Value>& feed, std::size_t calls) {
  std::string report;
  interruptibly([&] {
    const Timeline timeline(program, {feed}, calls);
    report = document(Json::object({{"operators", timeline.operators()}, {"trace", timeline.trace()}}));
  });
  return report;
}

std::string shapes_report(const std::string& file, const Config& config) {
  return document(as_json(InferredModel(file, logging_to_python(config)).typed()));
}

nb::bytes as_bytes(const Program& program) {
  std::string bytes;
  {
    const Unlocked unlocked;
    bytes = onnx_bytes(program);
  }
  return nb::bytes(bytes.data(), bytes.size());
}

bool files_are_unchanged(const Program& program) {
  const auto& files = RuntimeAccess::state(program).files.opened;
  return !files.empty() && std::ranges::all_of(files, &FileBytes::is_unchanged_on_disk);
}

/// Hashes what was loaded, whatever the files hold by now.
nb::list hash_files(const Program& program, const nb::callable& hash) {
  nb::list digests;
  for (const std::shared_ptr<const FileBytes>& file : RuntimeAccess::state(program).files.opened) {
    const std::string_view bytes = file->bytes();
    digests.append(
        hash(nb::steal(PyMemoryView_FromMemory(const_cast<char*>(bytes.data()), std::ssize(bytes), PyBUF_READ))));
    file->evict_all();
  }
  return digests;
}

/// The buffers are tensors of bytes. Those that nobody can write to need no copy.
LoadOptions load_options(const std::string& folder, const NamedTensors& buffers, bool are_immutable,
                         const NamedTensors& initializers) {
  LoadOptions options;
  options.external_folder = folder;
  for (const auto& [location, bytes] : buffers) {
    options.external_buffers[location] = {static_cast<const char*>(bytes.data()), bytes.byte_size()};
  }
  options.buffer_owner = are_immutable ? std::make_shared<NamedTensors>(buffers) : nullptr;
  options.initializers.insert(initializers.begin(), initializers.end());
  return options;
}

Program load_bytes(const Runtime& runtime, const nb::bytes& model, const LoadOptions& options) {
  const std::string_view bytes(model.c_str(), model.size());
  return made_interruptibly([&] { return runtime.load_bytes(bytes, options); });
}

}  // namespace

void bind_programs(nb::module_& module) {
  bind_config(module);
  module.def("printable", [](const std::string& text) { return printable(text); });
  module.def("shapes", shapes_report, WithoutGil());

  nb::class_<LoadOptions>(module, "LoadOptions").def_static("of", load_options, nb::keep_alive<0, 2>());

  nb::class_<Runtime>(module, "Runtime")
      .def_static(
          "start",
          [](const Config& config) { return made_interruptibly([&] { return Runtime(logging_to_python(config)); }); })
      .def("load",
           [](const Runtime& runtime, const std::string& file, const LoadOptions& options) {
             return made_interruptibly([&] { return runtime.load(file, options); });
           })
      .def("load_bytes", load_bytes)
      .def("operator_names", [](const Runtime& runtime) { return operator_names(runtime); })
      .def("seed", [](const Runtime& runtime, std::uint64_t number) { seed(number, runtime); })
      .def("wait", [](const Runtime& runtime) { interruptibly([&] { wait_for_all(runtime); }); })
      .def("trim_memory", [](const Runtime& runtime) { interruptibly([&] { trim_memory(runtime); }); });

  nb::class_<Context>(module, "Context")
      .def("run", run<Context>)
      .def("run_into", run_into<Context>)
      .def(
          "carried", [](const Context& context) { return context.carried(); }, WithoutGil())
      .def("reset", &Context::reset);

  nb::class_<Program>(module, "Program")
      .def("inputs", [](const Program& program) { return described(program.inputs()); })
      .def("outputs", [](const Program& program) { return described(program.outputs()); })
      .def("metadata", metadata_of)
      .def("default_value",
           [](const Program& program, const std::string& input) { return program.default_value(input); })
      .def("run", run<const Program>)
      .def("run_into", run_into<const Program>)
      .def("make_context", [](const Program& program, const Carry& carry) { return program.make_context(carry); })
      .def("plan", plan_report)
      .def("profile", profile_report)
      .def(
          "trim_memory", [](const Program& program) { trim_memory(program); }, WithoutGil())
      .def("weight_names", weight_names)
      .def("weights", weights, WithoutGil())
      .def("with_weight_inputs", with_weight_inputs, WithoutGil())
      .def("with_weights", with_weights, WithoutGil())
      .def(
          "differentiate",
          [](const Program& program, const Names& sources, const Names& results) {
            return differentiate(program, {sources, results});
          },
          WithoutGil())
      .def(
          "save",
          [](const Program& program, const std::string& file, bool external_data, bool decompose_plugins) {
            save_onnx(program, file, {external_data, decompose_plugins});
          },
          WithoutGil())
      .def("files_are_unchanged", files_are_unchanged)
      .def("hash_files", hash_files)
      .def("to_bytes", as_bytes);
}

}  // namespace tenon::python
