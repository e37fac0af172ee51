// Tells what a file is, once it has turned out not to be what was wanted.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tenon {

/// What a failed download leaves in a file's place, as in "an HTML page; download the file itself".
std::optional<std::string_view> recognise_placeholder(std::string_view bytes);

/// The same, or another format that is mistaken for ours, as in "a TensorFlow Lite model".
std::optional<std::string_view> recognise_file(std::string_view bytes);

/// If these bytes are a protobuf message that breaks off inside a field, the size that would complete it.
std::optional<std::uint64_t> size_before_truncation(std::string_view bytes);

}  // namespace tenon
