// Finds the operator that a caller names.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/ops/registry.hpp"

namespace tenon {

/// For maps that are searched without making a string.
struct TextHash {
  using is_transparent = void;
  std::size_t operator()(std::string_view text) const { return std::hash<std::string_view>()(text); }
};

class OperatorNames {
 public:
  explicit OperatorNames(const OpRegistry& registry);

  /// A bare name is that of a standard operator if there is one. Throws if it names none, or several.
  const Definition& find(std::string_view name, std::int64_t version) const;
  /// Sorted, and with their domains.
  std::vector<std::string> all() const;

 private:
  const OpRegistry& registry_;
  /// The newest definition in each domain that has the name.
  std::unordered_map<std::string, std::vector<const Definition*>, TextHash, std::equal_to<>> by_name_;
};

}  // namespace tenon
