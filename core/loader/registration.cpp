// The host's side of tenon_registry.
#include "core/loader/registration.hpp"

#include <exception>
#include <utility>

#include "core/loader/abi_tables.hpp"
#include "core/loader/plugin_definition.hpp"
#include "core/loader/plugin_gradient.hpp"
#include "core/loader/plugin_sparse_form.hpp"
#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

std::string title_of(const Definition& definition) {
  return definition.domain.empty() ? definition.name
                                   : fmt::format("{} of domain {}", definition.name, definition.domain);
}

bool is_same_version(const Definition& left, const Definition& right) {
  return left.name == right.name && left.domain == right.domain && left.since_version == right.since_version;
}

void refuse_clash(const Definition& added, const Definition& known) {
  if (added.name != known.name || added.domain != known.domain) {
    return;
  }
  if (known.plugin.empty()) {
    invalid("{} is a standard operator, which no plugin can redefine", title_of(added));
  }
  if (added.since_version == known.since_version) {
    invalid(R"(version {} of operator {} is defined twice, by plugin "{}" and by plugin "{}")", added.since_version,
            title_of(added), known.plugin, added.plugin);
  }
}

class Registration : public tenon_registry {
 public:
  Registration(std::string plugin, const Host& host, const OpRegistry& known)
      : tenon_registry{sizeof(tenon_registry), slot<tenon_definition>, slot<tenon_kernel>, slot<tenon_backend>},
        plugin_(std::move(plugin)),
        host_(host),
        known_(known) {}

  /// A refused table spoils the whole plugin, even if `init` went on.
  void throw_first_fault() const {
    if (fault_) {
      std::rethrow_exception(fault_);
    }
  }

  Offers finish() {
    for (const Kernel& kernel : offers_.kernels) {
      if (offers_.backend && kernel.device_kind != offers_.device_kind) {
        invalid(R"(its kernel for {} is for devices of kind "{}", but its backend's are of kind "{}")", kernel.op,
                kernel.device_kind, offers_.device_kind);
      }
    }
    for (const Definition* other : offers_.overriding) {
      std::erase_if(offers_.definitions, [&](const Definition& own) { return is_same_version(own, *other); });
      std::erase_if(offers_.kernels, [&](const Kernel& own) { return own.is_for(*other); });
    }
    return std::move(offers_);
  }

  template <typename Table>
  static tenon_status slot(tenon_registry* registry, const Table* table, tenon_error* error) {
    auto& self = *static_cast<Registration*>(registry);
    return kit::guard(error, [&] {
      try {
        self.add(table);
      } catch (...) {
        self.fault_ = self.fault_ ? self.fault_ : std::current_exception();
        throw;
      }
    });
  }

 private:
  void add(const tenon_gradient* table) { attach_gradient(table, offers_.definitions, host_); }

  void add(const tenon_sparse_form* table) {
    offers_.sparse_forms.push_back(sparse_form_from_abi(table, plugin_, host_));
  }

  void add(const tenon_definition* table) {
    Definition definition = definition_from_abi(table, plugin_, host_);
    for (const Definition& known : known_.definitions()) {
      if (is_same_version(definition, known) && !known.plugin.empty() && plugin_ == contrib_plugin) {
        offers_.overriding.push_back(&known);
      } else {
        refuse_clash(definition, known);
      }
    }
    for (const Definition& known : offers_.definitions) {
      refuse_clash(definition, known);
    }
    offers_.definitions.push_back(std::move(definition));
  }

  void add(const tenon_kernel* table) {
    Kernel kernel{.table = copy_kernel_table(table), .plugin = plugin_};
    require_slots("a kernel", {{"op", kernel.table.op}});
    kernel.op = std::exchange(kernel.table.op, nullptr);
    kernel.domain = domain_from_abi(std::exchange(kernel.table.domain, nullptr));
    kernel.device_kind = text_from_abi(std::exchange(kernel.table.device_kind, nullptr), "cpu");
    if (kernel.table.revision < 1) {
      invalid("the revision of the kernel for {} must be at least 1, got {}", kernel.op, kernel.table.revision);
    }
    offers_.kernels.push_back(std::move(kernel));
  }

  void add(const tenon_backend* table) {
    if (offers_.backend) {
      invalid("it calls set_backend twice");
    }
    tenon_backend backend = copy_table("tenon_backend", table, &tenon_backend::size);
    offers_.device_kind = text_from_abi(std::exchange(backend.device_kind, nullptr), "cpu");
    offers_.backend = backend;
  }

  std::string plugin_;
  const Host& host_;
  const OpRegistry& known_;
  Offers offers_;
  std::exception_ptr fault_;
};

}  // namespace

const tenon_gradients_api& gradients_extension() {
  static constexpr tenon_gradients_api table{sizeof(tenon_gradients_api), Registration::slot<tenon_gradient>};
  return table;
}

const tenon_sparse_api& sparse_extension() {
  static constexpr tenon_sparse_api table{sizeof(tenon_sparse_api), Registration::slot<tenon_sparse_form>};
  return table;
}

void refuse_clashes(const Definition& added, const OpRegistry& known) {
  for (const Definition& other : known.definitions()) {
    refuse_clash(added, other);
  }
}

Offers collect_offers(const tenon_plugin& plugin, const Host& host, const OpRegistry& known) {
  Registration registration(plugin.name, host, known);
  try {
    call_plugin([&](tenon_error* error) { return plugin.init(&host, &registration, error); });
  } catch (const Error& fault) {
    registration.throw_first_fault();
    throw located("its init failed", fault);
  }
  registration.throw_first_fault();
  return registration.finish();
}

}  // namespace tenon
