// Loads plugins all or nothing, and joins their kernels to the backends that the config lists.
#include "core/loader/plugins.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/files/config_text.hpp"
#include "core/graph/remedies.hpp"
#include "core/graph/suggestion.hpp"
#include "core/loader/backend_start.hpp"
#include "core/loader/library.hpp"
#include "core/loader/registration.hpp"
#include "core/os/shipped_libraries.hpp"
#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

struct LoadedPlugin {
  PluginInfo info;
  void* handle = nullptr;
  tenon_backend backend{};
  /// For an isolated backend, in place of those two.
  std::unique_ptr<Proxy> proxy;
};

void add_kernels(Backend& backend, const PluginInfo& plugin, void* instance) {
  for (const Kernel& kernel : plugin.kernels) {
    if (kernel.device_kind == backend.device_kind) {
      backend.kernels.emplace(kernel.op, kernel)->second.instance = instance;
    }
  }
}

bool names_contrib(const std::string& name) { return lower_case(name) == contrib_plugin; }

}  // namespace

void Backend::require_usable() const {
  if (is_inherited()) {
    failed("{}:{} was in use before this process was forked, so it cannot be used here", name, device);
  }
}

void Backend::begin_use() const {
  require_usable();
  *used_in = fork_generation();
}

const void* Backend::extension(const char* extension_name, std::uint32_t version) const {
  return table.extension != nullptr ? table.extension(instance, extension_name, version) : nullptr;
}

std::vector<const Kernel*> Backend::kernels_for(const Definition& definition, std::int64_t revision) const {
  std::vector<const Kernel*> offered;
  const auto [first, last] = kernels.equal_range(definition.name);
  for (auto entry = first; entry != last; ++entry) {
    const Kernel& kernel = entry->second;
    if (definition.is_served_by(kernel.table.revision, revision) && kernel.domain == definition.domain) {
      offered.push_back(&kernel);
    }
  }
  return offered;
}

std::string Backend::why_no_kernel(const Definition& definition, std::int64_t revision) const {
  const auto [first, last] = kernels.equal_range(definition.name);
  const auto same_domain = [&](const auto& entry) { return entry.second.domain == definition.domain; };
  if (const auto other = std::find_if(first, last, same_domain); other != last) {
    return fmt::format("its kernel for {} is written for revision {}, and the node needs {}", definition.name,
                       other->second.table.revision, revision);
  }
  if (first != last) {
    const auto spelled = [](const std::string& domain) { return domain.empty() ? "ai.onnx" : domain; };
    return fmt::format("its kernel for {} is of the domain {}, and the node of {}", definition.name,
                       spelled(first->second.domain), spelled(definition.domain));
  }
  return "it has no kernel for " + definition.name;
}

struct Plugins::State {
  const Host& host;
  const Config& config;
  ProxyMaker make_proxy;
  OpRegistry operators;
  std::deque<LoadedPlugin> loaded;
  std::deque<Backend> backends;
  bool is_precision_used = false;
  /// The definitions that took a name from the contrib plugin.
  std::vector<const Definition*> overriding;

  const LoadedPlugin* named(std::string_view name) const {
    const auto found = std::ranges::find_if(
        loaded, [&](const LoadedPlugin& known) { return lower_case(known.info.name) == lower_case(name); });
    return found != loaded.end() ? &*found : nullptr;
  }

  const LoadedPlugin& load(std::string_view name_or_file, bool is_unasked = false) {
    if (const LoadedPlugin* known = named(name_or_file)) {
      return *known;
    }
    if (is_isolated(name_or_file, config)) {
      invalid("the plugin {} is isolated, so it can only be listed as a backend", name_or_file);
    }
    const std::filesystem::path file = find_plugin(name_or_file, config);
    try {
      return load_file(file, is_unasked);
    } catch (const Error& fault) {
      const std::string clash = describe_clash(file);
      throw located(fmt::format("cannot load the plugin {}", file.string()),
                    clash.empty() ? fault : with_detail(fault, "it " + clash));
    }
  }

  /// Empty if the plugin runs on the libraries that it ships.
  std::string describe_clash(const std::filesystem::path& file) const {
    std::string text;
    for (const SonameClash& clash : soname_clashes(file)) {
      const auto owner = std::ranges::find_if(loaded, [&](const LoadedPlugin& other) {
        std::error_code missing;
        return !other.proxy &&
               std::filesystem::equivalent(shipped_libraries(other.info.file)[clash.soname], clash.loaded, missing);
      });
      text += fmt::format("ships {}, but must use the different {}{}, which has the same soname; ",
                          clash.shipped.string(), clash.loaded.string(),
                          owner != loaded.end() ? fmt::format(" of the plugin \"{}\"", owner->info.name) : "");
    }
    return text.empty() ? text : text + "a backend that the config lists under `isolate` gets its own";
  }

  const LoadedPlugin& load_file(const std::filesystem::path& file, bool is_unasked) {
    const Library library = open_library(file);
    if (const LoadedPlugin* known = named(library.plugin.name)) {
      if (known->handle != library.handle) {
        invalid("its name \"{}\" is taken by {}", known->info.name, known->info.file.string());
      }
      return *known;
    }
    if (std::ranges::count(config.isolate, lower_case(library.plugin.name), lower_case) > 0) {
      invalid("isolate names \"{}\", which is this file; name it there as it is listed", library.plugin.name);
    }
    if (const std::string clash = describe_clash(file); !clash.empty()) {
      host.write_log(LogLevel::warning, fmt::format("the plugin \"{}\" {}", library.plugin.name, clash));
    }
    Offers offers = collect_offers(library.plugin, host, operators);

    // Nothing was changed above, and nothing is refused below.
    PluginInfo info{
        .name = library.plugin.name,
        .version = library.plugin.version != nullptr ? library.plugin.version : "",
        .description = library.plugin.description != nullptr ? library.plugin.description : "",
        .file = file,
        .is_backend = offers.backend.has_value(),
        .device_kind = std::move(offers.device_kind),
        .kernels = std::move(offers.kernels),
    };
    overriding.insert(overriding.end(), offers.overriding.begin(), offers.overriding.end());
    for (Definition& definition : offers.definitions) {
      definition.yields_to_functions = is_unasked;
      info.definitions.push_back(&operators.add(std::move(definition)));
    }
    for (SparseForm& form : offers.sparse_forms) {
      operators.add(std::move(form));
    }
    host.write_log(LogLevel::debug, fmt::format("loaded plugin \"{}\" from {}", info.name, file.string()));
    return loaded.emplace_back(std::move(info), library.handle, offers.backend.value_or(tenon_backend{}));
  }

  void load_listed() {
    for (const std::string& plugin : config.plugins) {
      if (!names_contrib(plugin)) {
        load(plugin);
      }
    }
  }

  /// It comes last, to see which of its names are taken. Unless the config asks for it, a runtime can do without.
  void load_contrib() {
    if (std::ranges::any_of(config.plugins, names_contrib)) {
      load(contrib_plugin);
      return;
    }
    try {
      load(contrib_plugin, true);
    } catch (const Error& fault) {
      const bool is_installed = installed_plugins(config).contains(std::string(contrib_plugin));
      host.write_log(is_installed ? LogLevel::warning : LogLevel::debug,
                     fmt::format("the contrib operators are left out: {}", fault.what()));
    }
  }

  /// The default backends were written for the contrib plugin's definitions, and could misread another of the name.
  void hide_overriding_operators(Backend& backend) const {
    if (overriding.empty() || std::ranges::count(Config().backends, backend.name) == 0) {
      return;
    }
    backend.hidden_operators = overriding;
    for (const Definition* definition : overriding) {
      std::erase_if(backend.kernels, [&](const auto& entry) { return entry.second.is_for(*definition); });
    }
  }

  /// As `start`, for which it fills in the settings. The worker reads the backend's own.
  void start_isolated(const std::string& listed, BackendSettings& settings) {
    if (!make_proxy) {
      unsupported("it is isolated, and this command cannot start a worker");
    }
    std::unique_ptr<Proxy> proxy = make_proxy(listed);
    PluginInfo info = proxy->info();
    if (named(info.name) != nullptr) {
      invalid("it is listed twice, or another plugin has taken its name \"{}\"", info.name);
    }
    settings = BackendSettings(info.name, config);
    Backend& backend = backends.emplace_back(Backend{.name = info.name, .listed_as = listed});
    backend.is_optional = settings.is_optional();
    backend.proxy = proxy.get();
    std::vector<Definition> definitions;
    try {
      definitions = proxy->start(backend);
      for (const Definition& definition : definitions) {
        refuse_clashes(definition, operators);
      }
    } catch (...) {
      backends.pop_back();
      throw;
    }
    PluginInfo& kept = loaded.emplace_back(std::move(info), nullptr, tenon_backend{}, std::move(proxy)).info;
    kept.device_kind = backend.device_kind;
    for (const auto& [op, kernel] : backend.kernels) {
      kept.kernels.push_back(kernel);
    }
    for (Definition& definition : definitions) {
      kept.definitions.push_back(&operators.add(std::move(definition)));
    }
  }

  /// A backend that is listed by its file has its settings under its name.
  void start(const std::string& listed) {
    BackendSettings settings(listed, config);
    try {
      if (is_isolated(listed, config)) {
        start_isolated(listed, settings);
        return;
      }
      const LoadedPlugin& plugin = load(listed);
      if (!plugin.info.is_backend) {
        invalid("it is a plugin but no backend, so name it {}", how_to_add_plugin());
      }
      if (std::ranges::find(backends, plugin.info.name, &Backend::name) != backends.end()) {
        invalid("it is listed twice");
      }
      settings = BackendSettings(plugin.info.name, config);
      // Its place is made first, so that nothing can fail between its start and its being listed for a stop.
      Backend& backend = backends.emplace_back();
      try {
        std::string entry = listed;  // Once the backend has started, nothing here may throw.
        backend = start_backend(plugin.info, plugin.backend, settings, host);
        backend.listed_as = std::move(entry);
      } catch (...) {
        backends.pop_back();
        throw;
      }
      add_kernels(backend, plugin.info, backend.instance);
    } catch (const Error& fault) {
      if (!settings.is_optional()) {
        // A worker's runtime has said this already.
        const std::string place = fmt::format("backend \"{}\" cannot start", listed);
        throw std::string_view(fault.what()).starts_with(place) ? fault : located(place, fault);
      }
      host.write_log(LogLevel::warning,
                     fmt::format("the optional backend \"{}\" is left out: {}", listed, fault.what()));
      return;
    }
    settings.refuse_unknown_keys();
    is_precision_used = is_precision_used || settings.has_read_shared_precision();
  }

  /// An isolated backend reads its settings in its worker, and a worker knows nothing of the other backends.
  void warn_of_unused_precision() const {
    if (config.backend_settings.contains(every_backend) && !is_precision_used && make_proxy && config.isolate.empty()) {
      host.write_log(LogLevel::warning, "the precision has no effect, since no backend in use has that setting");
    }
  }

  /// A table may be for a backend that is not listed, since a flag can override the list.
  void refuse_unknown_tables() const {
    for (const auto& [name, table] : config.backend_settings) {
      if (name == every_backend || named(name) != nullptr || BackendSettings(name, config).is_optional()) {
        continue;
      }
      std::vector<std::string> known = config.backends;
      for (const auto& [installed, file] : installed_plugins(config)) {
        known.push_back(installed);
      }
      if (std::ranges::find(known, lower_case(name), lower_case) == known.end()) {
        invalid("the config has a table for the unknown backend \"{}\"{}", name, suggestion(name, known));
      }
    }
  }

  void stop_backends() {
    for (; !backends.empty(); backends.pop_back()) {
      stop_backend(backends.back());
    }
  }
};

Plugins::Plugins(const Host& host, const Config& config, ProxyMaker make_proxy)
    : state_(new State{host, config, std::move(make_proxy)}) {}

Plugins::~Plugins() { state_->stop_backends(); }

const PluginInfo& Plugins::load(std::string_view name_or_file) { return state_->load(name_or_file).info; }

void Plugins::load_configured() {
  state_->load_listed();
  state_->load_contrib();
}

void Plugins::start_backends() {
  if (!state_->backends.empty()) {
    return;
  }
  check_isolated_names(state_->config);
  state_->load_listed();
  try {
    for (const std::string& listed : state_->config.backends) {
      state_->start(listed);
    }
    state_->load_contrib();
    state_->refuse_unknown_tables();
    state_->warn_of_unused_precision();
  } catch (...) {
    state_->stop_backends();
    throw;
  }
  for (Backend& backend : state_->backends) {
    state_->hide_overriding_operators(backend);
    for (const LoadedPlugin& plugin : state_->loaded) {
      if (!plugin.info.is_backend && backend.proxy == nullptr) {
        add_kernels(backend, plugin.info, nullptr);
      }
    }
  }
}

const OpRegistry& Plugins::operators() const { return state_->operators; }

const std::deque<Backend>& Plugins::backends() const { return state_->backends; }

}  // namespace tenon
