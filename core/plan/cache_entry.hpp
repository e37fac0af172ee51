// One file of the compile cache. docs/reference/abi.md gives the format.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "tenon/abi/node.h"

namespace tenon {

using Digest = std::array<unsigned char, 16>;

/// Tells apart everything that a compiler can see of a prepared node, but for names.
Digest digest_of(const tenon_node& node, std::string_view plugin, std::string_view variant);

class CacheEntry {
 public:
  CacheEntry(const std::filesystem::path& folder, std::string_view plugin, const Digest& key);

  const std::filesystem::path& file() const { return file_; }
  /// Nothing if there is no such file. Throws an Error that says what is wrong with one that cannot be used.
  std::optional<std::string> read() const;
  /// A reader sees the old file or the whole new one.
  void write(std::string_view blob) const;

 private:
  std::filesystem::path file_;
  Digest key_;
};

}  // namespace tenon
