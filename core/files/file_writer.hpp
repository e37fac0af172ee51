// Writes a file, and notices when that fails.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <span>
#include <string_view>

namespace tenon {

/// Replaces the file's contents by the parts, in order. An Error gives the reason but not the path.
void write_file(const std::filesystem::path& file, std::span<const std::string_view> parts);
inline void write_file(const std::filesystem::path& file, std::initializer_list<std::string_view> parts) {
  write_file(file, std::span(parts));
}

}  // namespace tenon
