// Plugins that a test writes inline, and that the runtime still loads from a file of their own.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "tenon/abi/plugin.h"

namespace tenon::testing {

/// A new empty folder, which is removed when the test program ends.
std::filesystem::path new_folder();

/// The path of a new file, libtenon_NAME.so in a folder of its own, whose entry point calls `entry`.
std::string relay(const std::string& name, std::function<tenon_status(tenon_handshake*, tenon_error*)> entry);
/// The same for a plugin of this host's version.
std::string relay(const tenon_plugin& plugin);

}  // namespace tenon::testing
