// `tenon plugin new`: writes a working plugin project, as a copy of a sample under a new name.
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

#include "cli/command.hpp"
#include "cli/plugin_kit/one_node_model.hpp"
#include "cli/plugin_kit/sample_texts.hpp"
#include "cli/staged_files.hpp"
#include "cli/terminal.hpp"
#include "core/loader/search_path.hpp"
#include "core/os/shared_library.hpp"
#include "shape_inference/fail.hpp"

namespace tenon::cli {
namespace {

namespace fs = std::filesystem;

/// The sample's name stands for the new one wherever it appears, in any of these.
struct Sample {
  std::string_view name;
  std::string_view build;
  std::string_view source_file;
  std::string_view source;
  std::string_view domain;
  std::string_view op;
  std::string_view options;  ///< Those that load the built plugin.
};

constexpr Sample op_sample{
    .name = "swiglu",
    .build = sample_texts::op_build,
    .source_file = "swiglu.cpp",
    .source = sample_texts::op_source,
    .domain = "example.swiglu",
    .op = "SwiGLU",
    .options = "--plugin build/libtenon_swiglu.so",
};

constexpr Sample backend_sample{
    .name = "leaky",
    .build = sample_texts::backend_build,
    .source_file = "leaky.c",
    .source = sample_texts::backend_source,
    .op = "LeakyRelu",
    .options = "--backends build/libtenon_leaky.so,reference",
};

constexpr Sample device_sample{
    .name = "toydevice",
    .build = sample_texts::device_build,
    .source_file = "toydevice.cpp",
    .source = sample_texts::device_source,
    .op = "LeakyRelu",
    .options = "--backends build/libtenon_toydevice.so,reference",
};

constexpr Sample compiler_sample{
    .name = "toycompiler",
    .build = sample_texts::compiler_build,
    .source_file = "toycompiler.cpp",
    .source = sample_texts::compiler_source,
    .op = "LeakyRelu",
    .options = "--backends build/libtenon_toycompiler.so,reference",
};

const Sample& chosen_sample(const Arguments& arguments) {
  if (!arguments.has("--template")) {
    return arguments.text("KIND") == "op" ? op_sample : backend_sample;
  }
  if (arguments.text("KIND") == "op") {
    throw UsageError("--template goes only with backend");
  }
  const std::string chosen = arguments.text("--template");
  return chosen == "device" ? device_sample : chosen == "compiler" ? compiler_sample : backend_sample;
}

std::string replace_all(std::string_view text, std::string_view old_word, std::string_view new_word) {
  std::string result;
  for (std::size_t found = text.find(old_word); found != std::string_view::npos; found = text.find(old_word)) {
    result.append(text.substr(0, found)).append(new_word);
    text.remove_prefix(found + old_word.size());
  }
  return result.append(text);
}

void add_file(StagedFiles& files, const fs::path& target, const std::string& bytes) {
  files.add(target, [&bytes](const fs::path& draft) { write_file(draft, {bytes}); });
}

void run_plugin_new(const Arguments& arguments) {
  const Sample& sample = chosen_sample(arguments);
  const std::string name = arguments.text("NAME");
  if (!is_plugin_name(name)) {
    throw UsageError(fmt::format("NAME must be made of letters, digits, - and _, got \"{}\"", name));
  }
  const bool is_wheel = arguments.has("--wheel");
  if (is_wheel && &sample != &op_sample) {
    throw UsageError("--wheel goes only with op");
  }
  const fs::path folder = arguments.has("DIR") ? arguments.text("DIR") : name;
  if (std::error_code fault; fs::exists(folder, fault) && !(fs::is_directory(folder) && fs::is_empty(folder, fault))) {
    invalid("{} already exists, and is not an empty folder", folder.string());
  }

  const auto renamed = [&](std::string_view text) {
    const std::string package = replace_all(name, "-", "_") + "_plugin";
    return replace_all(replace_all(text, sample.name, name), name + "_plugin", package);
  };
  StagedFiles files;
  files.make_folder(folder);
  add_file(files, folder / "meson.build", renamed(is_wheel ? sample_texts::wheel_build : sample.build));
  add_file(files, folder / renamed(sample.source_file), renamed(sample.source));
  add_file(files, folder / "model.onnx", one_node_model(renamed(sample.domain), std::string(sample.op)));
  if (is_wheel) {
    add_file(files, folder / "pyproject.toml", renamed(sample_texts::wheel_project));
  }
  files.commit();

  if (is_wheel) {
    print(fmt::format(R"(Wrote pyproject.toml, meson.build, {} and model.onnx to {}. In that folder, where
tenon-runtime is installed:

  pip install meson-python ninja
  pip install --no-build-isolation .
  tenon bench model.onnx --plugin {}

`pip wheel --no-build-isolation --no-deps .` makes the wheel to ship.
)",
                      renamed(sample.source_file), folder.string(), name));
    return;
  }
  print(fmt::format(R"(Wrote meson.build, {} and model.onnx to {}. In that folder:

  meson setup build --pkg-config-path {}
  meson compile -C build
  tenon bench model.onnx {}
)",
                    renamed(sample.source_file), folder.string(),
                    (install_folder().parent_path() / "pkgconfig").string(), renamed(sample.options)));
}

}  // namespace

Command plugin_new_command() {
  return {.name = "plugin new",
          .summary = "Write a working project for a custom operator or a backend",
          .details = R"(The project builds libtenon_NAME.so with Meson against this install, and holds a
model.onnx to try it on. An operator is in C++. A backend has a kernel on host memory,
in C, unless --template asks for a device with its own memory or a graph compiler.

Example:
  tenon plugin new op my_ops)",
          .options = {{.name = "KIND", .value = "op|backend", .help = "What the plugin adds", .is_required = true},
                      {.name = "NAME", .help = "The plugin's name", .is_required = true},
                      {.name = "DIR", .help = "A new or empty folder; by default NAME"},
                      {.name = "--template", .value = "host|device|compiler", .help = "The kind of backend"},
                      {.name = "--wheel", .help = "Have an operator build as a Python wheel, which pip installs"}},
          .run = run_plugin_new};
}

}  // namespace tenon::cli
