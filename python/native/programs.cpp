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
using Feeds = std::map<std::string, Value>;

/// Applies the keys that a call gave, as the program applies its flags.
void override_with(Config& config, const Config& other, const Names& keys) {
  const auto is_given = [&](std::string_view key) { return std::ranges::find(keys, key) != keys.end(); };
  config.backends = is_given("backends") ? other.backends : config.backends;
  config.threads = is_given("threads") ? other.threads : config.threads;
  config.seed = is_given("seed") ? other.seed : config.seed;
  config.plugins.insert(config.plugins.end(), other.plugins.begin(), other.plugins.end());
  for (const auto& [name, range] : other.dims) {
    config.dims[name] = range;
  }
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

/// Each value's name, type, sizes, and whether it is a sequence, is optional and has a default.
nb::list described(const std::vector<ValueInfo>& values) {
  nb::list rows;
  for (const ValueInfo& value : values) {
    nb::list sizes;
    for (const SizeInfo& size : value.shape.value_or(std::vector<SizeInfo>())) {
      sizes.append(size.number               ? nb::cast(*size.number)
                   : size.expression.empty() ? nb::none()
                                             : nb::cast(size.expression));
    }
    rows.append(nb::make_tuple(value.name, value.dtype, value.shape ? nb::object(nb::tuple(sizes)) : nb::none(),
                               value.is_sequence, value.is_optional, value.has_default));
  }
  return rows;
}

template <typename Runner>
Feeds run(Runner& runner, const Feeds& feeds) {
  Values outputs;
  interruptibly([&] { outputs = runner.run(Values(feeds.begin(), feeds.end())); });
  return {outputs.begin(), outputs.end()};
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
  return document(as_json(InferredModel(file, config).typed()));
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

Program load_bytes(const Runtime& runtime, const nb::bytes& model) {
  const std::string_view bytes(model.c_str(), model.size());
  const Unlocked unlocked;
  return runtime.load_bytes(bytes);
}

}  // namespace

void bind_programs(nb::module_& module) {
  bind_config(module);
  module.def("printable", [](const std::string& text) { return printable(text); });
  module.def("shapes", shapes_report, WithoutGil());

  nb::class_<Runtime>(module, "Runtime")
      .def_static(
          "start", [](const Config& config) { return Runtime(config); }, WithoutGil())
      .def(
          "load", [](const Runtime& runtime, const std::string& file) { return runtime.load(file); }, WithoutGil())
      .def("load_bytes", load_bytes)
      .def("operator_names", [](const Runtime& runtime) { return operator_names(runtime); })
      .def("seed", [](const Runtime& runtime, std::uint64_t number) { seed(number, runtime); })
      .def("wait", [](const Runtime& runtime) { interruptibly([&] { wait_for_all(runtime); }); })
      .def("trim_memory", [](const Runtime& runtime) { interruptibly([&] { trim_memory(runtime); }); });

  nb::class_<Context>(module, "Context").def("run", run<Context>).def("reset", &Context::reset);

  nb::class_<Program>(module, "Program")
      .def("inputs", [](const Program& program) { return described(program.inputs()); })
      .def("outputs", [](const Program& program) { return described(program.outputs()); })
      .def("run", run<const Program>)
      .def("make_context", &Program::make_context)
      .def("plan", plan_report)
      .def("profile", profile_report)
      .def(
          "trim_memory", [](const Program& program) { trim_memory(program); }, WithoutGil())
      .def("weight_names", weight_names)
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
