// A backend as a C++ class: its settings, passes and other extensions.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenon/abi/passes.h"
#include "tenon/abi/plugin.h"
#include "tenon/kit/graph.hpp"

namespace tenon::kit {

/// The backend's table of the config file. The host reports keys that are never asked for.
class Settings {
 public:
  explicit Settings(tenon_settings* settings) : settings_(settings) {}

  std::optional<std::string> text(const char* key) const {
    const char* value = settings_->get(settings_, key);
    return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
  }

  bool flag(const char* key, bool fallback) const {
    const std::optional<std::string> value = text(key);
    if (value && value != "true" && value != "false") {
      invalid(key, " must be true or false, got ", *value);
    }
    return value ? value == "true" : fallback;
  }

  /// A whole number from 0 up.
  std::int64_t number(const char* key, std::int64_t fallback) const {
    const std::optional<std::string> value = text(key);
    constexpr std::size_t most_digits = 18;
    if (value && (value->empty() || value->size() > most_digits ||
                  value->find_first_not_of("0123456789") != std::string::npos)) {
      invalid(key, " must be a whole number from 0 up, got ", *value);
    }
    return value ? std::strtoll(value->c_str(), nullptr, 10) : fallback;
  }

 private:
  tenon_settings* settings_;
};

/// One per runtime. A subclass is constructed from (Host, Settings), and throws if it cannot start.
/// The `backend` pointers of the ABI point to this base.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// Passes run in the order in which they are added.
  void add_pass(std::string name, std::function<void(const Graph&)> run) {
    const auto call = [](void* user, void* /*backend*/, tenon_graph* graph, tenon_error* error) {
      return guard(error, [&] { static_cast<Pass*>(user)->run({graph, error}); });
    };
    Pass& pass = passes_.emplace_back(Pass{std::move(name), std::move(run), {}});
    pass.table = {sizeof(tenon_pass), pass.name.c_str(), &pass, call};
    pass_tables_.push_back(&pass.table);
    pass_list_ = {sizeof(tenon_passes), pass_tables_.size(), pass_tables_.data()};
    if (passes_.size() == 1) {
      add_extension(TENON_PASSES_EXTENSION, TENON_PASSES_VERSION, &pass_list_);
    }
  }

  /// The table must live as long as the backend.
  void add_extension(std::string name, std::uint32_t version, const void* table) {
    extensions_.push_back({std::move(name), version, table});
  }

 private:
  friend class Registry;

  struct Extension {
    std::string name;
    std::uint32_t version;
    const void* table;
  };
  struct Pass {
    std::string name;
    std::function<void(const Graph&)> run;
    tenon_pass table;
  };

  const void* extension(std::string_view name, std::uint32_t version) const {
    for (const Extension& offered : extensions_) {
      if (offered.name == name && offered.version == version) {
        return offered.table;
      }
    }
    return nullptr;
  }

  std::vector<Extension> extensions_;
  std::deque<Pass> passes_;
  std::vector<const tenon_pass*> pass_tables_;
  tenon_passes pass_list_{};
};

}  // namespace tenon::kit
