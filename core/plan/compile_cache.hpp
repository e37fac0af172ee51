// The host's side of abi/compiler.h.
#pragma once

#include <atomic>
#include <cstddef>
#include <filesystem>

#include "tenon/abi/compiler.h"

namespace tenon {

class CompileCache : public tenon_compiler_api {
 public:
  /// With an empty folder, every blob is compiled and none is kept.
  CompileCache(std::filesystem::path folder, bool only_compiles);

  /// How many blobs were compiled, and how many were found in the folder.
  std::size_t compiled_count() const { return compiled_; }
  std::size_t found_count() const { return found_; }

 private:
  void serve(tenon_preparation* preparation, const tenon_compiler& compiler) const;

  std::filesystem::path folder_;
  mutable std::atomic<std::size_t> compiled_ = 0;
  mutable std::atomic<std::size_t> found_ = 0;
};

}  // namespace tenon
