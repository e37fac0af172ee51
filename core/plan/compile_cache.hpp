// The host's side of abi/compiler.h, and of abi/regions.h.
#pragma once

#include <atomic>
#include <cstddef>
#include <filesystem>
#include <string>

#include "tenon/abi/regions.h"

namespace tenon {

class CompileCache : public tenon_compiler_api {
 public:
  /// With an empty folder, every blob is compiled and none is kept.
  CompileCache(std::filesystem::path folder, bool only_compiles);

  /// How many blobs were compiled, and how many were found in the folder.
  std::size_t compiled_count() const { return compiled_; }
  std::size_t found_count() const { return found_; }

  /// Has the plugin load the blob of a node, which it first compiles if the folder has none.
  void serve(const tenon_node& node, const std::string& plugin, const tenon_compiler* table) const;

 private:
  std::filesystem::path folder_;
  mutable std::atomic<std::size_t> compiled_ = 0;
  mutable std::atomic<std::size_t> found_ = 0;
};

/// The host's table for abi/regions.h.
const tenon_regions_api& regions_extension();

}  // namespace tenon
