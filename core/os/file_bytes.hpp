// The contents of a file.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "shape_inference/constant.hpp"

namespace tenon {

enum class FileAccess : std::uint8_t {
  /// Reads the file into memory.
  read,
  /// Maps a private copy that has no name, so nothing can change it. Unlike memory, its pages can be given back once
  /// a backend has packed the weights in them. A small file is read, and so is one for whose copy no disk has room.
  snapshot,
  /// Maps the file itself. Writing to it then changes the bytes, and truncating it kills the process.
  map,
};

class FileBytes final : public ConstantSource {
 public:
  /// A pipe is always read to its end. An Error gives the reason but not the path.
  static std::shared_ptr<const FileBytes> open(const std::filesystem::path& file, FileAccess access = FileAccess::read);
  /// Bytes that come from no file.
  explicit FileBytes(std::string contents = {}) : copy_(std::move(contents)) {}
  FileBytes(const FileBytes&) = delete;
  FileBytes& operator=(const FileBytes&) = delete;
  ~FileBytes() override;

  std::string_view bytes() const;
  /// Whether the path that was opened still leads to the same regular file, of the same size and age.
  bool is_unchanged_on_disk() const;

  /// Gives back the mapped pages that lie wholly inside the range.
  void evict(const std::byte* first, std::size_t bytes) const override;
  void evict_all() const;

 private:
  bool map(int descriptor, std::size_t size);
  bool map_copy(int descriptor, std::size_t size);

  std::string copy_;
  char* mapping_ = nullptr;
  std::size_t mapped_size_ = 0;
  std::filesystem::path path_;
  std::array<std::int64_t, 4> stamp_{};
};

}  // namespace tenon
