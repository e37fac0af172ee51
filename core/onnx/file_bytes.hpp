// The contents of a file, mapped where that is possible.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "shape_inference/constant.hpp"

namespace tenon {

class FileBytes final : public ConstantSource {
 public:
  /// Maps a regular file, and reads a pipe to its end. An Error gives the reason but not the path.
  static std::shared_ptr<const FileBytes> open(const std::filesystem::path& file);
  /// Stands in for a file.
  explicit FileBytes(std::string contents = {}) : copy_(std::move(contents)) {}
  FileBytes(const FileBytes&) = delete;
  FileBytes& operator=(const FileBytes&) = delete;
  ~FileBytes() override;

  std::string_view bytes() const;

  /// Gives back the mapped pages that lie wholly inside the range.
  void evict(const std::byte* first, std::size_t bytes) const override;
  void evict_all() const;

 private:
  std::string copy_;
  char* mapping_ = nullptr;
  std::size_t mapped_size_ = 0;
};

}  // namespace tenon
