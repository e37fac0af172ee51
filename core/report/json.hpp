// JSON for output.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace tenon {

using Json = nlohmann::ordered_json;

/// Indented ASCII with a line break at the end. Bytes that are not UTF-8 become U+FFFD.
inline std::string document(const Json& value) {
  return value.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

}  // namespace tenon
