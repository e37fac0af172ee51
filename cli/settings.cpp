// Declares and applies the common options.
#include "cli/settings.hpp"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>
#include <utility>

#include "core/files/config_text.hpp"
#include "core/loader/backend_start.hpp"
#include "shape_inference/fail.hpp"

namespace tenon::cli {
namespace {

void apply_flags(const Arguments& arguments, Config& config) {
  arguments.for_each("--backends", [&](const std::string& names) { config.backends = parse_names(names); });
  arguments.for_each("--isolate", [&](const std::string& names) { config.isolate = parse_names(names); });
  arguments.for_each("--plugin", [&](const std::string& plugin) { config.plugins.push_back(plugin); });
  arguments.for_each("--disable-pass", [&](const std::string& names) {
    for (std::string& name : parse_names(names)) {
      config.disabled_passes.push_back(std::move(name));
    }
  });
  arguments.for_each("--dim", [&](const std::string& pin) {
    const std::size_t equals = pin.rfind('=');
    if (equals == 0 || equals == std::string::npos) {
      invalid("expected NAME=SIZE or NAME=LOW..HIGH, got \"{}\"", pin);
    }
    config.dims[pin.substr(0, equals)] = DimRange::parse(pin.substr(equals + 1));
  });
  if (const auto threads = arguments.integer("--threads", 0, most_threads)) {
    config.threads = static_cast<int>(*threads);
  }
  if (const auto seed = arguments.integer("--seed", 0, std::numeric_limits<std::int64_t>::max())) {
    config.seed = static_cast<std::uint64_t>(*seed);
  }
  if (arguments.has("--precision")) {
    config.backend_settings[every_backend]["precision"] = arguments.text("--precision");
  }
  if (arguments.has("--cache")) {
    config.compile_cache = arguments.text("--cache");
  }
  if (arguments.has("-v")) {
    config.log_level = arguments.all("-v").size() > 1 ? LogLevel::debug : LogLevel::info;
  }
}

}  // namespace

std::vector<Option> with_common_options(std::vector<Option> own) {
  const std::vector<Option> common{
      {"--backends", "A,B", "Use exactly these backends, in order (default: cpu-onednn,reference)"},
      {"--isolate", "A,B", "Run these backends in processes of their own, so that a crash fails one call"},
      {.name = "--plugin", .value = "NAME|FILE", .help = "Load an operator plugin as well", .is_repeatable = true},
      {.name = "--dim",
       .value = "NAME=SIZE",
       .help = "Pin an input dimension, or bound it with NAME=LOW..HIGH",
       .is_repeatable = true},
      {"--config", "FILE", "Read settings from a TOML file; the environment and flags override it"},
      {"--threads", "N", "Compute on N threads (default: the cores that the process may use)"},
      {"--precision", "NAME", "Let each backend that has this setting multiply in a lower precision, such as bfloat16"},
      {.name = "--disable-pass", .value = "A,B", .help = "Switch off optimisations, or all", .is_repeatable = true},
      {"--seed", "N", "Seed random operators and random inputs (default: 0)"},
      {"--cache", "DIR", "Keep what backends compile in this folder"},
      {"-v", "", "Say what is happening; twice for more"},
  };
  for (const Option& option : common) {
    // A command may declare one itself, to require it, say.
    if (std::ranges::find(own, option.name, &Option::name) == own.end()) {
      own.emplace_back(option).group = "COMMON OPTIONS";
    }
  }
  return own;
}

std::vector<Option> with_model_options(std::vector<Option> own) {
  own.insert(own.begin(), {.name = "MODEL", .help = "An ONNX file", .is_required = true});
  return with_common_options(std::move(own));
}

Option json_option() { return {.name = "--json", .help = "Print JSON"}; }

Config config_from(const Arguments& arguments) {
  Config config = arguments.has("--config") ? Config::from_file(arguments.text("--config")) : Config();
  config.apply_environment();
  apply_flags(arguments, config);
  return config;
}

}  // namespace tenon::cli
