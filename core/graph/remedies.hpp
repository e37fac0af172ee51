// How an error tells its reader to change a setting: by a flag, a keyword or a field.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tenon {

enum class Frontend : std::uint8_t { library, program, python };

/// The program and the Python package each link a core of their own, and call this as they start.
void set_frontend(Frontend frontend);

/// These follow an imperative, as in "load its plugin with --plugin NAME".
std::string_view how_to_add_plugin();
std::string_view how_to_list_backends();
std::string_view how_to_pin_dimension();
/// A whole clause, as in "Config::limits.rank sets it".
std::string how_to_move_limit(std::string_view key);

}  // namespace tenon
