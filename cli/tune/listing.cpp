#include "cli/tune/listing.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/execute/handles.hpp"
#include "core/files/config_text.hpp"

namespace tenon::cli {
namespace {

using Names = std::set<std::string>;

/// Returns false if a rule sends nodes to a backend that is gone.
bool drop_from_rules(std::map<std::string, std::string>& rules, const Names& kept) {
  std::map<std::string, std::string> remaining;
  for (const auto& [subject, text] : rules) {
    std::vector<std::string> names = parse_names(text);
    if (!names.front().starts_with('!') && !kept.contains(lower_case(names.front()))) {
      return false;
    }
    std::erase_if(names, [&](const std::string& name) {
      return name.starts_with('!') && !kept.contains(lower_case(name.substr(1)));
    });
    if (!names.empty()) {
      remaining[subject] = fmt::to_string(fmt::join(names, ", "));
    }
  }
  rules = std::move(remaining);
  return true;
}

}  // namespace

std::vector<ListedBackend> listed_backends(const Config& config) {
  const Runtime runtime(config);
  std::vector<ListedBackend> listed;
  for (const Backend& backend : RuntimeAccess::platform(runtime).plugins.backends()) {
    listed.push_back({backend.listed_as, backend.name, backend.is_on_host()});
  }
  return listed;
}

std::optional<Config> with_fewer_backends(Config config, const std::vector<ListedBackend>& listed,
                                          const std::function<bool(const ListedBackend&)>& is_kept) {
  Names kept;
  Names dropped;
  config.backends.clear();
  for (const ListedBackend& backend : listed) {
    (is_kept(backend) ? kept : dropped).insert({lower_case(backend.name), lower_case(backend.entry)});
    if (is_kept(backend)) {
      config.backends.push_back(backend.entry);
    }
  }
  if (kept.empty() || !drop_from_rules(config.op_placement, kept) || !drop_from_rules(config.node_placement, kept)) {
    return std::nullopt;
  }
  std::vector<std::string> isolated = config.backends;
  std::erase_if(isolated, [&](const std::string& entry) { return !is_isolated(entry, config); });
  config.isolate = std::move(isolated);
  std::erase_if(config.backend_settings, [&](const auto& table) { return dropped.contains(lower_case(table.first)); });
  if (dropped.contains(lower_case(config.eager_device.substr(0, config.eager_device.find(':'))))) {
    config.eager_device = Config().eager_device;
  }
  return config;
}

}  // namespace tenon::cli
