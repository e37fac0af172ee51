#include "options.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <ranges>

namespace tenon::ort {
namespace {

/// ONNX Runtime keeps a provider's options among the session's config entries.
constexpr std::string_view option_prefix = "ep.tenonexecutionprovider.";
constexpr std::array<std::string_view, 5> option_names{"config", "backends", "plugins", "plugin_path", "threads"};

using Options = std::map<std::string, std::string, std::less<>>;

Options provider_options(Ort::ConstSessionOptions session) {
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(session, &entries));
  Options options;
  for (const auto& [key, value] : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    if (!key.starts_with(option_prefix)) {
      continue;
    }
    const std::string name = key.substr(option_prefix.size());
    if (std::ranges::count(option_names, name) == 0) {
      throw Error(Status::invalid,
                  fmt::format("unknown provider option \"{}\"; there are {}", name, fmt::join(option_names, ", ")));
    }
    options.emplace(name, value);
  }
  return options;
}

std::vector<std::string> items_of(std::string_view list, char separator) {
  std::vector<std::string> items;
  for (const auto part : std::views::split(list, separator)) {
    const std::string item(part.begin(), part.end());
    if (const std::size_t first = item.find_first_not_of(' '); first != std::string::npos) {
      items.push_back(item.substr(first, item.find_last_not_of(' ') + 1 - first));
    }
  }
  return items;
}

Config config_from(const char* file) {
  Config config = file != nullptr && *file != '\0' ? Config::from_file(file) : Config();
  config.apply_environment();
  return config;
}

}  // namespace

void log(const Ort::Logger& logger, OrtLoggingLevel level, const std::string& message) {
  if (level >= logger.GetLoggingSeverityLevel()) {
    const Ort::Status ignored = logger.LogMessage(level, provider_name, 0, "", message.c_str());
  }
}

Config ambient_config() { return config_from(secure_getenv("TENON_CONFIG")); }

Config session_config(Ort::ConstSessionOptions session, Ort::Logger logger) {
  Options options = provider_options(session);
  Config config = options.contains("config") ? config_from(options["config"].c_str()) : ambient_config();
  if (options.contains("backends")) {
    config.backends = items_of(options["backends"], ',');
  }
  if (options.contains("threads")) {
    config.threads = Config::from_text(fmt::format("threads = {:?}", options["threads"])).threads;
  }
  std::ranges::copy(items_of(options["plugins"], ','), std::back_inserter(config.plugins));
  const std::vector<std::string> folders = items_of(options["plugin_path"], ':');
  config.plugin_path.insert(config.plugin_path.begin(), folders.begin(), folders.end());
  config.flush_denormals |= session.GetConfigEntryOrDefault("session.set_denormal_as_zero", "0") == "1";

  // Both number their levels from the most verbose. A level that Tenon's config lowers is meant to be seen.
  const auto session_level = static_cast<LogLevel>(logger.GetLoggingSeverityLevel());
  if (config.log_level == LogLevel::warning || config.log_level >= session_level) {
    config.log_level = config.log_level == LogLevel::warning ? session_level : config.log_level;
    config.log_callback = [logger](LogLevel level, std::string_view message) {
      log(logger, static_cast<OrtLoggingLevel>(level), std::string(message));
    };
  }
  return config;
}

}  // namespace tenon::ort
