// Reads and writes the Python dictionary at the start of a .npy file.
#include "core/files/npy_header.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstring>
#include <set>

#include "core/onnx/file_kinds.hpp"
#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

std::string_view take_bytes(std::string_view& bytes, std::size_t count) {
  if (count > bytes.size()) {
    invalid("the file is truncated: it ends inside its header");
  }
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

class DictionaryParser {
 public:
  explicit DictionaryParser(std::string_view text) : rest_(text) {}

  NpyHeader parse() {
    NpyHeader header;
    std::set<std::string_view> keys;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = quoted();
      expect(":");
      parse_entry(key, header);
      keys.insert(key);
      accept(",");
    }
    if (keys.size() != 3) {
      invalid("the header needs descr, fortran_order and shape, and has only {}", keys);
    }
    return header;
  }

 private:
  void parse_entry(std::string_view key, NpyHeader& header) {
    if (key == "descr") {
      if (accept("[")) {
        unsupported("structured arrays are not supported; save each field as an array of its own");
      }
      header.descr = quoted();
    } else if (key == "fortran_order") {
      header.is_fortran_order = accept("True");
      if (!header.is_fortran_order) {
        expect("False");
      }
    } else if (key == "shape") {
      header.shape = tuple();
    } else {
      invalid("the header has the unknown key \"{}\"", key);
    }
  }

  std::vector<std::int64_t> tuple() {
    std::vector<std::int64_t> sizes;
    expect("(");
    while (!accept(")")) {
      const auto [end, fault] = std::from_chars(rest_.begin(), rest_.end(), sizes.emplace_back());
      if (fault != std::errc()) {
        refuse("a size");
      }
      rest_ = {end, rest_.end()};
      accept("L");  // As Python 2 wrote them.
      if (!accept(",")) {
        expect(")");
        break;
      }
    }
    return sizes;
  }

  std::string_view quoted() {
    const std::string_view quote = accept("\"") ? "\"" : "'";
    if (quote == "'") {
      expect(quote);
    }
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    expect(quote);
    return text;
  }

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    const bool is_next = rest_.starts_with(token);
    rest_.remove_prefix(is_next ? token.size() : 0);
    return is_next;
  }

  void expect(std::string_view token) {
    if (!accept(token)) {
      refuse(token);
    }
  }

  [[noreturn]] void refuse(std::string_view wanted) const {
    invalid("the header is damaged: expected {} before \"{}\"", wanted, rest_.substr(0, 20));
  }

  std::string_view rest_;
};

}  // namespace

NpyHeader NpyHeader::take_from(std::string_view& bytes) {
  if (!bytes.starts_with(magic)) {
    const auto kind = recognise_file(bytes);
    invalid("the file is not a NumPy array{}{}", kind ? ": it is " : "", kind.value_or(""));
  }
  bytes.remove_prefix(magic.size());
  const int version = static_cast<unsigned char>(take_bytes(bytes, 2).front());
  if (version < 1 || version > 3) {
    unsupported("the file has .npy format {}, and formats 1 to 3 are supported", version);
  }
  const std::string_view length_bytes = take_bytes(bytes, version == 1 ? 2 : 4);
  std::uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  return DictionaryParser(take_bytes(bytes, length)).parse();
}

std::string NpyHeader::encode() const {
  constexpr std::size_t alignment = 64;
  std::string text =
      fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}{}), }}", descr,
                  is_fortran_order ? "True" : "False", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  const bool is_short = text.size() + alignment <= 0xFFFF;
  const std::size_t length_size = is_short ? 2 : 4;
  std::string bytes(magic);
  bytes += {is_short ? '\1' : '\2', '\0'};
  text.append(alignment - 1 - ((bytes.size() + length_size + text.size()) % alignment), ' ');
  text += '\n';
  for (std::size_t index = 0; index < length_size; ++index) {
    bytes += static_cast<char>(text.size() >> (8 * index));
  }
  return bytes + text;
}

}  // namespace tenon
