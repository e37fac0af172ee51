// The files that one model is loaded from.
#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "core/os/file_bytes.hpp"

namespace tenon {

struct ModelFiles {
  FileAccess access = FileAccess::snapshot;
  /// The model's own file, and then those of its external data in the order of their first use.
  std::vector<std::shared_ptr<const FileBytes>> opened;

  std::shared_ptr<const FileBytes> open(const std::filesystem::path& file) {
    return opened.emplace_back(FileBytes::open(file, access));
  }
};

}  // namespace tenon
