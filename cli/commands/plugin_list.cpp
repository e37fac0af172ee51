// `tenon plugin list`: what loads, and why not.
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "cli/settings.hpp"
#include "cli/terminal.hpp"
#include "core/files/config_text.hpp"
#include "core/isolation/isolate.hpp"
#include "core/loader/host.hpp"
#include "core/loader/plugins.hpp"
#include "core/report/json.hpp"

namespace tenon::cli {
namespace {

struct Listing {
  std::string name;
  std::string file;
  std::string kind;  ///< Empty if it does not load.
  std::string version;
  std::string description;
  std::vector<std::string> operators;
  std::size_t kernel_count = 0;
  std::string fault;
  bool is_isolated = false;
};

/// Keeps the settings of this backend alone, and makes a failure to start it an error.
void require_only(const std::string& backend, Config& config) {
  std::erase_if(config.backend_settings,
                [&](const auto& table) { return lower_case(table.first) != lower_case(backend); });
  for (auto& [name, settings] : config.backend_settings) {
    settings.erase("optional");
  }
}

Listing listing_of(const PluginInfo& info) {
  Listing listing{.name = info.name,
                  .file = info.file.string(),
                  .kind = info.is_backend ? "backend" : "operators",
                  .version = info.version,
                  .description = info.description,
                  .kernel_count = info.kernels.size()};
  for (const Definition* definition : info.definitions) {
    listing.operators.push_back(definition->domain + "." + definition->name);
  }
  return listing;
}

// For these two, the config lists the plugin alone.

void try_here(const Host& host, Config config, Listing& listing) {
  Plugins plugins(host, config);
  const PluginInfo& info = plugins.load(config.backends.front());
  listing = listing_of(info);
  if (info.is_backend) {
    require_only(info.name, config);
    plugins.start_backends();
  }
}

/// One worker tells its name, by which its settings go, and another starts it.
void try_isolated(Config config, Listing& listing) {
  Config bare{.backends = {}, .plugin_path = config.plugin_path, .threads = 1, .log_level = LogLevel::off};
  listing = listing_of(open_in_worker(Platform(std::move(bare)), config.backends.front())->info());
  require_only(listing.name, config);
  config.op_placement.clear();
  config.node_placement.clear();
  listing = listing_of(Platform(std::move(config), Purpose::run, open_in_worker).plugins.load(listing.name));
}

/// Loads the plugin on its own, and starts it if it is a backend.
Listing try_plugin(const std::string& name, const std::string& file, const Host& host, Config config) {
  Listing listing{.name = name, .file = file};
  const bool is_in_worker = is_isolated(name, config);
  config.backends = {name};
  config.plugins.clear();
  config.isolate = is_in_worker ? config.backends : std::vector<std::string>();
  try {
    is_in_worker ? try_isolated(config, listing) : try_here(host, config, listing);
  } catch (const Error& fault) {
    listing.fault = fault.what();
  }
  listing.is_isolated = is_in_worker;
  return listing;
}

/// Those that are installed, then those that only the config names.
std::vector<Listing> try_all(const Config& config) {
  const Host host(1, config.log_level);
  std::vector<Listing> listings;
  std::set<std::string> tried;
  for (const auto& [name, file] : installed_plugins(config)) {
    listings.push_back(try_plugin(name, file.string(), host, config));
    tried.insert(name);
  }
  for (const auto* names : {&config.backends, &config.plugins}) {
    for (const std::string& name : *names) {
      if (!tried.insert(name).second) {
        continue;
      }
      Listing listing = try_plugin(name, "", host, config);
      if (listing.file.empty() || std::ranges::find(listings, listing.file, &Listing::file) == listings.end()) {
        listings.push_back(std::move(listing));
      }
    }
  }
  return listings;
}

Json as_json(const std::vector<Listing>& listings) {
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  std::vector<Json> items;
  items.reserve(listings.size());
  for (const Listing& listing : listings) {
    items.push_back(Json::object({{"name", listing.name},
                                  {"kind", or_null(listing.kind)},
                                  {"version", or_null(listing.version)},
                                  {"description", or_null(listing.description)},
                                  {"file", or_null(listing.file)},
                                  {"operators", listing.operators},
                                  {"kernel_count", listing.kernel_count},
                                  {"isolated", listing.is_isolated},
                                  {"error", or_null(listing.fault)}}));
  }
  return Json::object({{"plugins", items}});
}

std::string as_text(const std::vector<Listing>& listings) {
  Table table("llll");
  table.add({"Name", "Kind", "Version", "Status"});
  for (const Listing& listing : listings) {
    const std::string loads =
        fmt::format("ok{}: {}, {}", listing.is_isolated ? ", isolated" : "", counted(listing.kernel_count, "kernel"),
                    counted(listing.operators.size(), "own operator"));
    table.add({listing.name, listing.kind, listing.version, listing.fault.empty() ? loads : "error: " + listing.fault});
    for (const std::string& detail : {listing.description, listing.file}) {
      if (!detail.empty()) {
        table.add({"", "", "", detail});
      }
    }
  }
  return table.to_string();
}

void run_plugin_list(const Arguments& arguments) {
  const std::vector<Listing> listings = try_all(config_from(arguments));
  print(arguments.has("--json") ? document(as_json(listings)) : as_text(listings));
}

}  // namespace

Command plugin_list_command() {
  return {.name = "plugin list",
          .summary = "List the backends and plugins that load, and say why the others do not",
          .details = R"(A name stands for libtenon_NAME.so in the config's plugin_path, along
TENON_PLUGIN_PATH, or in lib/tenon of the install. Each backend is started.

Example:
  tenon plugin list --plugin ./libmy_ops.so)",
          .options = with_common_options({json_option()}),
          .run = run_plugin_list};
}

}  // namespace tenon::cli
