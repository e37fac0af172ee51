// Recognises files by their first bytes.
#include "core/onnx/file_kinds.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstddef>
#include <limits>

namespace tenon {
namespace {

struct Magic {
  std::size_t offset;
  std::string_view bytes;
  std::string_view kind;
};

constexpr std::array magics{
    Magic{0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint or an .npz file"},
    Magic{0, "\x1f\x8b", "a gzip archive; unpack it"},
    Magic{0, "\x93NUMPY", "a NumPy array"},
    Magic{0, "\x89HDF", "an HDF5 file, such as a Keras model"},
    Magic{0, "GGUF", "a GGUF model"},
    Magic{4, "TFL3", "a TensorFlow Lite model"},
    Magic{4, "ORTM", "a model in ONNX Runtime's own .ort format"},
    Magic{8, "{\"", "a safetensors file, which holds weights and no graph"},
    Magic{0, "\x80\x02", "a Python pickle"},
    Magic{0, "\x80\x04", "a Python pickle"},
    Magic{0, "\x80\x05", "a Python pickle"},
};

/// Whether the bytes are text that opens with these lower-case words.
bool opens_with(std::string_view bytes, std::string_view words) {
  bytes = bytes.substr(0, 256);
  bytes.remove_prefix(std::min(bytes.find_first_not_of(" \t\r\n\xEF\xBB\xBF"), bytes.size()));
  return bytes.size() >= words.size() &&
         std::equal(words.begin(), words.end(), bytes.begin(),
                    [](char wanted, unsigned char found) { return wanted == std::tolower(found); });
}

bool is_text(std::string_view bytes) {
  return std::ranges::all_of(bytes.substr(0, 512),
                             [](unsigned char byte) { return byte >= ' ' || std::isspace(byte) != 0; });
}

/// Takes a varint off the front, or gives nothing if the bytes end first.
std::optional<std::uint64_t> take_varint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (unsigned shift = 0; !bytes.empty(); shift += 7) {
    const auto byte = static_cast<unsigned char>(bytes.front());
    bytes.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80 || shift == 63) {
      return value;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string_view> recognise_placeholder(std::string_view bytes) {
  if (opens_with(bytes, "version https://git-lfs")) {
    return "a Git LFS pointer; fetch the file itself with `git lfs pull`";
  }
  if (opens_with(bytes, "<!doctype html") || opens_with(bytes, "<html")) {
    return "an HTML page; download the raw file rather than the page that shows it";
  }
  return std::nullopt;
}

std::optional<std::string_view> recognise_file(std::string_view bytes) {
  if (bytes.empty()) {
    return "empty";
  }
  if (const auto placeholder = recognise_placeholder(bytes)) {
    return placeholder;
  }
  for (const Magic& magic : magics) {
    if (bytes.size() > magic.offset && bytes.substr(magic.offset).starts_with(magic.bytes)) {
      return magic.kind;
    }
  }
  return is_text(bytes) ? std::optional<std::string_view>("text") : std::nullopt;
}

std::optional<std::uint64_t> size_before_truncation(std::string_view bytes) {
  constexpr std::uint64_t varint_wire_type = 0;
  constexpr std::uint64_t delimited_wire_type = 2;
  constexpr std::uint64_t last_field_number = 31;  // None of ONNX's messages goes higher.
  const std::uint64_t size = bytes.size();
  while (!bytes.empty()) {
    const auto tag = take_varint(bytes);
    if (!tag) {
      return size + 1;
    }
    const std::uint64_t field = *tag >> 3U;
    const std::uint64_t wire_type = *tag & 7U;
    if (field == 0 || field > last_field_number ||
        (wire_type != varint_wire_type && wire_type != delimited_wire_type)) {
      return std::nullopt;
    }
    const auto number = take_varint(bytes);
    if (!number) {
      return size + 1;
    }
    const std::uint64_t length = wire_type == delimited_wire_type ? *number : 0;
    if (length > std::numeric_limits<std::int32_t>::max()) {
      return std::nullopt;
    }
    if (length > bytes.size()) {
      return size - bytes.size() + length;
    }
    bytes.remove_prefix(length);
  }
  return std::nullopt;
}

}  // namespace tenon
