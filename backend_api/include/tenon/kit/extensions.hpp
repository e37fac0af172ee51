// Collects what a plugin registers through the host's extensions, such as gradients.
#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "tenon/kit/registry.hpp"

namespace tenon::kit {

class Extensions {
 public:
  /// Registers one thing with a runtime, or nothing if its host lacks the extension.
  using Entry = std::function<tenon_status(const tenon_host*, tenon_registry*, tenon_error*)>;

  void add(Entry entry) { entries_.push_back(std::move(entry)); }

  /// Registers what `Fill` adds, and then what `Extend` does.
  template <void (*Fill)(Registry&), void (*Extend)(Extensions&)>
  static tenon_status init(const tenon_host* host, tenon_registry* registry, tenon_error* error) {
    return guard(error, [&] {
      check(Registry::init<Fill>(host, registry, error), error);
      // Never freed, for the same reason as the Registry.
      static const Extensions* const offers = [] {
        auto filled = std::make_unique<Extensions>();
        Extend(*filled);
        return filled.release();
      }();
      for (const Entry& entry : offers->entries_) {
        check(entry(host, registry, error), error);
      }
    });
  }

 private:
  std::vector<Entry> entries_;
};

/// The table for TENON_EXPORT_PLUGIN.
template <void (*Fill)(Registry&), void (*Extend)(Extensions&)>
constexpr tenon_plugin plugin(const char* name, const char* version, const char* description) {
  return {sizeof(tenon_plugin), name, version, description, Extensions::init<Fill, Extend>};
}

}  // namespace tenon::kit
