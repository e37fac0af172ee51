// Starts one backend with its table of the config, and checks the extensions that it then offers.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/loader/plugins.hpp"

namespace tenon {

/// The name of the table whose `precision` overrides that of each backend. The core knows no precision by name: a
/// backend that asks for the key judges the value, and the others never see it.
inline constexpr const char* every_backend = "*";

/// The host's side of tenon_settings, which notes the keys that are asked for.
class BackendSettings : public tenon_settings {
 public:
  /// Throws if one of the core's own keys has a bad value.
  BackendSettings(std::string backend, const Config& config);

  bool is_optional() const { return is_optional_; }
  std::uint32_t device() const { return device_; }
  bool has_read_shared_precision() const { return has_read_shared_precision_; }
  /// Whether memory ran out during a `get`, which then answered as if its key were not set.
  bool has_lost_a_key() const { return has_lost_a_key_; }
  /// Throws an Error that names a key that nobody asked for, and the nearest that someone did.
  void refuse_unknown_keys() const;

 private:
  const char* read(const std::string& key);

  std::string backend_;
  std::map<std::string, std::string> values_;
  const std::string* shared_precision_ = nullptr;  ///< In the config.
  std::vector<std::string> asked_;
  bool is_optional_ = false;
  bool has_read_shared_precision_ = false;
  bool has_lost_a_key_ = false;
  std::uint32_t device_ = 0;
};

/// The result has no kernels yet. If this throws, nothing is left running.
Backend start_backend(const PluginInfo& plugin, const tenon_backend& table, BackendSettings& settings,
                      const Host& host);
void stop_backend(const Backend& backend);

}  // namespace tenon
