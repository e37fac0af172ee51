// The plugins that a runtime has loaded, and the backends that it has started.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/loader/host.hpp"
#include "core/loader/proxy.hpp"
#include "core/loader/search_path.hpp"
#include "core/ops/registry.hpp"
#include "core/os/fork_locks.hpp"
#include "tenon/abi/devices.h"
#include "tenon/abi/interop.h"
#include "tenon/abi/passes.h"
#include "tenon/abi/plugin.h"
#include "tenon/config.hpp"

namespace tenon {

namespace detail {
struct Backend;
}
using detail::Backend;

/// A checked copy of a plugin's kernel table, at this host's size.
struct Kernel {
  tenon_kernel table{};  ///< Its text slots are null: read the members below.
  std::string domain;
  std::string op;
  std::string device_kind;
  std::string plugin;
  /// The `backend` argument of its steps.
  void* instance = nullptr;

  /// For a plugin's operator.
  bool is_for(const Definition& definition) const {
    return op == definition.name && domain == definition.domain && table.revision == definition.since_version;
  }
};

struct Pass {
  std::string name;  ///< As BACKEND.NAME.
  tenon_pass table{};
};

/// A started backend. Its extension tables are checked copies, all zeros where it lacks one.
struct detail::Backend {
  std::string name;
  /// As the config lists it: by name or by path.
  std::string listed_as;
  std::string device_kind;
  void* instance = nullptr;
  std::uint32_t device = 0;  ///< Which of its devices the config chose.
  tenon_memory_api memory{};
  tenon_streams_api streams{};
  tenon_capture_api capture{};
  tenon_interop_api interop{};
  std::vector<Pass> passes;
  /// A checked copy, whose `device_kind` is null.
  tenon_backend table{};
  /// By operator name: its own, then those that other plugins add to its kind of device.
  std::multimap<std::string, Kernel, std::less<>> kernels;
  /// Operators that its passes must not see, since it knows another definition under their name.
  std::vector<const Definition*> hidden_operators;
  /// The fork generation of the process that first used its devices, or 0. Its copies for other devices share it.
  std::shared_ptr<std::atomic<std::uint32_t>> used_in = std::make_shared<std::atomic<std::uint32_t>>(0);
  /// Whether the next backends may finish a call that it fails, and whether they have had to.
  bool is_optional = false;
  std::shared_ptr<std::atomic<bool>> has_fallen_back = std::make_shared<std::atomic<bool>>(false);
  /// Set if it runs in another process. It is then on the host, whatever its kind of device, and has no tables.
  Proxy* proxy = nullptr;

  /// Whether its devices were in use before a fork. The driver's threads stayed in the parent, so here any call into
  /// the backend could hang, even one that only frees something.
  bool is_inherited() const { return *used_in != 0 && *used_in != fork_generation(); }
  /// Throws if it is inherited.
  void require_usable() const;
  /// The same, and then notes that this process uses its devices.
  void begin_use() const;

  bool is_on_host() const { return memory.allocate == nullptr; }
  /// The unchecked table of any extension, or null.
  const void* extension(const char* extension_name, std::uint32_t version) const;
  /// The kernels that may be offered nodes of this definition, in order.
  std::vector<const Kernel*> kernels_for(const Definition& definition, std::int64_t revision) const;
  /// For when `kernels_for` finds none.
  std::string why_no_kernel(const Definition& definition, std::int64_t revision) const;
};

/// What a loaded file says of itself.
struct PluginInfo {
  std::string name;
  std::string version;
  std::string description;
  std::filesystem::path file;
  bool is_backend = false;
  std::string device_kind;
  std::vector<const Definition*> definitions;
  std::vector<Kernel> kernels;
};

class Plugins {
 public:
  /// The first two must outlive this. Nothing is loaded yet.
  Plugins(const Host& host, const Config& config, ProxyMaker make_proxy = {});
  Plugins(const Plugins&) = delete;
  Plugins& operator=(const Plugins&) = delete;
  /// Stops the backends.
  ~Plugins();

  /// Loads a plugin by name or by path, or finds that it is loaded. After a fault nothing has changed.
  /// An isolated one is loaded only by its start.
  const PluginInfo& load(std::string_view name_or_file);
  /// Loads the config's `plugins` and the contrib plugin, whose definitions are all that inference needs.
  void load_configured();
  /// Loads and starts the config's `backends`, after the plugins that add kernels to them. One that
  /// cannot start is an Error with the reason, or a log line if the config marks it optional.
  void start_backends();

  const OpRegistry& operators() const;
  /// In the config's order. They never move.
  const std::deque<Backend>& backends() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tenon
