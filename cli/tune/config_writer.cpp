#include "cli/tune/config_writer.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <vector>

#include "core/files/config_text.hpp"
#include "core/report/json.hpp"

namespace tenon::cli {
namespace {

/// JSON's strings, numbers, booleans and lists of them are TOML's too.
std::string toml_value(const Json& value) {
  if (!value.is_array()) {
    return value.dump(-1, ' ', false, Json::error_handler_t::replace);
  }
  std::vector<std::string> items;
  std::ranges::transform(value, std::back_inserter(items), toml_value);
  return fmt::format("[{}]", fmt::join(items, ", "));
}

std::string toml_key(const std::string& key) {
  const auto is_bare = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_' || letter == '-'; };
  return !key.empty() && std::ranges::all_of(key, is_bare) ? key : toml_value(key);
}

/// The entries of a table that differ from those of `usual`.
std::string toml_table(const Json& table, const Json& usual, const std::string& path) {
  std::string entries;
  std::string tables;
  for (const auto& [key, value] : table.items()) {
    const Json other = usual.contains(key) ? usual[key] : Json();
    if (value.is_object()) {
      tables += toml_table(value, other, path.empty() ? toml_key(key) : path + "." + toml_key(key));
    } else if (value != other) {
      entries += fmt::format("{} = {}\n", toml_key(key), toml_value(value));
    }
  }
  return (path.empty() || entries.empty() ? entries : fmt::format("\n[{}]\n{}", path, entries)) + tables;
}

std::string path_from(const std::filesystem::path& folder, const std::filesystem::path& path) {
  if (path.empty()) {
    return {};
  }
  const std::filesystem::path whole = std::filesystem::absolute(path).lexically_normal();
  const std::filesystem::path inside = whole.lexically_relative(std::filesystem::absolute(folder).lexically_normal());
  return inside.empty() || *inside.begin() == ".." ? whole.string() : "./" + inside.string();
}

Json settings_of(const Config& config, const std::filesystem::path& folder) {
  const auto names_or_files = [&](std::vector<std::string> items) {
    for (std::string& item : items) {
      item = item.find('/') != std::string::npos || item.ends_with(".so") ? path_from(folder, item) : item;
    }
    return items;
  };
  std::vector<std::string> plugin_path;
  plugin_path.reserve(config.plugin_path.size());
  for (const std::filesystem::path& path : config.plugin_path) {
    plugin_path.push_back(path_from(folder, path));
  }
  Json dims = Json::object();
  for (const auto& [name, range] : config.dims) {
    dims[name] = range.low == range.high ? Json(range.low) : Json(fmt::format("{}..{}", range.low, range.high));
  }
  const Limits& limits = config.limits;
  return {{"backends", names_or_files(config.backends)},
          {"isolate", names_or_files(config.isolate)},
          {"plugins", names_or_files(config.plugins)},
          {"plugin_path", plugin_path},
          {"threads", config.threads},
          {"seed", config.seed},
          {"flush_denormals", config.flush_denormals},
          {"map_model_files", config.map_model_files},
          {"log_level", log_level_names.at(static_cast<std::size_t>(config.log_level))},
          {"disabled_passes", config.disabled_passes},
          {"plan_cache_size", config.plan_cache_size},
          {"compile_cache", path_from(folder, config.compile_cache)},
          {"dims", dims},
          {"limits",
           {{"rank", limits.rank},
            {"nesting", limits.nesting},
            {"nodes", limits.nodes},
            {"expression_size", limits.expression_size},
            {"folded_bytes", limits.folded_bytes},
            {"densified_bytes", limits.densified_bytes},
            {"memory_bytes", limits.memory_bytes}}},
          {"eager",
           {{"device", config.eager_device},
            {"synchronous", config.synchronous},
            {"calls_in_flight", config.calls_in_flight}}},
          {"backend", config.backend_settings},
          {"placement", {{"ops", config.op_placement}, {"nodes", config.node_placement}}}};
}

}  // namespace

std::string config_as_toml(const Config& config, const std::filesystem::path& folder) {
  Json usual = settings_of(Config(), folder);
  usual.erase("backends");
  return toml_table(settings_of(config, folder), usual, "");
}

}  // namespace tenon::cli
