// Between UTF-8 and code points.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tenon {

/// Takes one character off the front of text that is not empty. If it is not UTF-8, this takes one byte
/// and gives nothing.
std::optional<char32_t> take_character(std::string_view& text);

/// False, with nothing appended, if the number is no character.
bool append_character(std::string& text, char32_t character);

}  // namespace tenon
