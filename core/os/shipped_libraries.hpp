// The libraries that a plugin brings along, and whether the process runs on those or on others of the same soname.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace tenon {

/// By soname: what a library needs, directly or not, and finds along its own run path. Empty for a damaged file.
std::map<std::string, std::filesystem::path> shipped_libraries(const std::filesystem::path& file);

struct SonameClash {
  std::string soname;
  std::filesystem::path shipped;
  std::filesystem::path loaded;
};

/// The dynamic loader keeps one library for each soname. These are the shipped ones for which it has a different one.
std::vector<SonameClash> soname_clashes(const std::filesystem::path& file);

}  // namespace tenon
