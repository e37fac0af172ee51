// Between UTF-8 and code points. The standard library offers this conversion through its paths.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace tenon {

/// Nothing if the text is not UTF-8.
inline std::optional<std::u32string> from_utf8(std::string_view text) {
  try {
    return std::filesystem::path(text).u32string();
  } catch (const std::filesystem::filesystem_error&) {
    return std::nullopt;
  }
}

/// Nothing if a number is no character.
inline std::optional<std::string> to_utf8(std::u32string_view characters) {
  try {
    return std::filesystem::path(characters).string();
  } catch (const std::filesystem::filesystem_error&) {
    return std::nullopt;
  }
}

}  // namespace tenon
