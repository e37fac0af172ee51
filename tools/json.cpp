// Spells JSON. This is the only file that sees nlohmann_json.
#include "tools/json.hpp"

#include <cstddef>
#include <nlohmann/json.hpp>

namespace tenon::tools {

Json::Json(double number) : text_(nlohmann::json(number).dump()) {}

Json::Json(std::string_view string)
    : text_(nlohmann::json(string).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace)) {}

Json Json::object(const Members& members) {
  std::vector<std::string> parts;
  parts.reserve(members.size());
  for (const auto& [key, value] : members) {
    parts.push_back(Json(key).text_ + ": " + value.text_);
  }
  return enclose('{', parts, '}');
}

Json Json::array(const std::vector<Json>& items) {
  std::vector<std::string> parts;
  parts.reserve(items.size());
  for (const Json& item : items) {
    parts.push_back(item.text_);
  }
  return enclose('[', parts, ']');
}

/// On one line if that is short, else with a line for each part.
Json Json::enclose(char open, const std::vector<std::string>& parts, char close) {
  constexpr std::size_t longest_line = 100;
  std::size_t length = 0;
  for (const std::string& part : parts) {
    length += part.size() + 2;
  }
  const bool is_long = length > longest_line;
  Json result;
  std::string& text = result.text_;
  text = open;
  for (const std::string& part : parts) {
    if (&part != parts.data()) {
      text += is_long ? "," : ", ";
    }
    text += is_long ? "\n  " : "";
    for (const char letter : part) {
      text += letter;
      text += letter == '\n' ? "  " : "";
    }
  }
  text += is_long ? "\n" : "";
  text += close;
  return result;
}

}  // namespace tenon::tools
