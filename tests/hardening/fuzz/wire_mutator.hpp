// Changes a protobuf message and keeps its lengths right. Blind changes to bytes rarely get past the parser.
#pragma once

#include <string>
#include <string_view>

namespace tenon::testing {

/// One field at some depth gets an extreme number or another field's contents, or is dropped or repeated.
std::string mutate_message(std::string_view message, unsigned seed);

}  // namespace tenon::testing
