// How the loader sees a backend that the config isolates, whose file only another process opens.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/ops/definition.hpp"
#include "tenon/config.hpp"

namespace tenon {

namespace detail {
struct Backend;
}
struct PassSetting;
struct PlacedNode;
struct PluginInfo;

class Proxy {
 public:
  virtual ~Proxy() = default;

  /// What the file says of itself before it has registered anything.
  virtual PluginInfo info() const = 0;
  /// Starts the backend, and gives its stand-in here host kernels that call it. Returns the operators that it defines.
  virtual std::vector<Definition> start(detail::Backend& backend) = 0;
  /// Takes the place of the backend's passes: fuses the regions that the other process is to run.
  virtual void claim(const PassSetting& setting, std::vector<PlacedNode>& nodes) = 0;
  /// As CompileCache::compiled_count, for a runtime that only compiles.
  virtual std::size_t compiled_count() const = 0;
};

/// Opens a plugin, given by name or by path, in a new process.
using ProxyMaker = std::function<std::unique_ptr<Proxy>(const std::string& listed)>;

/// Whether the config's `isolate` has this plugin, by the same name or by another way to its file.
bool is_isolated(std::string_view name_or_file, const Config& config);
/// Throws for an entry that leads to no plugin, since the backend that was meant would run unprotected.
void check_isolated_names(const Config& config);

}  // namespace tenon
