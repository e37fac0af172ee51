// Collects what a plugin offers, once per process, and hands it to each runtime that loads it.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenon/abi/plugin.h"
#include "tenon/kit/backend.hpp"
#include "tenon/kit/kernel.hpp"

namespace tenon::kit {

/// The operator that a kernel serves. A bare name is revision 1 of a standard operator, on the host.
struct KernelTarget {
  KernelTarget(const char* standard_op) : op(standard_op) {}
  KernelTarget(std::string op_domain, std::string name, std::int64_t form = 1, std::string kind = "")
      : domain(std::move(op_domain)), op(std::move(name)), revision(form), device_kind(std::move(kind)) {}

  std::string domain;
  std::string op;
  std::int64_t revision = 1;
  std::string device_kind;
};

class Registry {
 public:
  /// Takes a Definition, a Gradient or a SparseForm.
  template <typename Offer>
  void add(Offer added) {
    add_raw([kept = std::make_shared<Offer>(std::move(added))](const tenon_host* host, tenon_registry* registry,
                                                               tenon_error* error) {
      return kept->offer(host, registry, error);
    });
  }

  /// For tables written against the C ABI: calls `entry` in the `init` of each runtime.
  void add_raw(std::function<tenon_status(const tenon_host*, tenon_registry*, tenon_error*)> entry) {
    entries_.push_back(std::move(entry));
  }

  void kernel(KernelTarget target, KernelSteps steps) {
    detail::require_one_entry(steps, target.op);
    auto kept = std::make_shared<KernelSteps>(std::move(steps));
    add_raw(
        [target = std::move(target), kept](const tenon_host* /*host*/, tenon_registry* registry, tenon_error* error) {
          tenon_kernel table = detail::kernel_table(*kept);
          table.domain = target.domain.c_str();
          table.op = target.op.c_str();
          table.revision = target.revision;
          table.device_kind = target.device_kind.empty() ? nullptr : target.device_kind.c_str();
          return registry->add_kernel(registry, &table, error);
        });
  }

  /// A kernel that takes every valid node and needs only to run.
  void kernel(KernelTarget target, void (*run)(const Call&)) { kernel(std::move(target), KernelSteps{.run = run}); }

  /// Makes the plugin a backend. `Started` is Backend, or a subclass made from (Host, Settings).
  /// The text must outlive the plugin, as a literal does.
  template <typename Started = Backend>
  void backend(const char* device_kind = nullptr) {
    add_raw([device_kind](const tenon_host* /*host*/, tenon_registry* registry, tenon_error* error) {
      const tenon_backend table{sizeof(tenon_backend), device_kind, start<Started>, stop, extension};
      return registry->set_backend(registry, &table, error);
    });
  }

 private:
  using Entry = std::function<tenon_status(const tenon_host*, tenon_registry*, tenon_error*)>;

  template <void (*Fill)(Registry&)>
  friend constexpr tenon_plugin plugin(const char* name, const char* version, const char* description);

  template <void (*Fill)(Registry&)>
  static tenon_status init(const tenon_host* host, tenon_registry* registry, tenon_error* error) {
    return guard(error, [&] {
      // Never freed: a runtime with static lifetime may still run these kernels at exit.
      // It takes no lock, not even a static's own, since a child that was forked meanwhile would wait for it for ever.
      static constinit std::atomic<const Registry*> kept = nullptr;
      const Registry* offers = kept;
      if (offers == nullptr) {
        auto filled = std::make_unique<Registry>();
        Fill(*filled);
        if (kept.compare_exchange_strong(offers, filled.get())) {
          offers = filled.release();
        }
      }
      for (const Entry& entry : offers->entries_) {
        check(entry(host, registry, error), error);
      }
    });
  }

  template <typename Started>
  static tenon_status start(const tenon_host* host, tenon_settings* settings, void** started, tenon_error* error) {
    return guard(error, [&] {
      if constexpr (std::is_same_v<Started, Backend>) {
        *started = new Backend();
      } else {
        *started = static_cast<Backend*>(new Started(Host(host), Settings(settings)));
      }
    });
  }
  static void stop(void* started) { delete static_cast<Backend*>(started); }
  static const void* extension(void* started, const char* name, std::uint32_t version) {
    return static_cast<const Backend*>(started)->extension(name, version);
  }

  std::vector<Entry> entries_;
};

/// The table for TENON_EXPORT_PLUGIN. `Fill` is called once per process, unless two threads load the plugin at the same
/// moment: then one result is kept.
template <void (*Fill)(Registry&)>
constexpr tenon_plugin plugin(const char* name, const char* version, const char* description) {
  return {sizeof(tenon_plugin), name, version, description, Registry::init<Fill>};
}

}  // namespace tenon::kit
