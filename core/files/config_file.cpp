// Reads a config file. This is the only file that sees toml++.

// toml++ asserts on some typing slips, such as `a = [}]`, or with NDEBUG assumes that they cannot happen.
// With neither, it goes on to report them as it does any other.
#undef NDEBUG
#define TOML_ASSERT(condition) static_cast<void>(0)
#define TOML_ENABLE_FORMATTERS 0

#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "core/files/config_text.hpp"
#include "core/graph/limit_checks.hpp"
#include "core/graph/suggestion.hpp"
#include "core/onnx/file_bytes.hpp"
#include "shape_inference/fail.hpp"
#include "tenon/config.hpp"

namespace tenon {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t no_limit = std::numeric_limits<std::int64_t>::max();

/// A key of the file and its value. Each reader throws an Error that names the key and its line.
class Entry {
 public:
  Entry(const toml::node& node, std::string key, std::string path)
      : node_(&node), key_(std::move(key)), path_(std::move(path)) {}

  const std::string& key() const { return key_; }

  [[noreturn]] void refuse(std::string_view reason) const {
    invalid("line {}: {}: {}", node_->source().begin.line, path_, reason);
  }

  std::string text() const {
    if (!node_->is_string()) {
      refuse_type("a string");
    }
    return node_->as_string()->get();
  }

  /// A list of strings. One string counts as a list of one.
  std::vector<std::string> texts() const {
    if (node_->is_string()) {
      return {text()};
    }
    if (!node_->is_array()) {
      refuse_type("a list of strings");
    }
    std::vector<std::string> items;
    for (const toml::node& item : *node_->as_array()) {
      items.push_back(Entry(item, key_, path_).text());
    }
    return items;
  }

  std::int64_t integer(std::int64_t low, std::int64_t high) const {
    if (!node_->is_integer() && !node_->is_string()) {
      refuse_type("a whole number");
    }
    return parsed([&](std::string_view digits) { return parse_integer(digits, low, high); });
  }

  bool flag() const {
    if (!node_->is_boolean()) {
      refuse_type("true or false");
    }
    return node_->as_boolean()->get();
  }

  /// A string, a number or a boolean, as text.
  std::string spelled() const {
    switch (node_->type()) {
      case toml::node_type::string: return text();
      case toml::node_type::integer: return fmt::to_string(node_->as_integer()->get());
      case toml::node_type::floating_point: return fmt::to_string(node_->as_floating_point()->get());
      case toml::node_type::boolean: return fmt::to_string(node_->as_boolean()->get());
      default: refuse_type("a string, a number, true or false");
    }
  }

  template <typename Parse>
  std::invoke_result_t<Parse, std::string_view> parsed(const Parse& parse) const {
    const std::string spelling = spelled();
    try {
      return parse(spelling);
    } catch (const Error& fault) {
      refuse(fault.what());
    }
  }

  /// The entries of a table whose keys are the model's names, in which case matters.
  std::vector<Entry> exact_entries() const {
    if (!node_->is_table()) {
      refuse_type("a table");
    }
    std::vector<Entry> children;
    for (const auto& [key, value] : *node_->as_table()) {
      children.emplace_back(value, std::string(key.str()),
                            fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key.str()));
    }
    return children;
  }

  /// The entries of a table in which case does not matter, so that no two keys may differ in case alone.
  std::vector<Entry> entries() const {
    std::vector<Entry> children = exact_entries();
    std::set<std::string> seen;
    for (const Entry& child : children) {
      if (!seen.insert(lower_case(child.key())).second) {
        child.refuse("the key is given twice, in different letter case");
      }
    }
    return children;
  }

 private:
  [[noreturn]] void refuse_type(std::string_view wanted) const {
    refuse(fmt::format("expected {}, got {}", wanted, description()));
  }

  std::string description() const {
    if (node_->is_string()) {
      return fmt::format("the string \"{}\"", node_->as_string()->get());
    }
    if (const auto* real = node_->as_floating_point()) {
      return fmt::format("{:#}", real->get());
    }
    if (node_->is_integer() || node_->is_boolean()) {
      return spelled();
    }
    if (node_->is_array() || node_->is_table()) {
      return node_->is_array() ? "a list" : "a table";
    }
    return "a date or a time";
  }

  const toml::node* node_;
  std::string key_;
  std::string path_;
};

using Readers = std::map<std::string, std::function<void(const Entry&)>>;

void read_table(const Entry& table, const Readers& readers) {
  for (const Entry& entry : table.entries()) {
    if (const auto reader = readers.find(lower_case(entry.key())); reader != readers.end()) {
      reader->second(entry);
      continue;
    }
    std::vector<std::string> keys;
    for (const auto& [key, reader] : readers) {
      keys.push_back(key);
    }
    const std::string nearest = suggestion(entry.key(), keys);
    entry.refuse("unknown key" + (nearest.empty() ? fmt::format("; the keys are {}", fmt::join(keys, ", ")) : nearest));
  }
}

class ConfigReader {
 public:
  explicit ConfigReader(fs::path folder) : folder_(std::move(folder)) {}

  Config read(const Entry& root) {
    const Readers readers{
        {"backends", [&](const Entry& entry) { config_.backends = names_or_files(entry); }},
        {"plugins", [&](const Entry& entry) { config_.plugins = names_or_files(entry); }},
        {"plugin_path", [&](const Entry& entry) { read_plugin_path(entry); }},
        {"threads", [&](const Entry& entry) { config_.threads = static_cast<int>(entry.integer(0, most_threads)); }},
        {"seed", [&](const Entry& entry) { config_.seed = count(entry, 0); }},
        {"flush_denormals", [&](const Entry& entry) { config_.flush_denormals = entry.flag(); }},
        {"log_level", [&](const Entry& entry) { config_.log_level = entry.parsed(parse_log_level); }},
        {"dims", [&](const Entry& entry) { read_dims(entry); }},
        {"placement", [&](const Entry& entry) { read_placement(entry); }},
        {"backend", [&](const Entry& entry) { read_backend_settings(entry); }},
        {"disabled_passes", [&](const Entry& entry) { config_.disabled_passes = entry.texts(); }},
        {"plan_cache_size", [&](const Entry& entry) { config_.plan_cache_size = count(entry, 1); }},
        {"limits", [&](const Entry& entry) { read_limits(entry); }},
        {"eager", [&](const Entry& entry) { read_eager(entry); }},
        {"compile_cache", [&](const Entry& entry) { config_.compile_cache = resolved(entry.text()); }},
    };
    read_table(root, readers);
    return config_;
  }

 private:
  static std::uint64_t count(const Entry& entry, std::int64_t least) {
    return static_cast<std::uint64_t>(entry.integer(least, no_limit));
  }

  fs::path resolved(const fs::path& path) const { return path.empty() ? path : folder_ / path.lexically_normal(); }

  std::vector<std::string> names_or_files(const Entry& entry) const {
    std::vector<std::string> items = entry.texts();
    for (std::string& item : items) {
      if (item.empty()) {
        entry.refuse("a name is empty");
      }
      if (item.find('/') != std::string::npos || item.ends_with(".so")) {
        item = resolved(item).string();
      }
    }
    return items;
  }

  void read_plugin_path(const Entry& entry) {
    for (const std::string& folder : entry.texts()) {
      config_.plugin_path.push_back(resolved(folder));
    }
  }

  void read_dims(const Entry& table) {
    for (const Entry& dim : table.exact_entries()) {
      config_.dims[dim.key()] = dim.parsed(DimRange::parse);
    }
  }

  void read_placement(const Entry& table) {
    const auto fill = [](std::map<std::string, std::string>& placement, const std::vector<Entry>& rules) {
      for (const Entry& rule : rules) {
        placement[rule.key()] = rule.text();
      }
    };
    read_table(table, {{"ops", [&](const Entry& entry) { fill(config_.op_placement, entry.entries()); }},
                       {"nodes", [&](const Entry& entry) { fill(config_.node_placement, entry.exact_entries()); }}});
  }

  void read_limits(const Entry& table) {
    const auto into = [](std::size_t& limit, std::int64_t low, std::int64_t high = no_limit) {
      return [&limit, low, high](const Entry& entry) { limit = static_cast<std::size_t>(entry.integer(low, high)); };
    };
    Limits& limits = config_.limits;
    read_table(table, {{"rank", into(limits.rank, 1)},
                       {"nesting", into(limits.nesting, 0, deepest_nesting)},
                       {"nodes", into(limits.nodes, 1)},
                       {"expression_size", into(limits.expression_size, 1)},
                       {"folded_bytes", into(limits.folded_bytes, 0)},
                       {"densified_bytes", into(limits.densified_bytes, 0)},
                       {"memory_bytes", into(limits.memory_bytes, 1)}});
  }

  void read_eager(const Entry& table) {
    read_table(table, {{"device", [&](const Entry& entry) { config_.eager_device = entry.text(); }},
                       {"synchronous", [&](const Entry& entry) { config_.synchronous = entry.flag(); }},
                       {"calls_in_flight", [&](const Entry& entry) { config_.calls_in_flight = count(entry, 1); }}});
  }

  void read_backend_settings(const Entry& table) {
    for (const Entry& backend : table.entries()) {
      auto& settings = config_.backend_settings[backend.key()];
      for (const Entry& setting : backend.entries()) {
        settings[lower_case(setting.key())] = setting.spelled();
      }
    }
  }

  fs::path folder_;
  Config config_;
};

toml::table parse_toml(std::string_view text) {
  if (text.substr(0, 4).find('\0') != std::string_view::npos) {
    invalid("the file is UTF-16, or not text at all; save it as UTF-8");
  }
  // toml++ recurses for each dot of a key, and sets no limit of its own.
  constexpr std::ptrdiff_t most_dots = 16384;
  if (std::ranges::count(text, '.') > most_dots) {
    unsupported("the file is too large for a config: it has more than {} dots", most_dots);
  }
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& fault) {
    invalid("line {}, column {}: this is not valid TOML: {}", fault.source().begin.line, fault.source().begin.column,
            fault.description());
  }
}

}  // namespace

Config parse_config(std::string_view toml, const fs::path& folder) {
  const toml::table root = parse_toml(toml);
  return ConfigReader(folder).read(Entry(root, "", ""));
}

Config Config::from_file(const fs::path& file) {
  try {
    return parse_config(FileBytes::open(file)->bytes(), fs::absolute(file).parent_path());
  } catch (const Error& fault) {
    throw located(file.string(), fault);
  }
}

}  // namespace tenon
