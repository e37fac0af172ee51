#include "core/loader/library.hpp"

#include "core/loader/abi_tables.hpp"
#include "core/loader/search_path.hpp"
#include "core/os/shared_library.hpp"
#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

const tenon_plugin* shake_hands(decltype(&tenon_plugin_entry) entry) {
  tenon_handshake handshake{.host_major = TENON_ABI_MAJOR, .host_minor = TENON_ABI_MINOR};
  try {
    call_plugin([&](tenon_error* error) { return entry(&handshake, error); });
  } catch (const Error& fault) {
    throw located(fmt::format("it refuses this host, which has ABI {}.{}", TENON_ABI_MAJOR, TENON_ABI_MINOR), fault);
  }
  if (handshake.plugin_major != TENON_ABI_MAJOR) {
    unsupported("it was built for ABI {}.{}, and this host has ABI {}.{}", handshake.plugin_major,
                handshake.plugin_minor, TENON_ABI_MAJOR, TENON_ABI_MINOR);
  }
  if (handshake.oldest_host_minor > TENON_ABI_MINOR) {
    unsupported("it needs a host with ABI {0}.{1} or later, and this host has ABI {0}.{2}", TENON_ABI_MAJOR,
                handshake.oldest_host_minor, TENON_ABI_MINOR);
  }
  return handshake.plugin;
}

}  // namespace

Library open_library(const std::filesystem::path& file) {
  Library library{open_shared_library(file)};
  void* entry = find_symbol(library.handle, "tenon_plugin_entry");
  if (entry == nullptr) {
    invalid("it does not export tenon_plugin_entry, so it is no Tenon plugin");
  }
  const tenon_plugin* table = shake_hands(reinterpret_cast<decltype(&tenon_plugin_entry)>(entry));
  library.plugin = copy_table("tenon_plugin", table, &tenon_plugin::init);
  require_slots("tenon_plugin", {{"name", library.plugin.name}, {"init", library.plugin.init}});
  if (!is_plugin_name(library.plugin.name)) {
    invalid("its name must be made of letters, digits, - and _, got \"{}\"", library.plugin.name);
  }
  return library;
}

}  // namespace tenon
