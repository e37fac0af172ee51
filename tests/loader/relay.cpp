// Copies the relay library, and points the copy at a test's own code.
#include "tests/loader/relay.hpp"

#include <dlfcn.h>

#include <deque>
#include <stdexcept>
#include <utility>

#include "tests/support/build_tree.hpp"
#include "tests/support/scratch_folder.hpp"

namespace tenon::testing {
namespace {

using Entry = std::function<tenon_status(tenon_handshake*, tenon_error*)>;

tenon_status call_entry(void* entry, tenon_handshake* handshake, tenon_error* error) {
  return (*static_cast<const Entry*>(entry))(handshake, error);
}

}  // namespace

std::filesystem::path new_folder() {
  static std::deque<ScratchFolder> folders;
  return folders.emplace_back().path();
}

std::string relay(const std::string& name, Entry entry) {
  static std::deque<Entry> entries;
  const std::filesystem::path file = new_folder() / ("libtenon_" + name + ".so");
  std::filesystem::copy_file(build_tree() / "tests/loader/librelay.so", file);
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw std::runtime_error("cannot open " + file.string());
  }
  *static_cast<decltype(&call_entry)*>(dlsym(library, "relay_entry")) = call_entry;
  *static_cast<void**>(dlsym(library, "relay_context")) = &entries.emplace_back(std::move(entry));
  return file;
}

std::string relay(const tenon_plugin& plugin) {
  return relay(plugin.name != nullptr ? plugin.name : "nameless", [plugin](tenon_handshake* handshake, tenon_error*) {
    handshake->plugin_major = TENON_ABI_MAJOR;
    handshake->plugin_minor = TENON_ABI_MINOR;
    handshake->plugin = &plugin;
    return TENON_OK;
  });
}

}  // namespace tenon::testing
