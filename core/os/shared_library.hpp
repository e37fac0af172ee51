// The dynamic loader.
#pragma once

#include <filesystem>
#include <string_view>

namespace tenon {

/// A handle that is the same for every path to the file, and is never closed. Each way of failing has its own Error,
/// which leaves the file unnamed.
void* open_shared_library(const std::filesystem::path& file);
/// Null if the library does not export it.
void* find_symbol(void* library, const char* name);

/// The one program that lies among the plugins.
inline constexpr std::string_view worker_program = "tenon-worker";

/// The folder of plugins that is installed with this code: lib/tenon. Empty if it cannot be told.
std::filesystem::path install_folder();

}  // namespace tenon
