// Hands out names, none of them twice.
#pragma once

#include <cstddef>
#include <string>
#include <unordered_map>

namespace tenon {

class UniqueNames {
 public:
  /// The name itself if it is free or empty, else with an ending such as "_2".
  std::string claim(const std::string& wanted) {
    std::string name = wanted;
    while (!name.empty() && !uses_.try_emplace(name, 1).second) {
      name = wanted + "_" + std::to_string(++uses_[wanted]);
    }
    return name;
  }

 private:
  std::unordered_map<std::string, std::size_t> uses_;
};

}  // namespace tenon
