// Decodes, encodes and escapes UTF-8.
#include "core/files/utf8.hpp"

#include <fmt/format.h>

#include <bit>
#include <cstddef>
#include <cstdint>

namespace tenon {
namespace {

/// The bytes that a character takes; 0 for a surrogate, or a number past the last character.
std::size_t encoded_size(char32_t character) {
  if (character > 0x10FFFF || (character >= 0xD800 && character <= 0xDFFF)) {
    return 0;
  }
  if (character < 0x800) {
    return character < 0x80 ? 1 : 2;
  }
  return character < 0x10000 ? 3 : 4;
}

/// Control characters, and the marks that turn the direction of text around.
bool is_obeyed(char32_t character) {
  return character < 0x20 || (character >= 0x7F && character < 0xA0) || (character >= 0x2028 && character <= 0x202E) ||
         (character >= 0x2066 && character <= 0x2069);
}

}  // namespace

std::optional<char32_t> take_character(std::string_view& text) {
  const auto lead = static_cast<unsigned char>(text.front());
  text.remove_prefix(1);
  const auto size = static_cast<std::size_t>(std::countl_one(lead));
  if (size == 0) {
    return lead;
  }
  if (size == 1 || size - 1 > text.size()) {
    return std::nullopt;
  }
  char32_t character = lead & (0x7FU >> size);
  for (const char next : text.substr(0, size - 1)) {
    const auto byte = static_cast<unsigned char>(next);
    if (std::countl_one(byte) != 1) {
      return std::nullopt;
    }
    character = (character << 6U) | (byte & 0x3FU);
  }
  if (encoded_size(character) != size) {
    return std::nullopt;
  }
  text.remove_prefix(size - 1);
  return character;
}

bool append_character(std::string& text, char32_t character) {
  const std::size_t size = encoded_size(character);
  if (size == 0) {
    return false;
  }
  const unsigned marker = size == 1 ? 0 : 0xFF00U >> size;
  text += static_cast<char>(marker | (character >> (6 * (size - 1))));
  for (std::size_t rest = size - 1; rest > 0; --rest) {
    text += static_cast<char>(0x80U | ((character >> (6 * (rest - 1))) & 0x3FU));
  }
  return true;
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::string_view before = text;
    const auto character = take_character(text);
    for (const char byte : before.substr(0, before.size() - text.size())) {
      if (character && !is_obeyed(*character)) {
        result += byte;
      } else {
        result += fmt::format("\\x{:02x}", static_cast<std::uint8_t>(byte));
      }
    }
  }
  return result;
}

std::string printable_lines(std::string_view text) {
  std::string result;
  for (std::size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
    result += printable(text.substr(0, end)) + '\n';
    text.remove_prefix(end + 1);
  }
  return result + printable(text);
}

}  // namespace tenon
