// Where the build put what a test loads.
#pragma once

#include <filesystem>

namespace tenon::testing {

/// The top of the build tree, which mirrors the folders of the source.
inline std::filesystem::path build_tree() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
}

}  // namespace tenon::testing
