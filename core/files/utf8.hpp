// Between UTF-8 and code points, and text that is safe to show.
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

/// The text with an escape such as \x1b for whatever a terminal would obey, and for bytes that are not UTF-8.
std::string printable(std::string_view text);
/// The same, but line breaks stay.
std::string printable_lines(std::string_view text);

}  // namespace tenon
